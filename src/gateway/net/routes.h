/* routes.h: where and how connections go, as the gateway holds it. Performs no I/O. */
#pragma once

#include "base/wire.h"
#include "config/routing.h"
#include "gateway/net/address.h"

struct route {
    const char *host;
    union address address; /* Port 0 keeps the port that was asked for. */
};

struct routes {
    struct route *hosts;
    size_t host_count;
    struct destination *passthrough;
    size_t passthrough_count;
    struct host proxy;
    uint16_t proxy_port; /* 0 if there is no upstream proxy. */
    bool allow_link_local;
};

/* In the monitor, and in the gateway. *out lives in `a` and borrows from the input. */
void routes_put(struct buf *out, const struct routing_config *c);
MUST_USE bool routes_get(struct wire *in, struct arena *a, struct routes *out, struct err *e);

/* The addresses that the operator gave the host, by `hosts` or by naming the machine itself. False,
 * and none, if there are no such. */
MUST_USE bool routes_find(const struct routes *r, const struct host *host, struct addresses *out);
