/* Copies all that a sanitizer prints into the file `reports` beside the executable, which
 * tests/e2e/sanitizers.py reads. Each process maps it before main, or does not start. So a report
 * needs no descriptor and no system call, and outlasts any confinement. */
#include "hook.h"

#include "base/err.h"
#include "mediate/handlers.h"
#include "mediate/handover.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { REPORTS_BYTES = 16 << 20, ASKS_FOR_REPORTS = 0x5a17 };

static struct reports {
    _Atomic uint64_t length; /* Of all that was printed, whether or not it fitted. */
    char text[REPORTS_BYTES - sizeof(uint64_t)];
} * reports;

static char path[PATH_MAX];

bool is_in_sandbox;

/* Stacks are left as addresses: a confined process could not read its own symbols. */
#define COMMON "symbolize=0:print_summary=0"

HOOK(const char *, asan_default_options, void);
const char *hook_asan_default_options(void) {
    /* Some tests preload a library. */
    return COMMON ":verify_asan_link_order=0:detect_stack_use_after_return=1:handle_abort=1"
                  ":quarantine_size_mb=64";
}

HOOK(const char *, ubsan_default_options, void);
const char *hook_ubsan_default_options(void) {
    return COMMON ":print_stacktrace=1";
}

HOOK(const char *, tsan_default_options, void);
const char *hook_tsan_default_options(void) {
    return COMMON ":atexit_sleep_ms=0:second_deadlock_stack=1:history_size=4:handle_abort=1";
}

/* The runtime is not to be entered again, so this calls nothing that it intercepts. */
HOOK(void, sanitizer_on_print, const volatile char *text);
__attribute__((no_sanitize("address", "thread", "undefined"))) void
hook_sanitizer_on_print(const volatile char *text) {
    if (!reports)
        return;
    size_t length = 0;
    while (text[length])
        length++;
    uint64_t at = atomic_fetch_add(&reports->length, length);
    for (size_t i = 0; i < length && at + i < sizeof reports->text; i++)
        reports->text[at + i] = text[i];
}

/* A sandbox does not show the file, so there the monitor hands it over. */
WRAP(on_relay);
long wrap_on_relay(struct call *c) {
    if (c->made.arguments[0] != ASKS_FOR_REPORTS)
        return real_on_relay(c);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    handover(c, fd, true);
    return 0;
}

static int open_reports(void) {
    int fd = (int)syscall(SYS_remap_file_pages, (long)ASKS_FOR_REPORTS, 0L, 0L, 0L, 0L);
    if ((is_in_sandbox = fd >= 0))
        return fd;
    if (readlink("/proc/self/exe", path, sizeof path - sizeof "reports") < 0)
        return -1;
    memcpy(strrchr(path, '/') + 1, "reports", sizeof "reports");
    return open(path, O_RDWR | O_CLOEXEC);
}

__attribute__((constructor)) static void map_reports(void) {
    SCOPED(drop_fd) int fd = open_reports();
    void *mapped =
        fd < 0 ? MAP_FAILED : mmap(NULL, REPORTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        die("map %s, which tests/e2e/run.py makes for this build: %m", path);
    reports = mapped;
}
