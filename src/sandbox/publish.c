#include "sandbox/publish.h"

#include "base/clock.h"
#include "sandbox/network.h"
#include "sandbox/site.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/un.h>

enum side { OUTER, INNER, SIDES };

struct link {
    struct end {
        int fd;
        bool ended;        /* It will send no more. */
        size_t sent, held; /* Of `bytes`, which were read from it. */
        char bytes[32768];
    } ends[SIDES];
    uint16_t port;
    int trying; /* The family of the inner socket while that connects, then 0. */
};

static struct sockaddr_in loopback_at(uint16_t port) {
    return (struct sockaddr_in){ AF_INET, htons(port), .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

int publish_listen(uint16_t port, struct err *e) {
    struct sockaddr_in at = loopback_at(port);
    SCOPED(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&at, sizeof at) == 0 && listen(fd, SOMAXCONN) == 0)
        return take_fd(&fd);
    err_format(e, "publish port %u: %m; %schoose another port in [gateway] publish", port,
               errno == EADDRINUSE ? "stop what listens on it, or " : "");
    return -1;
}

void publish_add(struct published *p, int listener, uint16_t port) {
    if (p->port_count == PUBLISH_MAX)
        die("more than %d ports are published", PUBLISH_MAX);
    p->ports[p->port_count].listener = listener;
    p->ports[p->port_count++].number = port;
}

static bool dial_inside(struct link *l, int family) {
    struct sockaddr_in v4 = loopback_at(l->port);
    struct sockaddr_in6 v6 = { AF_INET6, htons(l->port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    drop_fd(&l->ends[INNER].fd);
    int fd = l->ends[INNER].fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    l->trying = family;
    return fd >= 0 && ((family == AF_INET ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                                          : connect(fd, (struct sockaddr *)&v6, sizeof v6)) == 0 ||
                       errno == EINPROGRESS);
}

/* A Unix socket is connected at once, or not at all. */
static bool dial_site(struct link *l, const char *site) {
    int fd = l->ends[INNER].fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(l->ends[OUTER].fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    for (int version = 4; fd >= 0 && version <= 6; version += 2) {
        struct sockaddr_un at = { .sun_family = AF_UNIX };
        snprintf(at.sun_path, sizeof at.sun_path, "%s/" SITE_NET "/" PUBLISHED_FILE, site, l->port,
                 version);
        if (connect(fd, (struct sockaddr *)&at, sizeof at) == 0)
            return true;
    }
    return false;
}

/* A server that binds "localhost" may have got either family. */
static bool settle_dial(struct link *l) {
    int error = 0;
    if (getsockopt(l->ends[INNER].fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error }) ||
        error)
        return l->trying == AF_INET && dial_inside(l, AF_INET6);
    l->trying = 0;
    for (enum side s = OUTER; s < SIDES; s++)
        setsockopt(l->ends[s].fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return true;
}

/* One read and one write at most, so that no connection holds init up. False if it broke. */
static bool copy(struct end *from, const struct end *to) {
    if (!from->ended && from->held == 0) {
        ssize_t got = recv(from->fd, from->bytes, sizeof from->bytes, 0);
        if (got < 0)
            return errno == EAGAIN;
        from->held = (size_t)got;
        from->ended = got == 0;
        if (from->ended)
            shutdown(to->fd, SHUT_WR);
    }
    if (from->held == 0)
        return true;
    ssize_t put = send(to->fd, from->bytes + from->sent, from->held - from->sent, MSG_NOSIGNAL);
    if (put < 0)
        return errno == EAGAIN;
    from->sent += (size_t)put;
    if (from->sent == from->held)
        from->sent = from->held = 0;
    return true;
}

static void remove_link(struct published *p, size_t index, bool reset) {
    struct link *l = p->links[index];
    struct linger at_once = { 1, 0 };
    for (enum side s = OUTER; s < SIDES; s++) {
        if (reset && l->ends[s].fd >= 0)
            setsockopt(l->ends[s].fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        drop_fd(&l->ends[s].fd);
    }
    free(l);
    p->links[index] = p->links[--p->link_count];
}

/* Init must keep some descriptors for its other work. */
static bool has_room(const struct published *p) {
    enum { KEPT = 16 };
    return p->link_count < PUBLISH_LINKS_MAX &&
           KEPT + p->port_count + SIDES * (p->link_count + 1) <= (size_t)getdtablesize();
}

static void accept_link(struct published *p, int listener, uint16_t port) {
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct link *l = p->links[p->link_count++] = xcalloc(1, sizeof *l);
    l->ends[OUTER].fd = fd;
    l->ends[INNER].fd = -1;
    l->port = port;
    if (!(p->site ? dial_site(l, p->site) : dial_inside(l, AF_INET)))
        remove_link(p, p->link_count - 1, true);
}

static struct pollfd watch_end(const struct link *l, enum side s) {
    const struct end *e = &l->ends[s];
    int events = (e->ended || e->held ? 0 : POLLIN) | (l->ends[!s].held ? POLLOUT : 0);
    if (l->trying)
        events = s == INNER ? POLLOUT : 0;
    return (struct pollfd){ events ? e->fd : -1, (short)events, 0 };
}

size_t publish_watch(const struct published *p, struct pollfd *fds) {
    size_t count = 0;
    short accepting = has_room(p) ? POLLIN : 0;
    for (size_t i = 0; i < p->port_count; i++)
        fds[count++] = (struct pollfd){ p->ports[i].listener, accepting, 0 };
    for (size_t i = 0; i < p->link_count; i++)
        for (enum side s = OUTER; s < SIDES; s++)
            fds[count++] = watch_end(p->links[i], s);
    return count;
}

void publish_serve(struct published *p, const struct pollfd *fds) {
    /* From the last, which is the one that takes a removed link's place. */
    for (size_t i = p->link_count; i-- > 0;) {
        const struct pollfd *pair = fds + p->port_count + SIDES * i;
        struct end *ends = p->links[i]->ends;
        if (!pair[OUTER].revents && !pair[INNER].revents)
            continue;
        bool sound = p->links[i]->trying
                         ? settle_dial(p->links[i])
                         : copy(&ends[INNER], &ends[OUTER]) && copy(&ends[OUTER], &ends[INNER]);
        if (!sound || (ends[OUTER].ended && ends[INNER].ended))
            remove_link(p, i, !sound);
    }
    for (size_t i = 0; i < p->port_count && has_room(p); i++)
        if (fds[i].revents)
            accept_link(p, p->ports[i].listener, p->ports[i].number);
}

void publish_flush(struct published *p, int milliseconds) {
    int64_t deadline = monotonic_ms() + milliseconds;
    while (p->port_count)
        drop_fd(&p->ports[--p->port_count].listener);
    for (;;) {
        for (size_t i = p->link_count; i-- > 0;)
            if (p->links[i]->ends[INNER].ended)
                remove_link(p, i, false);
        struct pollfd fds[PUBLISH_POLLS_MAX];
        int64_t left = deadline - monotonic_ms();
        if (p->link_count == 0 || left <= 0 || poll(fds, publish_watch(p, fds), (int)left) <= 0)
            break;
        publish_serve(p, fds);
    }
    while (p->link_count) /* So that nobody takes a part for the whole. */
        remove_link(p, 0, true);
}
