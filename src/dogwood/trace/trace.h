/* trace.h: reads the events of a trace, one to a line. Performs no I/O. The text is untrusted.
 *
 *   @10 scope(principal: A::"a", resource: B::"b") request_context(n: 1) Action::"go"::request(n:
 * 1)
 */
#pragma once

#include "dogwood/engine.h"

enum {
    DW_TRACE_MAX_BYTES = 1 << 30,
    DW_TRACE_MAX_LINE_BYTES = 1 << 20,
    DW_TRACE_MAX_VALUES = 10000, /* In one line. Comparing sets takes quadratic time. */
    DW_TRACE_MAX_DEPTH = 128,    /* Of lists and records. */
};

struct dw_trace {
    const struct source *source;
    struct slice rest;
    size_t line;        /* The last one read, from 1. */
    struct arena arena; /* Holds one event. */
    bool failed;
};

/* Borrows the source, which holds at most DW_TRACE_MAX_BYTES. */
struct dw_trace dw_trace_open(const struct source *source);
void dw_trace_close(struct dw_trace *t); /* Fits SCOPED. */

/* The event lasts until the next call, and its time is in seconds. False at the end, and at a bad
 * line, which sets `failed`. */
MUST_USE bool dw_trace_next(struct dw_trace *t, struct dw_event *out, struct diags *d);

/* Reads every line. `ordered` tells whether time never runs backwards. */
MUST_USE bool dw_trace_check(const struct source *source, bool *ordered, struct diags *d);
