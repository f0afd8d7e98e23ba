/* A stand-in's addresses and options. Nothing is decided here, so the kernel may answer whatever we
 * do not. */
#include "base/lock.h"
#include "mediate/handlers.h"
#include "mediate/net/loopback.h"
#include "mediate/net/standin.h"

#include <linux/netlink.h>
#include <netinet/tcp.h>

/* Linux's, on loopback. The rest are 0. */
static const struct standin_option defaults[] = {
    { IPPROTO_IP, IP_TTL, 64 },         { IPPROTO_IPV6, IPV6_UNICAST_HOPS, 64 },
    { IPPROTO_TCP, TCP_MAXSEG, 32768 }, { IPPROTO_TCP, TCP_KEEPIDLE, 7200 },
    { IPPROTO_TCP, TCP_KEEPINTVL, 75 }, { IPPROTO_TCP, TCP_KEEPCNT, 9 },
};

static long pass(struct call *c) {
    call_continue(c);
    return 0;
}

static bool find_abstract_name(struct loopback *l, ino_t inode, struct socket_address *out) {
    LOCKED(&l->mutex);
    const struct standin *s = standin_find(l, inode);
    if (s && s->name)
        *out = *s->name;
    return s && s->name;
}

long on_own_name(struct call *c) {
    struct standin s;
    if (!standin_of_caller(c, (int)c->values[0], &s))
        return pass(c);
    struct socket_address a = s.kind == STANDIN_NETLINK ? address_of_netlink(INTERFACES_ASKER)
                                                        : address_of_place(s.local, s.family);
    if (s.kind == STANDIN_ABSTRACT && !find_abstract_name(c->m->loopback, s.inode, &a))
        return pass(c);
    return address_give(c, &a, c->values[1], c->values[2]);
}

long loopback_peer_name(struct call *c) {
    struct standin s;
    if (!standin_of_caller(c, (int)c->values[0], &s) || s.kind == STANDIN_ABSTRACT)
        return pass(c);
    if (s.kind != STANDIN_NETLINK && s.state != STANDIN_CONNECTING && s.state != STANDIN_CONNECTED)
        return -ENOTCONN;
    const struct socket_address a =
        s.kind == STANDIN_NETLINK ? address_of_netlink(0) : address_of_place(s.peer, s.family);
    return address_give(c, &a, c->values[1], c->values[2]);
}

static bool has_level(const struct standin *s, int level) {
    if (s->kind == STANDIN_NETLINK)
        return level == SOL_NETLINK;
    return level == IPPROTO_IP || (level == IPPROTO_IPV6 && s->family == AF_INET6) ||
           level == (s->kind == STANDIN_TCP ? IPPROTO_TCP : IPPROTO_UDP);
}

/* Each is kept to be read back. Only IPV6_V6ONLY and SO_REUSEPORT have any effect. */
static void keep(struct loopback *l, ino_t inode, struct standin_option option) {
    LOCKED(&l->mutex);
    struct standin *s = standin_find(l, inode);
    if (!s)
        return;
    const struct standin_option *old = standin_option(s, option.level, option.name);
    if (option.level == SOL_SOCKET)
        s->reuses_port = option.value;
    else if (old)
        s->options[old - s->options] = option;
    else if (s->option_count < COUNT(s->options))
        s->options[s->option_count++] = option;
}

long on_set_option(struct call *c) {
    struct standin s;
    struct standin_option option = { (int)c->values[1], (int)c->values[2], 0 };
    const socklen_t size = (socklen_t)c->values[4];
    if (!standin_of_caller(c, (int)c->values[0], &s) || s.kind == STANDIN_ABSTRACT ||
        (option.level == SOL_SOCKET && option.name != SO_REUSEPORT))
        return pass(c);
    if (option.level != SOL_SOCKET && !has_level(&s, option.level))
        return -ENOPROTOOPT;
    if (option.level == IPPROTO_IPV6 && option.name == IPV6_V6ONLY && s.local.port)
        return -EINVAL;
    if (size != sizeof option.value)
        return 0;
    int failed = call_read(c, c->values[3], &option.value, size);
    if (!failed)
        keep(c->m->loopback, s.inode, option);
    return failed;
}

/* False if the Unix socket's own answer serves. */
static bool socket_level_value(const struct standin *s, int name, int *value) {
    static const int protocols[] = {
        [STANDIN_TCP] = IPPROTO_TCP, [STANDIN_UDP] = IPPROTO_UDP, [STANDIN_NETLINK] = NETLINK_ROUTE
    };
    if (name == SO_DOMAIN)
        *value = s->family;
    else if (name == SO_PROTOCOL)
        *value = protocols[s->kind];
    else if (name == SO_TYPE && s->kind != STANDIN_TCP)
        *value = s->kind == STANDIN_UDP ? SOCK_DGRAM : SOCK_RAW;
    else if (name == SO_REUSEPORT)
        *value = s->reuses_port;
    else
        return false;
    return true;
}

static int protocol_value(const struct standin *s, int level, int name) {
    const struct standin_option *found = standin_option(s, level, name);
    for (size_t i = 0; !found && i < COUNT(defaults); i++)
        if (defaults[i].level == level && defaults[i].name == name)
            found = &defaults[i];
    return found ? found->value : 0;
}

static long give_value(struct call *c, const void *value, socklen_t size) {
    socklen_t room;
    int failed = call_read(c, c->values[4], &room, sizeof room);
    if (failed || (int)room < 0)
        return failed ? failed : -EINVAL;
    if ((failed = call_give(c, c->values[3], value, room < size ? room : size)) || room <= size)
        return failed;
    return call_give(c, c->values[4], &size, sizeof size);
}

long on_get_option(struct call *c) {
    static const uint8_t tcp_states[] = { [STANDIN_IDLE] = TCP_CLOSE,
                                          [STANDIN_CONNECTING] = TCP_ESTABLISHED,
                                          [STANDIN_CONNECTED] = TCP_ESTABLISHED,
                                          [STANDIN_LISTENING] = TCP_LISTEN };
    struct standin s;
    int level = (int)c->values[1], name = (int)c->values[2], value;
    if (!standin_of_caller(c, (int)c->values[0], &s) || s.kind == STANDIN_ABSTRACT)
        return pass(c);
    if (level == SOL_SOCKET)
        return socket_level_value(&s, name, &value) ? give_value(c, &value, sizeof value) : pass(c);
    if (!has_level(&s, level))
        return -EOPNOTSUPP;
    if (level == IPPROTO_TCP && name == TCP_INFO)
        return give_value(c, &(struct tcp_info){ .tcpi_state = tcp_states[s.state] },
                          sizeof(struct tcp_info));
    value = protocol_value(&s, level, name);
    return give_value(c, &value, level == IPPROTO_IP && name == IP_OPTIONS ? 0 : sizeof value);
}
