#include "mediate/call.h"

#include "base/decimal.h"
#include "base/io.h"
#include "mediate/caller.h"
#include "mediate/loan/loan.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum { SMALLEST_PAGE = 4096, USUAL_PATH = 256 };

int call_peek(struct call *c, uint64_t address, void *out, size_t n) {
    struct iovec local = { out, n }, remote = { (void *)(uintptr_t)address, n };
    c->recognised = false;
    ssize_t got = process_vm_readv(c->tid, &local, 1, &remote, 1, 0);
    if (got < 0 && errno == EPERM) {
        buf_printf(&c->denial, "refused a call whose arguments could not be read: the machine does "
                               "not let the monitor trace this program.");
        return -EACCES;
    }
    return (size_t)got == n ? 0 : -EFAULT;
}

int call_read(struct call *c, uint64_t address, void *out, size_t n) {
    int failed = call_peek(c, address, out, n);
    return call_is_waiting(c) ? failed : -ESRCH;
}

int call_peek_string(struct call *c, uint64_t address, char *out, size_t cap) {
    /* A read stops at the page's end, since the next page may not be mapped. */
    for (size_t have = 0; have < cap;) {
        size_t step = SMALLEST_PAGE - (address + have) % SMALLEST_PAGE;
        if (have == 0 && step > USUAL_PATH)
            step = USUAL_PATH;
        if (step > cap - have)
            step = cap - have;
        int failed = call_peek(c, address + have, out + have, step);
        if (failed || memchr(out + have, '\0', step))
            return failed;
        have += step;
    }
    return -ENAMETOOLONG;
}

int call_read_string(struct call *c, uint64_t address, char *out, size_t cap) {
    int failed = call_peek_string(c, address, out, cap);
    return call_is_waiting(c) ? failed : -ESRCH;
}

bool call_is_waiting(const struct call *c) {
    return c->stopped || TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls,
                                                  SECCOMP_IOCTL_NOTIF_ID_VALID, &c->id)) == 0;
}

int call_take_fd(struct call *c, int fd) {
    if (!task_can_take_descriptors())
        return -ENOSYS;
    SCOPED(drop_fd) int process = task_pidfd(c->m->proc, c->tid);
    if (process < 0 || !call_is_waiting(c))
        return -ESRCH;
    return (int)result_of(syscall(SYS_pidfd_getfd, process, fd, 0));
}

/* Before Linux 6.9, nothing can be taken from a process whose first thread has ended, and the
 * failure may read as if the descriptor were closed. */
int call_borrow_fd(struct call *c, int fd) {
    int taken = call_take_fd(c, fd);
    return taken == -ENOSYS || taken == -ESRCH || taken == -EBADF ? loan_claim(c, fd) : taken;
}

int call_locate_fd(struct call *c, int fd, int *flags) {
    int object = fd == AT_FDCWD ? -1 : call_take_fd(c, fd);
    if (object >= 0) {
        *flags = fcntl(object, F_GETFL);
        return object;
    }
    object = openat(c->m->proc, task_descriptor_entry(c->tid, fd).text, O_PATH | O_CLOEXEC);
    if (object < 0)
        return is_shortage(errno) ? -errno : -EBADF;
    *flags =
        fd == AT_FDCWD
            ? O_PATH
            : task_descriptor_flags(c->m->proc, c->m->proc,
                                    arena_format(&c->arena, "%d/fdinfo/%d", c->tid, fd), object);
    if (call_is_waiting(c))
        return object;
    close(object);
    return -ESRCH;
}

int descriptor_access(int flags) {
    static const int access[] = { [O_RDONLY] = R_OK, [O_WRONLY] = W_OK, [O_RDWR] = R_OK | W_OK, 0 };
    return flags & O_PATH ? 0 : access[flags & O_ACCMODE];
}

int call_give_fd(struct call *c, int fd) {
    struct seccomp_notif_addfd add = { c->id, .srcfd = (uint32_t)fd, .newfd_flags = O_CLOEXEC };
    return (int)result_of(
        TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls, SECCOMP_IOCTL_NOTIF_ADDFD, &add)));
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

bool calls_wake_in_place(const struct mediator *m, bool on) {
    return ioctl(m->sandbox->calls, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                 on ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0) == 0;
}

/* This core is not about to be free if its thread goes on to another caller, or to its lookout. The
 * jobs of a parallel build would all be gathered on it. */
static bool respond(struct call *c, struct seccomp_notif_resp response) {
    bool elsewhere = c->m->wakes_in_place && (c->crowded || caller_is_hurried(c->known));
    response.id = c->id;
    c->answered = true;
    if (elsewhere)
        calls_wake_in_place(c->m, false);
    int sent = TEMP_FAILURE_RETRY(ioctl(c->m->sandbox->calls, SECCOMP_IOCTL_NOTIF_SEND, &response));
    if (elsewhere)
        calls_wake_in_place(c->m, true);
    return sent == 0;
}

bool call_answer(struct call *c, long result) {
    return respond(c, result < 0 ? (struct seccomp_notif_resp){ .error = (int)result }
                                 : (struct seccomp_notif_resp){ .val = result });
}

bool call_continue(struct call *c) {
    return respond(c, (struct seccomp_notif_resp){ .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

struct fd_path fd_path(int fd) {
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int call_reopen(struct call *c, int fd, int flags, mode_t mode) {
    struct decimal room;
    return openat(c->m->own_fds, decimal_text(&room, fd), flags | O_CLOEXEC | O_NOCTTY, mode);
}
