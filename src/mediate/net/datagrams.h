/* datagrams.h: UDP, which reaches the gateway's name server and nothing else, and route netlink,
 * which the gateway answers too. The monitor copies their bytes, and reads none. Private to this
 * folder. */
#pragma once

#include "mediate/net/standin.h"

/* Joins a stand-in to the gateway, unless it has been. */
MUST_USE long datagram_link(struct call *c, int fd, const struct standin *s);

MUST_USE long datagram_bind(struct call *c, int fd, const struct standin *s,
                            const struct socket_address *a);
MUST_USE long datagram_connect(struct call *c, int fd, const struct standin *s,
                               const struct socket_address *a);
