#include "sandbox/kernel.h"

#include <sys/syscall.h>

#define CALL(name) \
    { #name, SYS_##name }

static const struct {
    const char *name;
    long number;
} required[] = {
    CALL(close_range), CALL(memfd_create),      CALL(openat2),
    CALL(pidfd_open),  CALL(pidfd_send_signal), CALL(statx),
};

bool kernel_has_required_calls(struct err *e) {
    /* A call that is there finds fault with these arguments, and does nothing. */
    for (size_t i = 0; i < COUNT(required); i++)
        if (syscall(required[i].number, -1L, 0L, -1L, -1L, 0L) < 0 &&
            (errno == ENOSYS || errno == EPERM))
            return err_set(e,
                           "the system call %s is not available (%m); box needs Linux 5.19 or "
                           "later, and any seccomp profile around it must allow that call",
                           required[i].name);
    return true;
}
