/* target.h: what a request asks for, in the one spelling that both the policy and the server see.
 * Performs no I/O. */
#pragma once

#include "base/buf.h"
#include "config/destination.h"
#include "gateway/http/head.h"

struct endpoint {
    struct host host;
    uint16_t port;
    bool tls;
};

bool endpoint_same_place(const struct endpoint *a, const struct endpoint *b); /* Ignores `tls`. */

/* Appends the authority as a Host header spells it. */
void endpoint_add(struct buf *out, const struct endpoint *at);

struct target {
    struct endpoint endpoint;
    const char *path;
    struct slice query; /* With its '?', as the client wrote it; or empty. */
    bool misdirected;   /* The request names another authority than its tunnel's. */
};

/* `tunnel` is where the connection is fixed to, or null if the request must name an http:// URL.
 * *out lives in `a` and borrows from the head. */
MUST_USE bool target_parse(struct arena *a, const struct http_head *h,
                           const struct endpoint *tunnel, struct target *out, struct err *e);
