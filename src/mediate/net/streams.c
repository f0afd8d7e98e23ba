#include "mediate/net/streams.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "mediate/capture.h"
#include "mediate/handlers.h"
#include "mediate/handover.h"
#include "mediate/loan/loan.h"
#include "mediate/net/ports.h"
#include "mediate/pool.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

enum { BACKLOG_PATIENCE_MS = 30000, BACKLOG_RETRY_MS = 5 };

/* The abstract name of a client's socket, from which accept learns both addresses. It never
 * listens, so the name leads nowhere. */
struct calling_card {
    sa_family_t family;
    char start[2];
    uint32_t unique[3];
    struct place from, to;
};

static void attach_card(int fd, struct place from, struct place to) {
    struct calling_card card;
    memset(&card, 0, sizeof card); /* The machine can read it, padding and all. */
    card.family = AF_UNIX;
    random_bytes(card.unique, sizeof card.unique);
    card.from.host = from.host;
    card.from.port = from.port;
    card.to.host = to.host;
    card.to.port = to.port;
    (void)bind(fd, (struct sockaddr *)&card, sizeof card); /* It has one if it tried before. */
}

/* Where the backlog is full, TCP would go on trying after connect had returned. */
static long join(struct call *c, int fd, int file) {
    const struct socket_address to = address_of_file(file);
    const int64_t deadline = monotonic_ms() + BACKLOG_PATIENCE_MS;
    long result;
    while ((result = address_connect(c, fd, &to)) == -EAGAIN && !c->denial.len) {
        if (monotonic_ms() > deadline)
            return -ETIMEDOUT;
        if (!worker_wait_begin(c->worker))
            return call_cannot_wait(c);
        result = result_of(poll(NULL, 0, BACKLOG_RETRY_MS));
        worker_wait_end(c->worker);
        if (result < 0)
            break;
    }
    return result;
}

static void set_state(struct loopback *l, ino_t inode, enum standin_state state) {
    LOCKED(&l->mutex);
    struct standin *s = standin_find(l, inode);
    if (s)
        s->state = state;
}

/* Gives the socket's own address. */
static struct place aim(struct loopback *l, ino_t inode, struct place to) {
    LOCKED(&l->mutex);
    struct standin *s = standin_find(l, inode);
    if (!s)
        return to;
    s->peer = to;
    ports_settle(l, s, to);
    return s->local;
}

/* A Unix socket was writable all along, so an edge-triggered epoll would hear nothing. Setting the
 * size of its buffer wakes that. The kernel doubles what it is given. */
static void announce_connection(int fd) {
    int size;
    if (getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){ sizeof size }) == 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ size / 2 }, sizeof size);
}

long stream_connect(struct call *c, int fd, const struct standin *s,
                    const struct socket_address *a) {
    struct loopback *l = c->m->loopback;
    struct place to;
    if (s->state == STANDIN_CONNECTING) { /* The caller asks how the first call went. */
        set_state(l, s->inode, STANDIN_CONNECTED);
        return 0;
    }
    long failed = s->state == STANDIN_IDLE ? standin_place(s, a, &to) : -EISCONN;
    if (failed)
        return failed;
    if (place_is_any(to))
        to = place_loopback(place_is_v4(to), to.port);
    const bool outside = place_is_outside(to);
    if ((place_is_v4(to) && standin_is_v6_only(s)) || (outside && !to.port))
        return -ENETUNREACH;
    SCOPED(drop_fd) int listener = outside ? -1 : ports_find(l, to);
    if (!outside && listener < 0)
        return listener;
    const struct place from = aim(l, s->inode, to);
    if (!outside)
        attach_card(fd, from, to);
    if ((failed = join(c, fd, outside ? l->ways[WAY_CAPTURE] : listener)))
        return failed;
    if (outside && (failed = capture_send_preamble(fd, to))) {
        shutdown(fd, SHUT_RDWR);
        return failed;
    }
    announce_connection(fd);
    const bool waits = !(fcntl(fd, F_GETFL) & O_NONBLOCK);
    set_state(l, s->inode, waits ? STANDIN_CONNECTED : STANDIN_CONNECTING);
    return waits ? 0 : -EINPROGRESS;
}

/* The kernel would let a socket listen at an abstract name that it had picked up by itself, as one
 * with SO_PASSCRED does, and so take calls from the whole machine. A name never changes. */
long on_listen(struct call *c) {
    SCOPED(drop_fd) int fd = call_borrow_socket(c);
    struct standin s;
    if (fd < 0)
        return fd;
    if (standin_of_borrowed(c, fd, &s) && s.kind != STANDIN_ABSTRACT)
        return s.kind == STANDIN_TCP ? ports_listen(c, fd) : -EOPNOTSUPP;
    struct socket_address name = { .bytes = { 0 }, .length = sizeof name.local };
    if (getsockname(fd, &name.any, &name.length) < 0 || !name.local.sun_path[0])
        return -EINVAL;
    return result_of(listen(fd, (int)c->values[1]));
}

