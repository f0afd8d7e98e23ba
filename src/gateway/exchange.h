/* exchange.h: one request and its reply, from the fixed checks and the decision to the last byte.
 * A permitted request always gets its outcome reported, whatever becomes of the client. */
#pragma once

#include "gateway/upstream.h"

enum { EXCHANGE_SPOOL_MAX = 256 << 20, EXCHANGE_INTERIM_MAX = 16 };

/* The client's connection, which outlives each exchange on it. */
struct link {
    struct proxy *proxy;
    struct waker waker;
    struct stream *client;
    struct upstream *upstream;     /* An exchange uses, replaces or closes it. May be null. */
    const struct endpoint *tunnel; /* Where the connection is fixed to, or null. */
    bool misdirected;              /* Its TLS handshake named another server. */
};

struct exchange;

/* Borrows both. The head has been consumed from the client's input, and the body has not. */
MUST_USE struct exchange *exchange_start(struct link *link, const struct http_head *request);

/* Does what can be done with the bytes at hand. True if anything changed. */
bool exchange_step(struct exchange *x);

/* Once it is over, frees it and says how the client's connection goes on: STREAM_OPEN for another
 * request, or else how to close it. */
MUST_USE bool exchange_finish(struct exchange *x, enum stream_end *how);
