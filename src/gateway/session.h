/* session.h: one connection from the box: the proxy's CONNECT, TLS, and each request in turn. */
#pragma once

#include "gateway/proxy.h"

/* Both take the non-blocking socket, and count it in p->connections for as long as it is open. */
void session_start(struct proxy *p, int fd);
void session_turn_away(struct proxy *p, int fd, size_t limit);
