/* upstream.h: a connection to a server. This is the only code that resolves or dials. It decides
 * net:connect for the name before any lookup, and again for each address before dialling it. */
#pragma once

#include "gateway/net/stream.h"
#include "gateway/proxy.h"

enum { UPSTREAM_ADDRESSES_MAX = 16, UPSTREAM_DIAL_SECONDS = 10 };

enum upstream_state { UPSTREAM_PENDING, UPSTREAM_REFUSED, UPSTREAM_FAILED, UPSTREAM_CONNECTED };

struct upstream {
    enum upstream_state state;
    struct buf why;        /* Once refused, the denial text; once failed, the cause. */
    struct stream *stream; /* Once connected. */
    bool used;             /* It has carried a request. */

    /* The rest is the module's own. */
    struct proxy *proxy;
    struct endpoint endpoint;
    struct waker waker;
    uv_getaddrinfo_t lookup;
    union address addresses[UPSTREAM_ADDRESSES_MAX];
    size_t address_count, tried;
    bool routed;
    uint32_t permit;
};

/* Wakes when the state leaves UPSTREAM_PENDING, and then whenever the stream does. */
MUST_USE struct upstream *upstream_open(struct proxy *p, const struct endpoint *to,
                                        struct waker waker);

/* Whether it is connected to this host and port, with nothing amiss, and can carry a request. */
bool upstream_is_ready_for(const struct upstream *u, const struct endpoint *to);

/* Starts TLS unless it has been started. It is over when the stream's `handshaking` clears. */
MUST_USE bool upstream_secure(struct upstream *u);

/* Appends why the stream ended. */
void upstream_add_problem(const struct upstream *u, struct buf *out);

/* Not while it is pending. Does nothing if *u is null, and leaves it null. */
void upstream_close(struct upstream **u);
