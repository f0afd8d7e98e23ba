#include "mediate/net/ports.h"

#include "base/io.h"
#include "base/lock.h"
#include "sandbox/network.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum { EPHEMERAL_FIRST = 32768, EPHEMERAL_LAST = 60999 }; /* As Linux has them. */

static const struct {
    uint16_t port;
    enum way_out way;
} gateway_ports[] = {
    { NAMES_PORT, WAY_NAMES_TCP },
    { PROXY_PORT, WAY_PROXY },
    { RECEIVER_PORT, WAY_RECEIVER },
};

static bool is_reserved(uint16_t port) {
    for (size_t i = 0; i < COUNT(gateway_ports); i++)
        if (gateway_ports[i].port == port)
            return true;
    return port == CAPTURE_PORT;
}

static bool covers(const struct standin *s, struct place p) {
    if (s->local.port != p.port)
        return false;
    if (!place_is_any(s->local))
        return IN6_ARE_ADDR_EQUAL(&s->local.host, &p.host);
    return place_is_v4(s->local) ? place_is_v4(p) : !place_is_v4(p) || !standin_is_v6_only(s);
}

static bool clashes(const struct standin *s, const struct standin *other) {
    return other->inode != s->inode && other->bound && other->kind == s->kind &&
           (covers(s, other->local) || covers(other, s->local)) &&
           !(s->reuses_port && other->reuses_port) &&
           !(s->reuses_address && other->reuses_address && other->state != STANDIN_LISTENING);
}

static bool has_rival(const struct loopback *l, const struct standin *s) {
    for (size_t i = 0; i < l->count; i++)
        if (clashes(s, l->all[i]))
            return true;
    return false;
}

/* The rival may have been closed. May sweep. */
static bool is_taken(struct loopback *l, const struct standin *s) {
    if (!has_rival(l, s))
        return false;
    standin_sweep(l);
    return has_rival(l, s);
}

static bool is_held(const struct loopback *l, uint16_t port) {
    for (size_t i = 0; i < l->count; i++)
        if (l->all[i]->bound && l->all[i]->local.port == port)
            return true;
    return false;
}

/* In turn, so that one that was let go is not given out again soon. 0 if none is free. */
static uint16_t pick_port(struct loopback *l) {
    for (unsigned i = EPHEMERAL_FIRST; i <= EPHEMERAL_LAST; i++) {
        bool wraps = l->last_port < EPHEMERAL_FIRST || l->last_port >= EPHEMERAL_LAST;
        l->last_port = wraps ? EPHEMERAL_FIRST : l->last_port + 1;
        if (!is_held(l, l->last_port))
            return l->last_port;
    }
    return 0;
}

void ports_settle(struct loopback *l, struct standin *s, struct place to) {
    uint16_t port = s->local.port ? s->local.port : pick_port(l);
    if (place_is_any(s->local))
        s->local = place_is_v4(to) && s->kind == STANDIN_UDP && place_is_outside(to)
                       ? place_v4(OWN_ADDRESS, 0)
                       : place_loopback(place_is_v4(to), 0);
    s->local.port = port;
}

/* Gives the socket that address, unless another has it. Inode numbers come round, so *s may be of a
 * socket long closed, and go in the sweep: it is found anew. */
static int claim(struct loopback *l, struct standin **s, int fd, struct place at) {
    struct standin wish = **s;
    wish.local = at;
    wish.reuses_address = socket_option(fd, SO_REUSEADDR) > 0;
    wish.bound = true;
    if (at.port ? is_reserved(at.port) || is_taken(l, &wish) : !(wish.local.port = pick_port(l)))
        return -EADDRINUSE;
    if (!(*s = standin_find(l, wish.inode)))
        return -EINVAL;
    **s = wish;
    return 0;
}

void tenancy_begin(struct tenancy *t, const struct call *c) {
    LOCKED(&c->m->loopback->mutex);
    t->call = c;
    LIST_INSERT_HEAD(&c->m->loopback->tenancies, t, place);
}

void tenancy_end(struct tenancy *t) {
    struct loopback *l = t->call->m->loopback;
    LOCKED(&l->mutex);
    LIST_REMOVE(t, place);
    pthread_cond_broadcast(&l->tenancy_ended);
}

static bool has_dead_tenant(const struct loopback *l) {
    const struct tenancy *t = LIST_FIRST(&l->tenancies);
    while (t && call_is_waiting(t->call))
        t = LIST_NEXT(t, place);
    return t != NULL;
}

