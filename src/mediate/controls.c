/* The few uses of fcntl and ioctl that the filter passes on. */
#include "mediate/handlers.h"

#include "base/landlock.h"

#include <fcntl.h>
#include <sys/ioctl.h>

/* O_ASYNC on a terminal signals its foreground job, whatever pid namespace that is in, and outlasts
 * the box. Without Landlock's scope the monitor makes the call, on a file that it has looked at. */
static long allow_async(struct call *c, bool by_ioctl) {
    if (landlock_version() >= LANDLOCK_SCOPES_VERSION) {
        call_continue(c);
        return 0;
    }
    SCOPED(drop_fd) int fd = call_borrow_fd(c, (int)c->values[0]);
    int on = 1, failed = fd < 0 ? fd : by_ioctl ? call_read(c, c->values[2], &on, sizeof on) : 0;
    if (failed)
        return failed;
    if (on && isatty(fd)) {
        buf_add_str(&c->denial, "refused O_ASYNC on a terminal: before Linux 6.12, its signals "
                                "could reach programs outside the box.");
        return -EPERM;
    }
    return result_of(by_ioctl ? ioctl(fd, FIOASYNC, &on) : fcntl(fd, F_SETFL, (int)c->values[2]));
}

long on_fcntl(struct call *c) {
    return (uint32_t)c->values[1] == F_SETFL ? allow_async(c, false) : on_lock(c);
}

long on_ioctl(struct call *c) {
    const uint32_t request = (uint32_t)c->values[1];
    return request == FIOASYNC    ? allow_async(c, true)
           : request == TIOCSPGRP ? on_foreground(c)
                                  : -ENOTTY;
}
