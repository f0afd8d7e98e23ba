#include "mediate/net/address.h"

#include "mediate/handlers.h"
#include "mediate/pool.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <linux/netlink.h>

int address_read(struct call *c, uint64_t at, uint64_t length, struct socket_address *a) {
    *a = (struct socket_address){ .bytes = { 0 }, .length = (socklen_t)length };
    return a->length < sizeof a->bytes ? call_read(c, at, a->bytes, a->length) : -EINVAL;
}

/* The file stays tied to the caller's memory, whoever has its id by the time of the write. */
int call_give(struct call *c, uint64_t at, const void *bytes, size_t n) {
    SCOPED(drop_fd)
    int memory = openat(c->m->proc, task_entry(c->tid, "mem").text, O_WRONLY | O_CLOEXEC);
    if (!call_is_waiting(c))
        return -ESRCH;
    return memory >= 0 && pwrite(memory, bytes, n, (off_t)at) == (ssize_t)n ? 0 : -EFAULT;
}

int address_give(struct call *c, const struct socket_address *a, uint64_t at, uint64_t length_at) {
    socklen_t room;
    int failed = call_read(c, length_at, &room, sizeof room);
    if (failed || (int)room < 0)
        return failed ? failed : -EINVAL;
    if ((failed = call_give(c, at, a->bytes, room < a->length ? room : a->length)))
        return failed;
    return room == a->length ? 0 : call_give(c, length_at, &a->length, sizeof a->length);
}

bool address_is_abstract(const struct socket_address *a) {
    return a->any.sa_family == AF_UNIX && a->length > offsetof(struct sockaddr_un, sun_path) &&
           a->local.sun_path[0] == '\0';
}

struct socket_address address_of_file(int fd) {
    struct socket_address a = { .local = { AF_UNIX }, .length = sizeof a.local };
    const struct fd_path path = fd_path(fd);
    memcpy(a.local.sun_path, path.text, strlen(path.text));
    return a;
}

struct socket_address address_of_place(struct place p, int family) {
    if (family == AF_INET)
        return (struct socket_address){
            .v4 = { AF_INET, htons(p.port), .sin_addr = { p.host.s6_addr32[3] } },
            .length = sizeof(struct sockaddr_in),
        };
    return (struct socket_address){ .v6 = { AF_INET6, htons(p.port), .sin6_addr = p.host },
                                    .length = sizeof(struct sockaddr_in6) };
}

struct socket_address address_of_netlink(uint32_t port) {
    struct socket_address a = { .length = sizeof(struct sockaddr_nl) };
    memcpy(a.bytes, &(struct sockaddr_nl){ AF_NETLINK, .nl_pid = port }, a.length);
    return a;
}

bool address_to_place(const struct socket_address *a, struct place *out) {
    if (a->any.sa_family == AF_INET && a->length >= sizeof a->v4)
        *out = place_v4(ntohl(a->v4.sin_addr.s_addr), ntohs(a->v4.sin_port));
    else if (a->any.sa_family == AF_INET6 &&
             a->length >= offsetof(struct sockaddr_in6, sin6_scope_id))
        *out = (struct place){ a->v6.sin6_addr, ntohs(a->v6.sin6_port) };
    else
        return false;
    return true;
}

long address_connect(struct call *c, int fd, const struct socket_address *to) {
    if (fcntl(fd, F_GETFL) & O_NONBLOCK)
        return result_of(connect(fd, &to->any, to->length));
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    long result = result_of(connect(fd, &to->any, to->length));
    worker_wait_end(c->worker);
    return result;
}

struct place place_v4(uint32_t host, uint16_t port) {
    return (struct place){ { .s6_addr32 = { 0, 0, htonl(0xffff), htonl(host) } }, port };
}

struct place place_loopback(bool v4, uint16_t port) {
    return v4 ? place_v4(INADDR_LOOPBACK, port) : (struct place){ in6addr_loopback, port };
}

bool place_is_v4(struct place p) {
    return IN6_IS_ADDR_V4MAPPED(&p.host);
}

bool place_is_any(struct place p) {
    return place_is_v4(p) ? p.host.s6_addr32[3] == INADDR_ANY : IN6_IS_ADDR_UNSPECIFIED(&p.host);
}

bool place_is_outside(struct place p) {
    uint32_t v4 = ntohl(p.host.s6_addr32[3]);
    if (place_is_any(p))
        return false;
    if (place_is_v4(p))
        return v4 >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET && v4 != OWN_ADDRESS;
    return !IN6_IS_ADDR_LOOPBACK(&p.host) && memcmp(&p.host, OWN_ADDRESS6, sizeof p.host) != 0;
}

int socket_option(int fd, int name) {
    int value = -1;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof value }) < 0 ? -1 : value;
}
