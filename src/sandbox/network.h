/* network.h: a sandbox's network: a loopback interface, no route, and the ways to the gateway. */
#pragma once

#include "config/capture.h"

/* Needs the capabilities of a new network namespace. Whether or not it succeeds, the caller closes
 * what it finds in `ways`. */
MUST_USE bool network_open(int ways[WAYS_OUT], struct err *e);

/* Socket files in a site's SITE_NET: a way out, by its number, until the mediator takes it; and a
 * published port's listener, by the port and by 4 or 6. */
#define WAY_FILE "way-%d"
#define PUBLISHED_FILE "published-%u-%d"

/* The same for a sandbox with no namespaces: Unix sockets in its site. See mediate/net. */
MUST_USE bool network_open_site(const char *site, int ways[WAYS_OUT], struct err *e);
