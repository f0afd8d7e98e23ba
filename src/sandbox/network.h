/* network.h: a sandbox's network: a loopback interface, no route, and the ways to the gateway. */
#pragma once

#include "config/capture.h"

/* Needs the capabilities of a new network namespace. Whether or not it succeeds, the caller closes
 * what it finds in `ways`. */
MUST_USE bool network_open(int ways[WAYS_OUT], struct err *e);

/* The same for a sandbox with no namespaces: Unix sockets in its site. */
MUST_USE bool network_open_site(const char *site, int ways[WAYS_OUT], struct err *e);
