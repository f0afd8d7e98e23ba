#include "mediate/call.h"

#include "base/mem.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

enum { SMALLEST_PAGE = 4096, USUAL_PATH = 256, WORTH_REMEMBERING = 8 };

int call_read(struct call *c, uint64_t address, void *out, size_t n) {
    struct iovec local = { out, n }, remote = { (void *)(uintptr_t)address, n };
    ssize_t got = process_vm_readv(c->tid, &local, 1, &remote, 1, 0);
    if (got < 0 && errno == EPERM) {
        buf_printf(&c->denial, "refused a call whose arguments could not be read: the machine does "
                               "not let the monitor trace this program.");
        return -EACCES;
    }
    if (!call_is_waiting(c))
        return -ESRCH;
    return (size_t)got == n ? 0 : -EFAULT;
}

int call_read_string(struct call *c, uint64_t address, char *out, size_t cap) {
    /* A read stops at the page's end, since the next page may not be mapped. */
    for (size_t have = 0; have < cap;) {
        size_t step = SMALLEST_PAGE - (address + have) % SMALLEST_PAGE;
        if (have == 0 && step > USUAL_PATH)
            step = USUAL_PATH;
        if (step > cap - have)
            step = cap - have;
        int failed = call_read(c, address + have, out + have, step);
        if (failed || memchr(out + have, '\0', step))
            return failed;
        have += step;
    }
    return -ENAMETOOLONG;
}

bool call_is_waiting(const struct call *c) {
    return c->stopped || TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls,
                                                  SECCOMP_IOCTL_NOTIF_ID_VALID, &c->id)) == 0;
}

void known_caller_forget(struct known_caller *known) {
    if (known->program)
        close(known->pidfd);
    free(known->program);
    *known = (struct known_caller){ 0 };
}

/* A thread's program changes only in a launch, and its id passes on only when it has ended. */
static bool is_still_known(const struct call *c) {
    const struct known_caller *known = c->known;
    return known->tid == c->tid && known->launches == c->m->launches_begun &&
           (!known->program || poll(&(struct pollfd){ known->pidfd, POLLIN, 0 }, 1, 0) == 0);
}

/* Asking /proc is a tenth of the cost of an open, so it is spared where one thread makes many. */
const char *call_program(struct call *c) {
    struct known_caller *known = c->known;
    if (c->program)
        return c->program;
    if (!is_still_known(c)) {
        known_caller_forget(known);
        /* This stays behind the count of those begun for as long as any launch is under way. */
        known->launches = c->m->launches_ended;
        known->tid = c->tid;
    }
    if (known->program)
        return c->program = arena_str(&c->arena, slice_of(known->program));

    char path[PATH_MAX];
    SCOPED(drop_fd) int pidfd = ++known->streak == WORTH_REMEMBERING ? task_own_pidfd(c->tid) : -1;
    if (!read_link(c->m->proc, task_entry(c->tid, "exe").text, path))
        return NULL;
    if (pidfd >= 0) {
        known->pidfd = take_fd(&pidfd);
        known->program = xstrdup(path);
    }
    return c->program = arena_str(&c->arena, slice_of(path));
}

int call_borrow_fd(struct call *c, int fd) {
    SCOPED(drop_fd) int process = task_pidfd(c->m->proc, c->tid);
    if (process < 0 || !call_is_waiting(c))
        return -ESRCH;
    return (int)result_of(syscall(SYS_pidfd_getfd, process, fd, 0));
}

int call_creation_mode(struct call *c, int dir, mode_t mode) {
    struct task task;
    if (!task_read(c->m->proc, c->tid, &task))
        return -ESRCH;
    mode &= 07777;
    /* A directory's default ACL takes the umask's place. */
    if (mode & task.umask && getxattr(fd_path(dir).text, "system.posix_acl_default", NULL, 0) <= 0)
        mode &= ~task.umask;
    return (int)mode;
}

/* A failure means that the caller has been killed. */
static void respond(struct call *c, struct seccomp_notif_resp response) {
    response.id = c->id;
    (void)TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls, SECCOMP_IOCTL_NOTIF_SEND, &response));
    c->answered = true;
}

void call_answer(struct call *c, long result) {
    respond(c, result < 0 ? (struct seccomp_notif_resp){ .error = (int)result }
                          : (struct seccomp_notif_resp){ .val = result });
}

void call_continue(struct call *c) {
    respond(c, (struct seccomp_notif_resp){ .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

/* Two steps, though the kernel offers one. With SECCOMP_ADDFD_FLAG_SEND, most kernels make the call
 * return 0 if the monitor is suspended in between. And our copy must be closed before the caller
 * runs, or it would keep a lock alive, or fail a launch of the file with ETXTBSY. */
void call_answer_fd(struct call *c, int fd, bool close_on_exec) {
    struct seccomp_notif_addfd add = {
        .id = c->id,
        .srcfd = (uint32_t)fd,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    long theirs =
        result_of(TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls, SECCOMP_IOCTL_NOTIF_ADDFD, &add)));
    close(fd);
    call_answer(c, theirs);
}

struct fd_path fd_path(int fd) {
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int call_reopen(struct call *c, int fd, int flags, mode_t mode) {
    char number[16];
    snprintf(number, sizeof number, "%d", fd);
    return openat(c->m->own_fds, number, flags | O_CLOEXEC | O_NOCTTY, mode);
}
