/* ports.h: who holds which port or abstract name. Private to this folder.
 *
 * A Unix socket can be reached only through a file or an abstract name, and every program of the
 * machine shares the abstract ones. So a listener gets a file, which is opened and unlinked at
 * once: it can then be reached through the monitor's descriptor, and in no other way. */
#pragma once

#include "mediate/net/standin.h"

/* These take the lock. `fd` is a borrowed stand-in. */
MUST_USE int ports_bind(struct call *c, int fd, struct place at);
MUST_USE int ports_listen(struct call *c, int fd);
MUST_USE int ports_bind_abstract(struct loopback *l, int fd, const struct socket_address *name);

/* The file of whatever listens there, which the caller closes. */
MUST_USE int ports_find(struct loopback *l, struct place to);
MUST_USE int ports_find_abstract(struct loopback *l, const struct socket_address *name);

/* Fills in what is still open in a socket's own address, for reaching `to`. Needs the lock. */
void ports_settle(struct loopback *l, struct standin *s, struct place to);

/* Opens a socket's file, and unlinks it. */
MUST_USE int ports_take_file(const struct loopback *l, const char *name);

/* The time for which a waiting call has the monitor hold its listener open. If the caller is killed
 * meanwhile, a bind waits for that to end, or it would find the port taken by a dead process. */
struct tenancy {
    const struct call *call;
    LIST_ENTRY(tenancy) place;
};

void tenancy_begin(struct tenancy *t, const struct call *c);
void tenancy_end(struct tenancy *t);
