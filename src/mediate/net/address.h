/* address.h: socket addresses, as a caller gives them and is given them. */
#pragma once

#include "mediate/call.h"

#include <netinet/in.h>

/* A copy of the caller's, and so of any family and length. */
struct socket_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_storage) + 1]; /* So a path always ends in a NUL. */
    };
    socklen_t length;
};

/* An internet address in one form for both families: IPv4 is mapped. */
struct place {
    struct in6_addr host;
    uint16_t port;
};

MUST_USE int address_read(struct call *c, uint64_t at, uint64_t length, struct socket_address *a);

/* As the kernel does: cut to the room that the caller has at `length_at`, which gets the full size.
 */
MUST_USE int address_give(struct call *c, const struct socket_address *a, uint64_t at,
                          uint64_t length_at);

/* Writes to the caller's memory. */
MUST_USE int call_give(struct call *c, uint64_t at, const void *bytes, size_t n);

bool address_is_abstract(const struct socket_address *a);
struct socket_address address_of_file(int fd); /* Of a socket's file that the monitor has open. */
struct socket_address address_of_place(struct place p, int family);
struct socket_address address_of_netlink(uint32_t port); /* The kernel's is 0. */

/* False unless it is a whole internet address. */
MUST_USE bool address_to_place(const struct socket_address *a, struct place *out);

/* Connects, and waits if the socket does. */
MUST_USE long address_connect(struct call *c, int fd, const struct socket_address *to);

struct place place_v4(uint32_t host, uint16_t port);
struct place place_loopback(bool v4, uint16_t port);
bool place_is_v4(struct place p);
bool place_is_any(struct place p);
bool place_is_outside(struct place p);

int socket_option(int fd, int name); /* One at the level of sockets, or -1. */
