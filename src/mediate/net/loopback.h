/* loopback.h: the network of a sandbox that has no network namespace.
 *
 * The workload never holds an internet socket. It gets a Unix socket as a stand-in, which only the
 * monitor can bind, connect or make listen, and which it joins only to the gateway or to another of
 * this sandbox's. Containment rests on that alone. The rest of this folder makes a stand-in look
 * like the real thing, and a caller that swaps descriptors under it confuses only itself. */
#pragma once

#include "mediate/net/address.h"

/* *out is null for a sandbox that has namespaces, or the machine's network. */
MUST_USE bool loopback_new(struct loopback **out, const struct mediator *m, struct err *e);
void loopback_free(struct loopback *l);

/* Whether the call belongs here: its socket is a stand-in, or its address is in no file. */
bool loopback_claims(struct call *c, int fd, const struct socket_address *a);

/* For a borrowed Unix socket. */
MUST_USE long loopback_bind(struct call *c, int fd, const struct socket_address *a);
MUST_USE long loopback_connect(struct call *c, int fd, const struct socket_address *a);

MUST_USE long loopback_peer_name(struct call *c);
