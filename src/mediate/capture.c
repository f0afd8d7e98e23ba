#include "mediate/capture.h"

#include "base/lock.h"
#include "mediate/handlers.h"
#include "mediate/net/loopback.h"
#include "mediate/pool.h"

#include <netinet/tcp.h>
#include <poll.h>

enum { PORTS = UINT16_MAX + 1, ACCEPT_PATIENCE_MS = 30000 };

struct peer {
    uint64_t cookie; /* Names one socket for ever, and is never 0. */
    struct place asked;
};

/* Turned sockets of one protocol and family all have the same real peer, so no two that are open
 * share a local port. A table by port therefore forgets none of them, and cannot grow. */
struct peers {
    pthread_mutex_t mutex;
    struct peer *by_port[2][2]; /* For streams, and for IPv6. Made when first needed. */
};

struct peers *peers_new(void) {
    struct peers *p = xcalloc(1, sizeof *p);
    pthread_mutex_init(&p->mutex, NULL);
    return p;
}

void peers_free(struct peers *p) {
    for (size_t i = 0; p && i < 4; i++)
        free(p->by_port[i / 2][i % 2]);
    free(p);
}

/* Where the socket's entry belongs, or null if it has no port. Needs the lock. */
static struct peer *slot_of(struct peers *p, int fd, uint64_t *cookie) {
    struct socket_address name = { .bytes = { 0 }, .length = sizeof name.v6 };
    struct place local;
    if (getsockname(fd, &name.any, &name.length) < 0 || !address_to_place(&name, &local) ||
        getsockopt(fd, SOL_SOCKET, SO_COOKIE, cookie, &(socklen_t){ sizeof *cookie }) < 0)
        return NULL;
    struct peer **table =
        &p->by_port[socket_option(fd, SO_TYPE) == SOCK_STREAM][!place_is_v4(local)];
    if (!*table)
        *table = xcalloc(PORTS, sizeof **table);
    return &(*table)[local.port];
}

static void remember(struct peers *p, int fd, struct place asked) {
    LOCKED(&p->mutex);
    uint64_t cookie;
    struct peer *slot = slot_of(p, fd, &cookie);
    if (slot)
        *slot = (struct peer){ cookie, asked };
}

static bool recall(struct peers *p, int fd, struct place *asked) {
    LOCKED(&p->mutex);
    uint64_t cookie;
    const struct peer *slot = slot_of(p, fd, &cookie);
    if (!slot || slot->cookie != cookie)
        return false;
    *asked = slot->asked;
    return true;
}

/* An address inside, of the same form, so that the kernel objects to it only as it would have. */
static struct socket_address turned(struct place asked, int family, uint32_t v4, uint16_t port) {
    return address_of_place(place_is_v4(asked) ? place_v4(v4, port) : place_loopback(false, port),
                            family);
}

/* On loopback the handshake is over when connect returns, unless the gateway's backlog is full. */
static long await_handshake(struct call *c, int fd) {
    struct pollfd socket = { fd, POLLOUT, 0 };
    if (poll(&socket, 1, 0) > 0)
        return 0;
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    long ready = result_of(poll(&socket, 1, ACCEPT_PATIENCE_MS));
    worker_wait_end(c->worker);
    if (ready == 0)
        return -ETIMEDOUT;
    return ready < 0 ? ready : 0;
}

long capture_send_preamble(int fd, struct place asked) {
    struct preamble preamble = { PREAMBLE_MARK, .port = htons(asked.port) };
    memcpy(preamble.address, &asked.host, sizeof asked.host);
    long sent = result_of(send(fd, &preamble, sizeof preamble, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (sent < 0)
        return sent;
    return sent == sizeof preamble ? 0 : -ENOBUFS;
}

static bool is_unconnected(int fd) {
    uint8_t state = 0; /* The first member of struct tcp_info. */
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){ sizeof state }) == 0 &&
           state == TCP_CLOSE;
}

static long connect_stream(struct call *c, int fd, struct place asked, int family) {
    /* All connections share this peer, and so one range of ports. Only towards 127.0.0.0/8 does
     * Linux reuse a port in TIME_WAIT, without which a few hundred a second would use them up. */
    const struct socket_address gateway = turned(asked, family, INADDR_LOOPBACK, CAPTURE_PORT);
    /* A program may call connect again, to learn how the first call went. */
    bool first = is_unconnected(fd);
    long result = address_connect(c, fd, &gateway);
    if (!first || (result < 0 && result != -EINPROGRESS && result != -EINTR))
        return result;
    long failed = result == -EINTR ? result : await_handshake(c, fd);
    if (failed || (failed = capture_send_preamble(fd, asked))) {
        /* Or the kernel would go on, and make a connection that has no preamble. */
        (void)connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
        return failed;
    }
    remember(c->m->peers, fd, asked);
    return result;
}

/* Any name server is the box's own. */
static long connect_datagram(struct call *c, int fd, struct place asked, int family) {
    struct socket_address to = turned(asked, family, OWN_ADDRESS, 0);
    if (connect(fd, &to.any, to.length) < 0) /* Settles the socket's own address. */
        return -errno;
    to = turned(asked, family, INADDR_LOOPBACK, NAMES_PORT);
    if (asked.port == NAMES_PORT && connect(fd, &to.any, to.length) < 0)
        return -errno;
    remember(c->m->peers, fd, asked);
    return 0;
}

long capture_connect(struct call *c, int fd, const struct socket_address *to) {
    struct place asked;
    if (!address_to_place(to, &asked) || c->m->process->direct_network || !place_is_outside(asked))
        return address_connect(c, fd, to);
    int protocol = socket_option(fd, SO_PROTOCOL);
    if (protocol == IPPROTO_UDP)
        return connect_datagram(c, fd, asked, to->any.sa_family);
    if ((protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP) && asked.port)
        return connect_stream(c, fd, asked, to->any.sa_family);
    return address_connect(c, fd, to);
}

/* A socket may since have been connected elsewhere, or not at all. */
static bool is_still_turned(int fd) {
    struct socket_address real = { .bytes = { 0 }, .length = sizeof real.v6 };
    bool stream = socket_option(fd, SO_TYPE) == SOCK_STREAM;
    if (getpeername(fd, &real.any, &real.length) < 0)
        return !stream; /* Which is what port 0 gives. */
    return ntohs(real.v4.sin_port) == (stream ? CAPTURE_PORT : NAMES_PORT);
}

static bool give_peer(struct call *c, int fd) {
    struct place asked;
    if (!is_still_turned(fd) || !recall(c->m->peers, fd, &asked))
        return false;
    const struct socket_address peer = address_of_place(asked, socket_option(fd, SO_DOMAIN));
    return address_give(c, &peer, c->values[1], c->values[2]) == 0;
}

/* Nothing is decided here, so the kernel may answer whatever we do not. */
long on_peer_name(struct call *c) {
    if (c->m->loopback)
        return loopback_peer_name(c);
    SCOPED(drop_fd)
    int fd = c->m->process->direct_network ? -1 : call_borrow_fd(c, (int)c->values[0]);
    if (fd == CALL_AGAIN)
        return fd;
    bool given = fd >= 0 && give_peer(c, fd);
    drop_fd(&fd);
    if (!given)
        call_continue(c);
    return 0;
}
