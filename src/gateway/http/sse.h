/* sse.h: server-sent events, as the HTML standard reads them. Performs no I/O. */
#pragma once

#include "base/buf.h"

/* Start with zeroes. The caller bounds the three buffers. */
struct sse {
    struct buf data;                   /* Of the event so far. */
    struct buf others;                 /* Its other lines, each with a line feed. */
    bool has_data, has_id, is_foreign; /* Foreign: its type is not "message". */

    /* The rest is the module's own. */
    struct buf line;
    enum { SSE_AT_NAME, SSE_AT_VALUE, SSE_IN_DATA } at;
    bool after_cr;
};

/* Consumes up to the end of an event, and is true if it got there. A comment that comes by itself
 * counts as an event. */
MUST_USE bool sse_read(struct sse *s, struct slice *in);

/* Appends the event, with `data` as its data if it has any. */
void sse_write(const struct sse *s, struct slice data, struct buf *out);

void sse_next(struct sse *s); /* Forgets the event, and frees. */
