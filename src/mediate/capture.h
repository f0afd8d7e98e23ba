/* capture.h: connections to addresses outside the sandbox, which has no route to any.
 *
 * A TCP connection is turned to the gateway, with a preamble that says where it was going. A UDP
 * one is turned to a port where nothing can listen: connect succeeds, as programs that only want to
 * learn their own address need, and what is sent is refused. getpeername shows what was asked for.
 * None of this contains anything: a call that goes around it finds no route. */
#pragma once

#include "mediate/net/address.h"

struct peers *peers_new(void);
void peers_free(struct peers *p);

/* Connects the caller's socket to any address, and waits if the socket does. */
MUST_USE long capture_connect(struct call *c, int fd, const struct socket_address *to);

MUST_USE long capture_send_preamble(int fd, struct place asked);
