#include "sandbox/spawn.h"

#include "base/io.h"
#include "sandbox/privileges.h"
#include "sandbox/protocol.h"
#include "sandbox/warden.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct maps {
    const char *uid, *gid;
};

static bool write_setting(const char *path, const char *text) {
    SCOPED(drop_fd) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, text, strlen(text));
}

static bool adopt_streams(const int *streams) {
    for (int fd = 0; streams && fd <= STDERR_FILENO; fd++)
        if (dup2(streams[fd], fd) < 0)
            return false;
    /* A tool's relay holds back what its own caller ignores, which may not be what we do. */
    for (int number = 1; streams && number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    return (streams ? setsid() : setpgid(0, 0)) >= 0;
}

static bool enter_user_namespace(const struct maps *maps) {
    return write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", maps->uid) &&
           write_setting("/proc/self/gid_map", maps->gid) && privileges_carry();
}

static _Noreturn void give_up(int control, bool in_namespaces) {
    struct note note = { .kind = NOTE_FAILED,
                         .status = errno,
                         .lacks_namespaces = in_namespaces && !is_shortage(errno) };
    _exit(message_send(control, &note, sizeof note, NULL, 0) ? 1 : 2);
}

/* Runs between clone and exec, so it may only make system calls. The exec leaves the monitor's
 * memory, history and descriptors behind. `maps` is null without namespaces. */
static _Noreturn void become_init(int control, int binder, const int *streams,
                                  const struct maps *maps) {
    sigset_t all;
    sigfillset(&all);
    int lifted = fcntl(control, F_DUPFD, BINDER_FD + 1);
    if (lifted < 0 || (binder = fcntl(binder, F_DUPFD, BINDER_FD + 1)) < 0)
        give_up(control, false);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || !adopt_streams(streams) ||
        dup2(lifted, CONTROL_FD) < 0 || dup2(binder, BINDER_FD) < 0)
        give_up(lifted, false);
    if (prctl(PR_SET_PDEATHSIG, (long)(maps ? SIGKILL : WARDEN_SIGNAL)) == 0 &&
        close_range(BINDER_FD + 1, ~0U, 0) == 0 && (!maps || enter_user_namespace(maps)))
        execve("/proc/self/exe", (char *[]){ (char[]){ SANDBOX_PROCESS_NAME }, NULL },
               (char *[]){ NULL });
    give_up(CONTROL_FD, maps);
}

bool spawn_init(struct sandbox *s, struct err *e) {
    int control[2], binder[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        return err_set(e, "create the sandbox's channel: %m");
    s->control = control[0];
    SCOPED(drop_fd) int its_control = control[1];
    if (setsockopt(s->control, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, binder) < 0)
        return err_set(e, "create the sandbox's channel: %m");
    s->binder = binder[0];
    SCOPED(drop_fd) int its_binder = binder[1];

    SCOPED(drop_str) char *uid_map = xformat("%u %u 1", getuid(), getuid());
    SCOPED(drop_str) char *gid_map = xformat("%u %u 1", getgid(), getgid());
    long namespaces = sandbox_has_namespaces(s)
                          ? CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC |
                                CLONE_NEWUTS | CLONE_NEWCGROUP |
                                (s->options.direct_network ? 0 : CLONE_NEWNET)
                          : 0;
    /* The pidfd comes back through the third argument on every architecture that we support. */
    long pid = syscall(SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, NULL, &s->init, NULL, NULL);
    if (pid < 0) {
        s->init = -1; /* At a cgroup's limit, the kernel has stored a number and then freed it. */
        s->lacks_namespaces = namespaces && !is_shortage(errno);
        return err_set(e, namespaces ? "create the sandbox's namespaces: %m"
                                     : "start the sandbox: %m");
    }
    if (pid == 0)
        become_init(its_control, its_binder, s->options.streams,
                    namespaces ? &(struct maps){ uid_map, gid_map } : NULL);
    return true;
}
