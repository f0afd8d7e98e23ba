/* Job control with no pid namespace. The agent shares the operator's session, and a terminal
 * signals whole process groups, which Landlock does not see. So the workload may neither join a
 * group outside, nor put one in the foreground. */
#include "mediate/handlers.h"

#include "mediate/task.h"
#include "mediate/veil.h"

#include <fcntl.h>
#include <linux/major.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

static int check_group(const struct call *c, pid_t group) {
    if (group < 0)
        return -EINVAL;
    return group == 0 || veil_has_group(c->m, group) ? 0 : -EPERM;
}

/* The group lies in a register, and the kernel moves only the caller or its child. */
long on_join_group(struct call *c) {
    int failed = check_group(c, (pid_t)c->values[1]);
    if (!failed)
        call_continue(c);
    return failed;
}

static int check_terminal(struct call *c, const struct task_stat *caller) {
    int flags, fd = (int)c->values[0];
    struct stat st;
    SCOPED(drop_fd) int object = fd < 0 ? -EBADF : call_locate_fd(c, fd, &flags);
    if (object < 0 || flags & O_PATH)
        return object < 0 ? object : -EBADF;
    return caller->terminal && fstat(object, &st) == 0 && S_ISCHR(st.st_mode) &&
                   (st.st_rdev == caller->terminal || st.st_rdev == makedev(TTYAUX_MAJOR, 0))
               ? 0
               : -ENOTTY;
}

/* As the kernel does, stops a job that tries this from the background. */
static long await_turn(struct call *c, int terminal, pid_t group) {
    struct task task;
    if (!task_read(c->m->proc, c->tid, &task) || !call_is_waiting(c) || group <= 1)
        return -ESRCH;
    if (tcgetpgrp(terminal) == group || task.unheeded & signal_bit(SIGTTOU))
        return 0;
    killpg(group, SIGTTOU);
    return call_interrupted(c);
}

/* The group lies in memory, so the monitor makes the call. Any other session than its own was begun
 * inside, holds no group from outside, and cannot be left for this one. */
long on_foreground(struct call *c) {
    struct task_stat caller;
    if (!task_read_stat(c->m->proc, c->tid, &caller))
        return -ESRCH;
    if (caller.session != getsid(0)) {
        call_continue(c);
        return 0;
    }
    long failed = check_terminal(c, &caller);
    if (failed)
        return failed;
    pid_t group;
    SCOPED(drop_fd) int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0)
        return -ENOTTY;
    if ((failed = await_turn(c, terminal, caller.group)) ||
        (failed = call_read(c, c->values[2], &group, sizeof group)) ||
        (failed = check_group(c, group)))
        return failed;
    return result_of(tcsetpgrp(terminal, group));
}