static void outlast_dead_tenants(struct loopback *l) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec++;
    while (has_dead_tenant(l) &&
           pthread_cond_clockwait(&l->tenancy_ended, &l->mutex, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
}

int ports_bind(struct call *c, int fd, struct place at) {
    struct loopback *l = c->m->loopback;
    LOCKED(&l->mutex);
    outlast_dead_tenants(l);
    struct standin *s = standin_find(l, inode_of(fd));
    if (place_is_outside(at))
        return -EADDRNOTAVAIL;
    if (!s || s->local.port || (place_is_v4(at) && standin_is_v6_only(s)))
        return -EINVAL;
    return claim(l, &s, fd, at);
}

int ports_take_file(const struct loopback *l, const char *name) {
    int file = (int)result_of(openat(l->dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    unlinkat(l->dir, name, 0);
    return file;
}

/* If `lasting` is not null, the file also keeps that name. */
static int make_file(const struct loopback *l, int fd, const char *lasting) {
    uint64_t number;
    char name[sizeof "0123456789abcdef"];
    random_bytes(&number, sizeof number);
    snprintf(name, sizeof name, "%016" PRIx64, number);
    struct sockaddr_un at = { .sun_family = AF_UNIX };
    snprintf(at.sun_path, sizeof at.sun_path, "%s/%s", fd_path(l->dir).text, name);
    if (bind(fd, (struct sockaddr *)&at, sizeof at) < 0)
        return -errno;
    if (lasting) {
        unlinkat(l->dir, lasting, 0);
        if (linkat(l->dir, name, l->dir, lasting, 0) < 0)
            say("publish a port: %m");
    }
    return ports_take_file(l, name);
}

/* The name by which init finds it, or null. */
static const char *published_name(struct call *c, const struct standin *s) {
    const struct routing_config *r = &c->m->config->gateway.routing;
    for (size_t i = 0; i < r->publish_count && !c->m->process->tool; i++)
        for (int v4 = 1; v4 >= 0; v4--)
            if (covers(s, place_loopback(v4, r->publish[i])))
                return arena_format(&c->arena, PUBLISHED_FILE, r->publish[i], v4 ? 4 : 6);
    return NULL;
}

int ports_listen(struct call *c, int fd) {
    struct loopback *l = c->m->loopback;
    LOCKED(&l->mutex);
    struct standin *s = standin_find(l, inode_of(fd));
    if (!s || s->state != STANDIN_IDLE)
        return s && s->state == STANDIN_LISTENING ? 0 : -EINVAL;
    int failed = claim(l, &s, fd, s->local);
    int file = failed ? failed : make_file(l, fd, published_name(c, s));
    if (file < 0)
        return file;
    s->file = file;
    /* Whatever was asked for: TCP tries again when a backlog is full, and a Unix socket fails. */
    if (listen(fd, SOMAXCONN) < 0)
        return -errno;
    s->state = STANDIN_LISTENING;
    return 0;
}

/* Disturbs no listener. */
static bool is_open(const struct loopback *l, struct standin *s) {
    const struct socket_address file = address_of_file(s->file);
    if (s->file >= 0 && connect(l->probe, &file.any, file.length) < 0 && errno == ECONNREFUSED)
        drop_fd(&s->file);
    return s->file >= 0;
}

static int duplicate(int file) {
    return (int)result_of(fcntl(file, F_DUPFD_CLOEXEC, 0));
}

int ports_find(struct loopback *l, struct place to) {
    const struct place gateway = place_loopback(true, to.port);
    for (size_t i = 0; i < COUNT(gateway_ports); i++)
        if (gateway_ports[i].port == to.port && IN6_ARE_ADDR_EQUAL(&to.host, &gateway.host))
            return duplicate(l->ways[gateway_ports[i].way]);
    LOCKED(&l->mutex);
    const struct standin *found = NULL;
    size_t sharers = 0;
    for (size_t i = 0; i < l->count; i++) {
        struct standin *s = l->all[i];
        if (s->state != STANDIN_LISTENING || !covers(s, to) || !is_open(l, s))
            continue;
        uint32_t lot = 0; /* Those that share a port have the same chance. */
        if (sharers++)
            random_bytes(&lot, sizeof lot);
        if (lot % sharers == 0)
            found = s;
    }
    return found ? duplicate(found->file) : -ECONNREFUSED;
}

static const struct standin *find_named(const struct loopback *l, const struct socket_address *a) {
    for (size_t i = 0; i < l->count; i++) {
        struct standin *s = l->all[i];
        if (s->name && s->name->length == a->length &&
            memcmp(s->name->bytes, a->bytes, a->length) == 0 && is_open(l, s))
            return s;
    }
    return NULL;
}

int ports_find_abstract(struct loopback *l, const struct socket_address *name) {
    LOCKED(&l->mutex);
    const struct standin *s = find_named(l, name);
    return s ? duplicate(s->file) : -ECONNREFUSED;
}

int ports_bind_abstract(struct loopback *l, int fd, const struct socket_address *name) {
    LOCKED(&l->mutex);
    if (find_named(l, name))
        return -EADDRINUSE;
    SCOPED(drop_fd) int file = make_file(l, fd, NULL);
    const struct standin s = { .kind = STANDIN_ABSTRACT, .family = AF_UNIX, .file = file };
    int failed = file < 0 ? file : standin_add(l, fd, &s);
    if (failed)
        return failed;
    take_fd(&file);
    struct socket_address *kept = standin_find(l, inode_of(fd))->name = xcalloc(1, sizeof *kept);
    *kept = *name;
    return 0;
}
