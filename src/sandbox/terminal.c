#include "sandbox/terminal.h"

#include <fcntl.h>
#include <signal.h>

void terminal_open(struct terminal *t) {
    *t = (struct terminal){ .fd = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC) };
}

void terminal_lend(struct terminal *t, pid_t group) {
    if (t->fd >= 0 && tcgetpgrp(t->fd) == getpgrp())
        t->lent = tcgetattr(t->fd, &t->modes) == 0 && tcsetpgrp(t->fd, group) == 0;
}

void terminal_reclaim(struct terminal *t, bool restore_modes) {
    if (t->lent && tcsetpgrp(t->fd, getpgrp()) == 0 && restore_modes)
        tcsetattr(t->fd, TCSANOW, &t->modes);
    t->lent = false;
}

bool terminal_suspend(struct terminal *t, pid_t group) {
    if (t->fd < 0)
        return false;
    /* A job that was brought to the foreground while running is not told, and its agent stops only
     * for want of the terminal. */
    bool only_needs_terminal = !t->lent && tcgetpgrp(t->fd) == getpgrp();
    terminal_reclaim(t, false);
    if (!only_needs_terminal)
        kill(0, SIGTSTP); /* The kernel discards this when no shell could resume us. */
    terminal_lend(t, group);
    return true;
}
