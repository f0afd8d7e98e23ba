/* address.h: what kind of place an IP address is. Performs no I/O. */
#pragma once

#include "config/capture.h"
#include "config/destination.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum { ADDRESSES_MAX = 16 };

struct addresses {
    union address items[ADDRESSES_MAX];
    size_t count;
};

static inline socklen_t address_size(const union address *a) {
    return a->any.sa_family == AF_INET ? sizeof a->v4 : sizeof a->v6;
}

/* Both families keep the port in the same place. */
static inline uint16_t address_port(const union address *a) {
    return ntohs(a->v4.sin_port);
}

static inline void address_set_port(union address *a, uint16_t port) {
    a->v4.sin_port = htons(port);
}

union address address_loopback(int family, uint16_t port);

static inline bool address_is_synthetic(const union address *a) {
    return a->any.sa_family == AF_INET &&
           ntohl(a->v4.sin_addr.s_addr) - SYNTHETIC_FIRST < SYNTHETIC_COUNT;
}

enum address_class {
    ADDRESS_NOT_UNICAST, /* Unspecified, multicast or broadcast. */
    ADDRESS_LINK_LOCAL,  /* Or a cloud's metadata service. */
    ADDRESS_LOOPBACK,
    ADDRESS_ORDINARY, /* Public or private: left to the policy. */
};

/* An IPv6 address that leads to an IPv4 address has that address's class. */
enum address_class address_classify(const union address *a);

/* The class that a name is known to have wherever it is resolved, as `localhost` has. */
enum address_class address_classify_name(const struct host *name);

/* False if the host is a name. The port is left 0. */
MUST_USE bool address_from_host(const struct host *host, union address *out);

/* Gives the text that rules see. */
MUST_USE bool address_to_host(const union address *a, struct host *out);
