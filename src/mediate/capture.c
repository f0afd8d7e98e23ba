#include "mediate/capture.h"

#include "base/lock.h"
#include "mediate/handlers.h"
#include "mediate/pool.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

enum { PORTS = UINT16_MAX + 1, ACCEPT_PATIENCE_MS = 30000 };

union inet_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct peer {
    uint64_t cookie; /* Names one socket for ever, and is never 0. */
    union inet_address asked;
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

static socklen_t size_of(const union inet_address *a) {
    return a->any.sa_family == AF_INET ? sizeof a->v4 : sizeof a->v6;
}

static struct in6_addr mapped(in_addr_t v4) {
    return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), v4 } };
}

static struct in6_addr host_of(const union inet_address *a) {
    return a->any.sa_family == AF_INET ? mapped(a->v4.sin_addr.s_addr) : a->v6.sin6_addr;
}

static int option(int fd, int name) {
    int value = -1;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof value }) < 0 ? -1 : value;
}

/* Where the socket's entry belongs, or null if it has no port. Needs the lock. */
static struct peer *slot_of(struct peers *p, int fd, uint64_t *cookie) {
    union inet_address local = { 0 };
    if (getsockname(fd, &local.any, &(socklen_t){ sizeof local }) < 0 ||
        (local.any.sa_family != AF_INET && local.any.sa_family != AF_INET6) ||
        getsockopt(fd, SOL_SOCKET, SO_COOKIE, cookie, &(socklen_t){ sizeof *cookie }) < 0)
        return NULL;
    struct in6_addr host = host_of(&local);
    struct peer **table =
        &p->by_port[option(fd, SO_TYPE) == SOCK_STREAM][!IN6_IS_ADDR_V4MAPPED(&host)];
    if (!*table)
        *table = xcalloc(PORTS, sizeof **table);
    return &(*table)[ntohs(local.v4.sin_port)];
}

static void remember(struct peers *p, int fd, const union inet_address *asked) {
    LOCKED(&p->mutex);
    uint64_t cookie;
    struct peer *slot = slot_of(p, fd, &cookie);
    if (slot)
        *slot = (struct peer){ cookie, *asked };
}

static bool recall(struct peers *p, int fd, union inet_address *asked) {
    LOCKED(&p->mutex);
    uint64_t cookie;
    const struct peer *slot = slot_of(p, fd, &cookie);
    if (!slot || slot->cookie != cookie)
        return false;
    *asked = slot->asked;
    return true;
}

static bool is_outside(const union inet_address *a) {
    struct in6_addr host = host_of(a);
    uint32_t v4 = ntohl(host.s6_addr32[3]);
    if (IN6_IS_ADDR_V4MAPPED(&host))
        return v4 >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET && v4 != INADDR_ANY && v4 != OWN_ADDRESS;
    return !IN6_IS_ADDR_LOOPBACK(&host) && !IN6_IS_ADDR_UNSPECIFIED(&host) &&
           memcmp(&host, OWN_ADDRESS6, sizeof host) != 0;
}

/* An address inside, of the same form, so that the kernel objects to it only as it would have. */
static union inet_address turned(const union inet_address *asked, uint32_t v4, uint16_t port) {
    struct in6_addr host = host_of(asked);
    if (asked->any.sa_family == AF_INET)
        return (union inet_address){ .v4 = { AF_INET, htons(port), .sin_addr = { htonl(v4) } } };
    host = IN6_IS_ADDR_V4MAPPED(&host) ? mapped(htonl(v4)) : in6addr_loopback;
    return (union inet_address){ .v6 = { AF_INET6, htons(port), .sin6_addr = host } };
}

