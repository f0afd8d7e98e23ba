/* floor COMMAND...: the least that any supervisor of opens must do, for the benchmark to set beside
 * a box. It reads each path, opens it and hands the descriptor over. It resolves nothing, decides
 * nothing and records nothing, so it is no sandbox. */
#include "base/err.h"
#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

static _Noreturn void become(char **command, int supervisor) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter || seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(openat), 0) < 0 ||
        seccomp_load(filter) < 0)
        die("install a filter");
    int listener = seccomp_notify_fd(filter);
    if (!message_send(supervisor, "", 1, &listener, 1))
        die("send the listener: %m");
    close(listener);
    execvp(command[0], command);
    die("start %s: %m", command[0]);
}

/* Gives a descriptor or a negative errno. */
static int open_for(const struct seccomp_notif *call) {
    enum { PAGE = 4096, FIRST_READ = 256 };
    char path[FIRST_READ + 1] = { 0 }, full[PATH_MAX];
    uintptr_t at = call->data.args[1];
    size_t in_page = PAGE - at % PAGE < FIRST_READ ? PAGE - at % PAGE : FIRST_READ;
    struct iovec here = { path, FIRST_READ };
    struct iovec there[] = { { (void *)at, in_page },
                             { (void *)(at + in_page), FIRST_READ - in_page } };
    if (process_vm_readv((pid_t)call->pid, &here, 1, there, COUNT(there), 0) < 0)
        return -errno;
    int dir = (int)call->data.args[0];
    if (path[0] != '/' && dir == AT_FDCWD)
        snprintf(full, sizeof full, "/proc/%u/cwd/%s", call->pid, path);
    else if (path[0] != '/')
        snprintf(full, sizeof full, "/proc/%u/fd/%d/%s", call->pid, dir, path);
    int fd = open(path[0] == '/' ? path : full, (int)call->data.args[2], call->data.args[3]);
    return fd < 0 ? -errno : fd;
}

static void serve(int listener) {
    struct seccomp_notif call = { 0 };
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    int fd = open_for(&call);
    if (fd < 0) {
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
              &(struct seccomp_notif_resp){ call.id, 0, fd, 0 });
        return;
    }
    struct seccomp_notif_addfd gift = { call.id, SECCOMP_ADDFD_FLAG_SEND, (uint32_t)fd, 0,
                                        call.data.args[2] & O_CLOEXEC };
    ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    close(fd);
}

int main(int argc, char **argv) {
    enum { LOOKS = 200 }; /* Like a box, it looks out for the next call before it sleeps. */
    int pair[2], status;
    struct enclosed with;
    if (argc < 2 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        die("usage: floor COMMAND...");
    pid_t child = fork();
    if (child == 0)
        become(argv + 1, pair[1]);
    close(pair[1]);
    if (child < 0 || message_receive(pair[0], &(char){ 0 }, 1, &with) != 1)
        die("start the command");
    struct pollfd listener = { with.fds[0], POLLIN, 0 };
    for (int looks = 0; !(listener.revents & POLLHUP); looks++)
        if (poll(&listener, 1, looks < LOOKS ? 0 : -1) > 0 && listener.revents & POLLIN) {
            serve(listener.fd);
            looks = 0;
        }
    return waitpid(child, &status, 0) != child || status != 0;
}
