#include "mediate/net/datagrams.h"

#include "base/lock.h"
#include "mediate/handlers.h"
#include "mediate/net/ports.h"
#include "mediate/pool.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

enum { NETLINK_PATIENCE_MS = 10000 };
enum { DATAGRAM_MAX = 4096 }; /* More than the gateway takes or gives. */

long datagram_link(struct call *c, int fd, const struct standin *s) {
    struct loopback *l = c->m->loopback;
    const struct socket_address stub = address_of_file(l->ways[WAY_NAMES_UDP]);
    if (s->linked)
        return 0;
    long failed = address_connect(c, fd, &stub);
    if (failed && failed != -EISCONN)
        return failed;
    LOCKED(&l->mutex);
    struct standin *kept = standin_find(l, inode_of(fd));
    if (kept)
        kept->linked = true;
    return 0;
}

/* A socket that is joined to nothing would not wait for a datagram, but fail. */
long datagram_bind(struct call *c, int fd, const struct standin *s,
                   const struct socket_address *a) {
    struct place at;
    int failed = standin_place(s, a, &at);
    if (!failed && at.port) {
        buf_printf(&c->denial,
                   "refused to bind UDP port %u: without namespaces, UDP serves only for DNS.",
                   at.port);
        return -EACCES;
    }
    return failed || (failed = ports_bind(c, fd, at)) ? failed : datagram_link(c, fd, s);
}

static void aim(struct loopback *l, ino_t inode, struct place to, enum standin_state state) {
    LOCKED(&l->mutex);
    struct standin *s = standin_find(l, inode);
    if (!s)
        return;
    if (!s->bound)
        s->local.host = s->family == AF_INET ? place_v4(INADDR_ANY, 0).host : in6addr_any;
    if (state == STANDIN_CONNECTED)
        ports_settle(l, s, to);
    s->peer = to;
    s->state = state;
}

/* Any name server is the box's own. With another port, connect succeeds, as programs that only want
 * to learn their own address need. */
long datagram_connect(struct call *c, int fd, const struct standin *s,
                      const struct socket_address *a) {
    struct place to = { 0 };
    bool parts = a->length >= sizeof a->any.sa_family && a->any.sa_family == AF_UNSPEC;
    long failed = parts ? 0 : standin_place(s, a, &to);
    if (failed || (to.port == NAMES_PORT && (failed = datagram_link(c, fd, s))))
        return failed;
    aim(c->m->loopback, s->inode, to, parts ? STANDIN_IDLE : STANDIN_CONNECTED);
    return 0;
}

/* The filter passes on only a call that names an address. The kernel then sends the bytes, and to
 * the socket's peer whatever the address has become. */
long on_send_to(struct call *c) {
    struct standin s;
    if (standin_of_caller(c, (int)c->values[0], &s) && s.kind == STANDIN_UDP) {
        struct socket_address a;
        struct place to;
        long failed = address_read(c, c->values[3], c->values[4], &a);
        if (failed || (failed = standin_place(&s, &a, &to)))
            return failed;
        if (to.port != NAMES_PORT)
            return -ENETUNREACH;
        SCOPED(drop_fd) int fd = s.linked ? -1 : call_borrow_socket(c);
        if (!s.linked && (failed = fd < 0 ? fd : datagram_link(c, fd, &s)))
            return failed == -EINTR ? call_interrupted(c) : failed;
        if (s.state == STANDIN_IDLE)
            aim(c->m->loopback, s.inode, to, STANDIN_IDLE);
    }
    call_continue(c);
    return 0;
}

static struct socket_address sender_for(const struct standin *s) {
    if (s->kind == STANDIN_NETLINK)
        return address_of_netlink(0);
    return address_of_place(s->peer.port ? s->peer : place_loopback(true, NAMES_PORT), s->family);
}

/* The kernel has answered a netlink request by the time that it is sent. The gateway leaves one
 * unread until it has. */
static void await_answer(struct call *c, int fd) {
    struct pollfd answer = { fd, POLLIN, 0 };
    int unread;
    if (!worker_wait_begin(c->worker))
        return;
    for (int ms = 0; ms < NETLINK_PATIENCE_MS && call_is_waiting(c); ms++)
        if (ioctl(fd, SIOCOUTQ, &unread) < 0 || !unread || poll(&answer, 1, 1) > 0)
            break;
    worker_wait_end(c->worker);
}

