#include "mediate/loan/fetch.h"

#include "base/io.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The arguments of sendmsg, as they lie in the caller's memory. */
struct parcel {
    struct msghdr message;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int) * BORROWED_MAX)];
    char byte;
};

static bool write_parcel(pid_t tid, uintptr_t at, const struct borrowed *b) {
    const size_t size = b->count * sizeof *b->numbers;
    const struct cmsghdr rights = { CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
    struct parcel parcel;
    memset(&parcel, 0, sizeof parcel); /* The padding too: the caller can read all of it. */
    parcel.message.msg_iov = (void *)(at + offsetof(struct parcel, part));
    parcel.message.msg_iovlen = 1;
    parcel.message.msg_control = (void *)(at + offsetof(struct parcel, control));
    parcel.message.msg_controllen = CMSG_SPACE(size);
    parcel.part = (struct iovec){ (void *)(at + offsetof(struct parcel, byte)), 1 };
    memcpy(parcel.control, &rights, sizeof rights);
    memcpy(parcel.control + CMSG_LEN(0), b->numbers, size);
    struct iovec local = { &parcel, sizeof parcel }, remote = { (void *)at, sizeof parcel };
    return process_vm_writev(tid, &local, 1, &remote, 1, 0) == sizeof parcel;
}

/* In a page of its own: what lies below a small stack, such as Go's, is another thread's. */
static long have_sent(struct puppet *p, int socket, const struct borrowed *b) {
    const uint64_t size = sizeof(struct parcel);
    long page = puppet_call(p, (struct system_call){ SYS_mmap,
                                                     { 0, size, PROT_READ | PROT_WRITE,
                                                       MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX } });
    if (page < 0)
        return page;
    const struct system_call send = {
        SYS_sendmsg, { (uint64_t)socket, (uint64_t)page, MSG_DONTWAIT | MSG_NOSIGNAL }
    };
    long sent = write_parcel(p->c->tid, (uintptr_t)page, b) ? puppet_call(p, send) : -EIO;
    puppet_call(p, (struct system_call){ SYS_munmap, { (uint64_t)page, size } });
    return sent;
}

int fetch_descriptors(struct puppet *p, struct borrowed *b) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    SCOPED(drop_fd) int ours = pair[0];
    int theirs = call_give_fd(p->c, pair[1]);
    close(pair[1]);
    if (theirs < 0)
        return theirs;
    long sent = have_sent(p, theirs, b);
    long closed = puppet_call(p, (struct system_call){ SYS_close, { (uint64_t)theirs } });
    if (sent < 0 || closed < 0)
        return (int)(sent < 0 ? sent : closed);

    SCOPED(enclosed_close) struct enclosed with = ENCLOSED_NONE;
    char byte;
    if (message_receive(ours, &byte, 1, &with) != 1 || with.fds[b->count - 1] < 0)
        return -EIO;
    for (size_t i = 0; i < b->count; i++)
        b->fds[i] = take_fd(&with.fds[i]);
    return 0;
}