/* As poll takes it. */
static int accept_timeout(int fd) {
    struct timeval limit = { 0 };
    getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, &(socklen_t){ sizeof limit });
    if ((!limit.tv_sec && !limit.tv_usec) || limit.tv_sec >= INT_MAX / 1000)
        return -1;
    return (int)(limit.tv_sec * 1000 + (limit.tv_usec + 999) / 1000);
}

/* A caller that is killed must let go of its port at once, and take no connection with it. */
static int await_client(struct call *c, int fd, int flags) {
    SCOPED(drop_fd) int caller = task_own_pidfd(c->tid);
    struct pollfd watched[] = { { fd, POLLIN, 0 }, { caller, POLLIN, 0 } };
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    long result = result_of(poll(watched, COUNT(watched), accept_timeout(fd)));
    if (result == 0)
        result = -EAGAIN;
    else if (result > 0)
        result = call_is_waiting(c) ? result_of(accept4(fd, NULL, NULL, flags)) : -ESRCH;
    worker_wait_end(c->worker);
    return (int)result;
}

static int take_client(struct call *c, int fd, int flags) {
    if (!(fcntl(fd, F_GETFL) & O_NONBLOCK))
        return await_client(c, fd, flags);
    int client = (int)result_of(accept4(fd, NULL, NULL, flags));
    /* A Unix listener that was shut down stays readable, and says only that nothing has come. */
    struct pollfd shut = { fd, POLLRDHUP, 0 };
    return client == -EAGAIN && poll(&shut, 1, 0) > 0 ? -EINVAL : client;
}

/* TCP passes these on to what it accepts. */
static void inherit_options(int listener, int client) {
    static const int names[] = { SO_RCVTIMEO, SO_SNDTIMEO, SO_KEEPALIVE, SO_LINGER };
    for (size_t i = 0; i < COUNT(names); i++) {
        struct timeval value; /* The largest of them. */
        socklen_t length = sizeof value;
        if (getsockopt(listener, SOL_SOCKET, names[i], &value, &length) == 0)
            setsockopt(client, SOL_SOCKET, names[i], &value, length);
    }
}

static int accept_on_behalf(struct call *c) {
    SCOPED(tenancy_end) struct tenancy tenancy;
    tenancy_begin(&tenancy, c);
    SCOPED(drop_fd) int fd = call_borrow_socket(c);
    if (fd != CALL_AGAIN)
        loan_return(c); /* That copy would outlast the tenancy. */
    if (fd < 0)
        return fd;
    if (task_is_out_of_descriptors(c->m->proc, c->tid))
        return -EMFILE; /* And the connection stays in the backlog. */
    int client = take_client(c, fd, c->flags | SOCK_CLOEXEC);
    if (client >= 0)
        inherit_options(fd, client);
    return client == -EINTR ? (int)call_interrupted_on(c, fd, SO_RCVTIMEO) : client;
}

/* *s is the listener, and becomes the connection. */
static int enter_client(struct loopback *l, int client, struct standin *s) {
    union {
        struct sockaddr any;
        struct calling_card card;
    } peer = { 0 };
    socklen_t length = sizeof peer;
    LOCKED(&l->mutex);
    if (getpeername(client, &peer.any, &length) == 0 && length == sizeof peer.card) {
        s->peer = peer.card.from;
        s->local = peer.card.to;
    } else { /* It came by a published port. */
        bool v4 = place_is_v4(s->local) || (place_is_any(s->local) && !standin_is_v6_only(s));
        struct standin outer = { .local = place_loopback(v4, 0) };
        ports_settle(l, &outer, outer.local);
        s->peer = outer.local;
        s->local = place_loopback(v4, s->local.port);
    }
    s->state = STANDIN_CONNECTED;
    s->bound = false;
    return standin_add(l, client, s);
}

long on_accept(struct call *c) {
    struct standin s;
    if (!standin_of_caller(c, (int)c->values[0], &s) || s.kind != STANDIN_TCP) {
        call_continue(c); /* Only a socket that we have made listen has anything to give. */
        return 0;
    }
    if (c->flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK) || s.state != STANDIN_LISTENING)
        return -EINVAL;
    SCOPED(drop_fd) int client = accept_on_behalf(c);
    if (client < 0)
        return client;
    int failed = enter_client(c->m->loopback, client, &s);
    const struct socket_address peer = address_of_place(s.peer, s.family);
    if (failed || (c->values[1] && (failed = address_give(c, &peer, c->values[1], c->values[2]))))
        return failed;
    handover(c, take_fd(&client), c->flags & SOCK_CLOEXEC);
    return 0;
}
