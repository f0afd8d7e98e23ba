#include "mediate/launch/exit_status.h"

#include "mediate/task.h"
#include "sandbox/sandbox.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The first version of the kernel's struct pidfd_info, which distributions' headers lack. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};

#define GET_PROCESS_INFO _IOWR(0xff, 11, struct process_info)
enum { INFO_HAS_EXIT = 1 << 3 };

static bool status_of_reaped(int pidfd, int *wait_status) {
    struct process_info info = { .mask = INFO_HAS_EXIT };
    if (ioctl(pidfd, GET_PROCESS_INFO, &info) < 0 || !(info.mask & INFO_HAS_EXIT))
        return false;
    *wait_status = info.wait_status;
    return true;
}

static int leave(void *unused) {
    (void)unused;
    return 0;
}

bool exit_status_outlives_reaping(void) {
    _Alignas(16) char stack[16384];
    SCOPED(drop_fd) int pidfd = -1;
    int wait_status;
    pid_t child =
        clone(leave, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD, NULL, &pidfd);
    return child > 0 && waitpid(child, NULL, __WCLONE) == child &&
           status_of_reaped(pidfd, &wait_status);
}

/* Some kernels show a status of 0 for any zombie that was not dumpable. They withhold its `exe`
 * too, which is otherwise merely missing. */
static bool shows_status(int proc, pid_t pid, const struct task_stat *zombie) {
    char text[1];
    return zombie->wait_status || zombie->shows_all ||
           (readlinkat(proc, task_entry(pid, "exe").text, text, sizeof text) < 0 &&
            errno == ENOENT);
}

/* The pidfd is tried afterwards to show that the id had not yet passed to another process. */
static bool status_of_zombie(int proc, int pidfd, pid_t pid, int *wait_status) {
    struct task_stat task;
    if (!task_read_stat(proc, pid, &task) || (task.state != 'Z' && task.state != 'X') ||
        !shows_status(proc, pid, &task) || syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) < 0)
        return false;
    *wait_status = task.wait_status;
    return true;
}

int exit_status_of(int proc, int pidfd, pid_t pid, int announced) {
    int wait_status;
    /* The parent may reap it between any two of these. */
    if (status_of_reaped(pidfd, &wait_status) || status_of_zombie(proc, pidfd, pid, &wait_status))
        return shell_status(wait_status);
    struct process_info info = { .mask = INFO_HAS_EXIT };
    if (ioctl(pidfd, GET_PROCESS_INFO, &info) < 0)
        return announced;
    if (info.mask & INFO_HAS_EXIT)
        return shell_status(info.wait_status);
    return announced == EXIT_UNKNOWN ? EXIT_UNREAPED : announced;
}
