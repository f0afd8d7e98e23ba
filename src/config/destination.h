/* destination.h: host names, and the patterns that say where a secret may go. The gateway applies
 * these to hostile requests, so there is one strict spelling of a host. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

enum { HOST_MAX = 253 };

enum host_kind { HOST_NAME, HOST_IPV4, HOST_IPV6 };

/* A name is lower case with no trailing dot. An address is in its canonical text with no brackets,
 * and an IPv6 form that wraps an IPv4 address becomes that address. */
struct host {
    enum host_kind kind;
    char text[HOST_MAX + 1];
};

/* Refuses whatever a resolver might read as an address in another spelling ("0x7f.1", "127.1"). */
MUST_USE bool host_parse(struct slice text, struct host *out);

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. *port is 0 when absent; an explicit 0 is refused. */
MUST_USE bool host_port_parse(struct slice text, struct host *out, uint16_t *port);

/* Consumes the two digits that follow a `%` in a path. *plain becomes the character if it needs no
 * escape (RFC 3986 2.3), and otherwise NUL. */
MUST_USE bool escape_take(struct slice *in, char *plain);

struct destination; /* Defined below. */

MUST_USE bool destination_parse(struct arena *a, struct slice text, struct destination *out,
                                struct err *e);

/* `host` is canonical; `path` is canonical and has no query. */
bool destination_matches(const struct destination *d, const char *host, uint16_t port,
                         struct slice path);

/* The same for the host alone. */
bool destination_covers_host(const struct destination *d, const char *host);

/* Whether some host, and whether some request, matches both. */
bool destination_shares_host(const struct destination *a, const struct destination *b);
bool destination_overlaps(const struct destination *a, const struct destination *b);

struct destination {
    const char *text; /* As written; destination_parse gives the same again. */
    const char *host;
    bool subdomains; /* "*.host" */
    uint16_t port;   /* 0 stands for 443 and 80. */
    enum { PATH_ANY, PATH_PREFIX, PATH_SUFFIX } path_kind;
    const char *path;
};