static long connect_to(struct call *c, int fd, const struct sockaddr *to, socklen_t length) {
    if (fcntl(fd, F_GETFL) & O_NONBLOCK)
        return result_of(connect(fd, to, length));
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    long result = result_of(connect(fd, to, length));
    worker_wait_end(c->worker);
    return result;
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

static long send_preamble(int fd, const union inet_address *asked) {
    struct preamble preamble = { PREAMBLE_MARK, .port = asked->v4.sin_port };
    struct in6_addr host = host_of(asked);
    memcpy(preamble.address, &host, sizeof host);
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

static long connect_stream(struct call *c, int fd, const union inet_address *asked) {
    /* All connections share this peer, and so one range of ports. Only towards 127.0.0.0/8 does
     * Linux reuse a port in TIME_WAIT, without which a few hundred a second would use them up. */
    union inet_address gateway = turned(asked, INADDR_LOOPBACK, CAPTURE_PORT);
    /* A program may call connect again, to learn how the first call went. */
    bool first = is_unconnected(fd);
    long result = connect_to(c, fd, &gateway.any, size_of(&gateway));
    if (!first || (result < 0 && result != -EINPROGRESS && result != -EINTR))
        return result;
    long failed = result == -EINTR ? result : await_handshake(c, fd);
    if (failed || (failed = send_preamble(fd, asked))) {
        /* Or the kernel would go on, and make a connection that has no preamble. */
        (void)connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
        return failed;
    }
    remember(c->m->peers, fd, asked);
    return result;
}

/* Any name server is the box's own. */
static long connect_datagram(struct call *c, int fd, const union inet_address *asked) {
    bool names = ntohs(asked->v4.sin_port) == NAMES_PORT;
    union inet_address to = turned(asked, OWN_ADDRESS, 0);
    if (connect(fd, &to.any, size_of(&to)) < 0) /* Settles the socket's own address. */
        return -errno;
    to = turned(asked, INADDR_LOOPBACK, NAMES_PORT);
    if (names && connect(fd, &to.any, size_of(&to)) < 0)
        return -errno;
    remember(c->m->peers, fd, asked);
    return 0;
}

long capture_connect(struct call *c, int fd, const struct sockaddr *to, socklen_t length) {
    union inet_address asked = { 0 };
    memcpy(&asked, to, length < sizeof asked ? length : sizeof asked);
    bool inet = asked.any.sa_family == AF_INET || asked.any.sa_family == AF_INET6;
    if (!inet || length < size_of(&asked) || c->m->process->direct_network || !is_outside(&asked))
        return connect_to(c, fd, to, length);
    int protocol = option(fd, SO_PROTOCOL);
    if (protocol == IPPROTO_UDP)
        return connect_datagram(c, fd, &asked);
    if ((protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP) && asked.v4.sin_port)
        return connect_stream(c, fd, &asked);
    return connect_to(c, fd, to, length);
}

/* A socket may since have been connected elsewhere, or not at all. */
static bool is_still_turned(int fd) {
    union inet_address real = { 0 };
    bool stream = option(fd, SO_TYPE) == SOCK_STREAM;
    if (getpeername(fd, &real.any, &(socklen_t){ sizeof real }) < 0)
        return !stream; /* Which is what port 0 gives. */
    return ntohs(real.v4.sin_port) == (stream ? CAPTURE_PORT : NAMES_PORT);
}

/* The file stays tied to the caller's memory, whoever has its id by the time of the write. */
static bool give_address(struct call *c, const union inet_address *a) {
    socklen_t room, size = size_of(a);
    const char *path = arena_format(&c->arena, "%d/mem", c->tid);
    SCOPED(drop_fd) int memory = openat(c->m->proc, path, O_WRONLY | O_CLOEXEC);
    if (memory < 0 || call_read(c, c->values[2], &room, sizeof room) || (int)room < 0 ||
        !call_is_waiting(c))
        return false;
    size_t given = room < size ? room : size;
    return pwrite(memory, a, given, (off_t)c->values[1]) == (ssize_t)given &&
           pwrite(memory, &size, sizeof size, (off_t)c->values[2]) == sizeof size;
}

/* Nothing is decided here, so the kernel may answer whatever we do not. */
long on_peer_name(struct call *c) {
    union inet_address asked;
    SCOPED(drop_fd) int fd = call_borrow_fd(c, (int)c->values[0]);
    if (fd == CALL_AGAIN)
        return fd;
    bool given = fd >= 0 && is_still_turned(fd) && recall(c->m->peers, fd, &asked) &&
                 give_address(c, &asked);
    drop_fd(&fd);
    if (!given)
        call_continue(c);
    return 0;
}
