/* routing.h: the keys of [gateway] that say where and how connections go. */
#pragma once

#include "config/destination.h"

#include <sys/socket.h>

#define MACHINE_HOST "host.box.internal" /* The machine's loopback, as a sandbox names it. */

enum { PUBLISH_MAX = 64 };

/* One entry of [gateway.hosts]. */
struct host_route {
    const char *host;                /* Canonical, as host_parse gives it. */
    struct sockaddr_storage address; /* Port 0 keeps the port that was asked for. */
};

struct routing_config {
    struct host_route *hosts;
    size_t host_count;
    struct destination *passthrough; /* Each has a port and no path. */
    size_t passthrough_count;
    uint16_t publish[PUBLISH_MAX];
    size_t publish_count;
    const char *proxy; /* The HOST:PORT of `upstream_proxy`, or null. */
    bool allow_link_local;
};

struct loader;
struct toml_value;

/* For the loader, once it has read the bindings and the fields. The table may be null. */
void routing_read(struct loader *l, const struct toml_value *table, struct routing_config *out);
