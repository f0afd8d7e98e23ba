/* When to look for leaks. The runtime does so at exit, which only the commands reach. */
#include "hook.h"

#include "base/io.h"
#include "gateway/courier/post.h"
#include "gateway/gateway.h"
#include "mcp/broker/broker.h"

#include <fcntl.h>
#include <sys/socket.h>

HOOK(int, lsan_do_recoverable_leak_check, void);

static bool is_traced(void) {
    char status[1024] = "";
    SCOPED(drop_fd) int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, status, sizeof status - 1) > 0 && !strstr(status, "TracerPid:\t0\n");
}

/* The checker has to trace the process. */
HOOK(int, lsan_is_turned_off, void);
int hook_lsan_is_turned_off(void) {
    return is_in_sandbox || is_traced();
}

static bool is_named(const char *name) {
    return strcmp(program_invocation_name, name) == 0;
}

/* The gateway, once it has drained. */
WRAP(_exit);
void wrap__exit(int status) {
    if (status == 0 && is_named(GATEWAY_PROCESS_NAME))
        hook_lsan_do_recoverable_leak_check();
    real__exit(status);
}

/* A broker is killed as soon as it says that it is done. */
WRAP(send);
ssize_t wrap_send(int fd, const void *bytes, size_t length, int flags) {
    if (fd == BROKER_CONTROL_FD && is_named(BROKER_PROCESS_NAME) &&
        *(const char *)bytes == BROKER_DONE)
        hook_lsan_do_recoverable_leak_check();
    return real_send(fd, bytes, length, flags);
}

/* A courier is killed while it waits for its next order. */
WRAP(collector_post);
struct receipt wrap_collector_post(struct collector *c, enum otlp_signal signal,
                                   struct slice lines) {
    struct receipt r = real_collector_post(c, signal, lines);
    hook_lsan_do_recoverable_leak_check();
    return r;
}
