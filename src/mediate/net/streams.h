/* streams.h: TCP between the processes of a sandbox, and to the gateway. Private to this folder. */
#pragma once

#include "mediate/net/standin.h"

MUST_USE long stream_connect(struct call *c, int fd, const struct standin *s,
                             const struct socket_address *a);
