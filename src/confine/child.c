#include "confine/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

bool child_lift(int *fd) {
    SCOPED(drop_fd) int low = *fd;
    *fd = fcntl(low, F_DUPFD_CLOEXEC, CHILD_FIRST_FD + CHILD_FDS_MAX);
    return *fd >= 0;
}

bool child_pair(int *near, int *far) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    *near = pair[0];
    *far = pair[1];
    return child_lift(far);
}

static bool plan_files(posix_spawn_file_actions_t *files, const int *fds, size_t fd_count) {
    int next = CHILD_FIRST_FD;
    for (size_t i = 0; i < fd_count; i++)
        if (posix_spawn_file_actions_adddup2(files, fds[i], next++))
            return false;
    return !posix_spawn_file_actions_addclosefrom_np(files, next) &&
           !posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
           !posix_spawn_file_actions_addopen(files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
           !posix_spawn_file_actions_addchdir_np(files, "/");
}

static bool plan_signals(posix_spawnattr_t *attributes) {
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    return !posix_spawnattr_setsigmask(attributes, &none) &&
           !posix_spawnattr_setsigdefault(attributes, &all) &&
           !posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
                                                     POSIX_SPAWN_SETSIGDEF);
}

bool child_start(struct child *c, const char *const *argv, const char *const *envp, const int *fds,
                 size_t fd_count, struct err *e) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    int cause = plan_files(&files, fds, fd_count) && plan_signals(&attributes)
                    ? posix_spawn(&c->pid, "/proc/self/exe", &files, &attributes,
                                  (char *const *)argv, (char *const *)envp)
                    : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (cause) {
        c->pid = 0;
        return err_set(e, "start %s: %s", argv[0], strerror(cause));
    }
    c->pidfd = (int)syscall(SYS_pidfd_open, c->pid, 0);
    return c->pidfd >= 0 || err_set(e, "watch %s: %m", argv[0]);
}

void child_stop(struct child *c, int signal) {
    /* The pidfd stays right even if the caller has already reaped the child. */
    if (c->pid > 0 && c->pidfd >= 0) {
        siginfo_t info;
        syscall(SYS_pidfd_send_signal, c->pidfd, signal, NULL, 0);
        syscall(SYS_pidfd_send_signal, c->pidfd, SIGCONT, NULL, 0);
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)c->pidfd, &info, WEXITED));
        drop_fd(&c->pidfd);
    } else if (c->pid > 0) {
        kill(c->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(c->pid, NULL, 0));
    }
    *c = (struct child){ 0 };
}
