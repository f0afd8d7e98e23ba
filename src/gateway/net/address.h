/* address.h: what kind of place an IP address is. Performs no I/O. */
#pragma once

#include "config/destination.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum address_class {
    ADDRESS_NOT_UNICAST, /* Unspecified, multicast or broadcast. */
    ADDRESS_LINK_LOCAL,  /* Or a cloud's metadata service. */
    ADDRESS_LOOPBACK,
    ADDRESS_ORDINARY, /* Public or private: left to the policy. */
};

/* An IPv6 address that leads to an IPv4 address has that address's class. */
enum address_class address_classify(const union address *a);

/* False if the host is a name. The port is left 0. */
MUST_USE bool address_from_host(const struct host *host, union address *out);

/* Gives the text that rules see. */
MUST_USE bool address_to_host(const union address *a, struct host *out);