static long receive(struct call *c, const struct standin *s, char bytes[DATAGRAM_MAX]) {
    if (c->flags & MSG_ERRQUEUE)
        return -EAGAIN;
    if (s->state == STANDIN_CONNECTED && s->peer.port != NAMES_PORT)
        return -ECONNREFUSED;
    SCOPED(drop_fd) int fd = call_borrow_socket(c);
    long result = fd < 0 ? fd : datagram_link(c, fd, s);
    if (result)
        return result;
    if (s->kind == STANDIN_NETLINK)
        await_answer(c, fd);
    const int peek = c->flags & MSG_PEEK;
    result = result_of(recv(fd, bytes, DATAGRAM_MAX, peek | MSG_DONTWAIT));
    if (result == -EAGAIN && !(c->flags & MSG_DONTWAIT) && !(fcntl(fd, F_GETFL) & O_NONBLOCK)) {
        if (!worker_wait_begin(c->worker))
            return call_cannot_wait(c);
        result = result_of(recv(fd, bytes, DATAGRAM_MAX, peek));
        worker_wait_end(c->worker);
    }
    if (result == -EINTR)
        return call_interrupted_on(c, fd, SO_RCVTIMEO);
    return result == 0 ? -ECONNREFUSED : result; /* The gateway sends nothing empty. */
}

/* Receives into the caller's pieces, and gives the call's result. */
static long deliver(struct call *c, const struct standin *s, const struct iovec *pieces,
                    size_t count, bool *cut) {
    char bytes[DATAGRAM_MAX];
    long size = receive(c, s, bytes);
    if (size < 0)
        return size;
    size_t given = 0;
    for (size_t i = 0; i < count && given < (size_t)size; i++) {
        size_t left = (size_t)size - given, n = pieces[i].iov_len < left ? pieces[i].iov_len : left;
        int failed = call_give(c, (uintptr_t)pieces[i].iov_base, bytes + given, n);
        if (failed)
            return failed;
        given += n;
    }
    *cut = given < (size_t)size;
    return c->flags & MSG_TRUNC ? size : (long)given;
}

/* Resolvers check who sent an answer, and the kernel would name a Unix socket. */
static bool needs_sender(struct call *c, struct standin *s) {
    if (standin_of_caller(c, (int)c->values[0], s) &&
        (s->kind == STANDIN_UDP || s->kind == STANDIN_NETLINK))
        return true;
    call_continue(c);
    return false;
}

long on_receive_from(struct call *c) {
    struct standin s;
    if (!needs_sender(c, &s))
        return 0;
    const struct iovec piece = { (void *)(uintptr_t)c->values[1], c->values[2] };
    const struct socket_address sender = sender_for(&s);
    long result = deliver(c, &s, &piece, 1, &(bool){ false });
    int failed =
        result < 0 || !c->values[3] ? 0 : address_give(c, &sender, c->values[3], c->values[4]);
    return failed ? failed : result;
}

long on_receive_message(struct call *c) {
    struct standin s;
    struct msghdr header;
    struct iovec pieces[IOV_MAX];
    if (!needs_sender(c, &s))
        return 0;
    int failed = call_read(c, c->values[1], &header, sizeof header);
    if (failed || header.msg_iovlen > COUNT(pieces))
        return failed ? failed : -EMSGSIZE;
    if ((failed =
             call_read(c, (uintptr_t)header.msg_iov, pieces, header.msg_iovlen * sizeof *pieces)))
        return failed;
    bool cut = false;
    long result = deliver(c, &s, pieces, header.msg_iovlen, &cut);
    if (result < 0)
        return result;
    const struct socket_address sender = sender_for(&s);
    header.msg_controllen = 0;
    header.msg_flags = cut ? MSG_TRUNC : 0;
    failed = call_give(c, c->values[1], &header, sizeof header);
    if (!failed && header.msg_name)
        failed = address_give(c, &sender, (uintptr_t)header.msg_name,
                              c->values[1] + offsetof(struct msghdr, msg_namelen));
    return failed ? failed : result;
}
