/* When to look for leaks. The runtime does so at exit, which only the commands reach. */
#include "hook.h"

#include "base/mem.h"
#include "confine/child.h"
#include "gateway/courier/post.h"
#include "gateway/gateway.h"
#include "mcp/broker/broker.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

HOOK(int, lsan_do_recoverable_leak_check, void);

#define CHECKING "box-leak-check" /* The gateway's name meanwhile. */

static bool status_has(const char *process, const char *text) {
    char path[64], status[1024] = "";
    snprintf(path, sizeof path, "/proc/%s/status", process);
    SCOPED(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, status, sizeof status - 1) > 0 && strstr(status, text);
}

static bool may_trace(void) {
    return ptrace(PTRACE_CONT, getpid(), 0L, 0L) < 0 && errno == ESRCH;
}

/* The checker has to trace the process. */
HOOK(int, lsan_is_turned_off, void);
int hook_lsan_is_turned_off(void) {
    return is_in_sandbox || !may_trace() || !status_has("self", "TracerPid:\t0\n");
}

static bool is_named(const char *name) {
    return strcmp(program_invocation_name, name) == 0;
}

/* The gateway, once it has drained. */
WRAP(_exit);
void wrap__exit(int status) {
    if (status == 0 && is_named(GATEWAY_PROCESS_NAME)) {
        prctl(PR_SET_NAME, CHECKING);
        hook_lsan_do_recoverable_leak_check();
    }
    real__exit(status);
}

/* On a busy machine that takes longer than the monitor waits. */
WRAP(child_stop);
void wrap_child_stop(struct child *c, int signal) {
    SCOPED(drop_str) char *pid = xformat("%d", c->pid);
    if (c->pid > 0 && c->pidfd >= 0 && status_has(pid, CHECKING))
        poll(&(struct pollfd){ c->pidfd, POLLIN, 0 }, 1, -1);
    real_child_stop(c, signal);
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
