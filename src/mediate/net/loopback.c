#include "mediate/net/loopback.h"

#include "base/io.h"
#include "base/lock.h"
#include "mediate/handlers.h"
#include "mediate/handover.h"
#include "mediate/net/datagrams.h"
#include "mediate/net/ports.h"
#include "mediate/net/streams.h"
#include "sandbox/network.h"
#include "sandbox/site.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>

bool loopback_new(struct loopback **out, const struct mediator *m, struct err *e) {
    *out = NULL;
    if (sandbox_has_namespaces(m->sandbox) || m->process->direct_network)
        return true;
    SCOPED(drop_str) char *dir = xformat("%s/" SITE_NET, m->sandbox->layout.site);
    struct loopback *l = *out = xcalloc(1, sizeof *l);
    pthread_mutex_init(&l->mutex, NULL);
    pthread_cond_init(&l->tenancy_ended, NULL);
    l->census = epoll_create1(EPOLL_CLOEXEC);
    l->probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    l->dir = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool sound = l->census >= 0 && l->probe >= 0 && l->dir >= 0;
    for (int way = 0; way < WAYS_OUT; way++) {
        SCOPED(drop_str) char *name = xformat(WAY_FILE, way);
        l->ways[way] = sound ? ports_take_file(l, name) : -1;
        sound = l->ways[way] >= 0;
    }
    return sound || err_set(e, "set up the sandbox's loopback in %s: %m", dir);
}

void loopback_free(struct loopback *l) {
    if (!l)
        return;
    for (size_t i = 0; i < l->count; i++)
        standin_free(l->all[i]);
    for (int way = 0; way < WAYS_OUT; way++)
        drop_fd(&l->ways[way]);
    drop_fd(&l->census);
    drop_fd(&l->probe);
    drop_fd(&l->dir);
    free(l->all);
    free(l);
}

/* A kind, or the error of a machine that has no other protocols and grants no raw sockets. */
static int kind_for(int family, int type, int protocol) {
    if (family == AF_NETLINK)
        return type == SOCK_RAW || type == SOCK_DGRAM ? STANDIN_NETLINK : -ESOCKTNOSUPPORT;
    if (type == SOCK_STREAM)
        return !protocol || protocol == IPPROTO_TCP ? STANDIN_TCP : -EPROTONOSUPPORT;
    if (type == SOCK_DGRAM)
        return !protocol || protocol == IPPROTO_UDP ? STANDIN_UDP : -EPROTONOSUPPORT;
    return type == SOCK_RAW ? -EPERM : -ESOCKTNOSUPPORT;
}

static int enter(struct loopback *l, int fd, const struct standin *s) {
    LOCKED(&l->mutex);
    return standin_add(l, fd, s);
}

long on_socket(struct call *c) {
    const int family = (int)c->values[0], options = c->flags & (SOCK_CLOEXEC | SOCK_NONBLOCK);
    const int kind = kind_for(family, c->flags & ~options, (int)c->values[1]);
    if (kind < 0)
        return kind;
    struct standin s = { .kind = (enum standin_kind)kind, .family = family, .file = -1 };
    if (family == AF_INET)
        s.local = place_v4(INADDR_ANY, 0);
    const int type = kind == STANDIN_TCP ? SOCK_STREAM : SOCK_SEQPACKET;
    SCOPED(drop_fd) int fd = socket(AF_UNIX, type | options | SOCK_CLOEXEC, 0);
    long failed = fd < 0 ? -errno : enter(c->m->loopback, fd, &s);
    if (!failed && kind == STANDIN_NETLINK && !(failed = datagram_link(c, fd, &s)) &&
        send(fd, INTERFACES_MARK, sizeof INTERFACES_MARK, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        failed = -ENOBUFS;
    if (!failed)
        handover(c, take_fd(&fd), options & SOCK_CLOEXEC);
    return failed;
}

bool loopback_claims(struct call *c, int fd, const struct socket_address *a) {
    struct standin s;
    return c->m->loopback && (a->any.sa_family != AF_UNIX || !a->local.sun_path[0] ||
                              (standin_of_borrowed(c, fd, &s) && s.kind != STANDIN_ABSTRACT));
}

static bool is_abstract_name(const struct socket_address *a) {
    return address_is_abstract(a) && a->length <= sizeof a->local;
}

/* Given no name, Linux picks one of five hexadecimal digits. */
static long bind_abstract(struct loopback *l, int fd, const struct socket_address *a) {
    struct socket_address name = *a;
    if (a->any.sa_family == AF_UNIX && a->length == sizeof a->any.sa_family) {
        uint32_t number;
        random_bytes(&number, sizeof number);
        name.length += 1 + (socklen_t)sprintf(name.local.sun_path + 1, "%05x", number & 0xfffff);
    }
    return is_abstract_name(&name) ? ports_bind_abstract(l, fd, &name) : -EINVAL;
}

long loopback_bind(struct call *c, int fd, const struct socket_address *a) {
    struct standin s;
    struct place at;
    if (!standin_of_borrowed(c, fd, &s) || s.kind == STANDIN_ABSTRACT)
        return bind_abstract(c->m->loopback, fd, a);
    if (s.kind == STANDIN_NETLINK)
        return a->any.sa_family == AF_NETLINK ? 0 : -EINVAL;
    if (s.kind == STANDIN_UDP)
        return datagram_bind(c, fd, &s, a);
    int failed = standin_place(&s, a, &at);
    return failed ? failed : ports_bind(c, fd, at);
}

static long connect_abstract(struct call *c, int fd, const struct socket_address *a) {
    SCOPED(drop_fd)
    int file = is_abstract_name(a) ? ports_find_abstract(c->m->loopback, a) : -EINVAL;
    const struct socket_address to = address_of_file(file);
    return file < 0 ? file : address_connect(c, fd, &to);
}

long loopback_connect(struct call *c, int fd, const struct socket_address *a) {
    struct standin s;
    if (!standin_of_borrowed(c, fd, &s) || s.kind == STANDIN_ABSTRACT)
        return connect_abstract(c, fd, a);
    if (s.kind == STANDIN_NETLINK)
        return a->any.sa_family == AF_NETLINK ? 0 : -EINVAL;
    return s.kind == STANDIN_UDP ? datagram_connect(c, fd, &s, a) : stream_connect(c, fd, &s, a);
}
