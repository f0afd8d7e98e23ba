/* trace.h: the W3C trace context that a caller gave. It is for the records, and no rule sees it. */
#pragma once

#include "base/arena.h"

enum { TRACE_PARENT_BYTES = 55, TRACE_STATE_MAX = 512 };

/* Empty if there is none. Borrows its text. */
struct trace_context {
    struct slice parent; /* "00-TRACE-SPAN-FLAGS" */
    struct slice state;
};

/* From hostile text. An invalid `parent` gives none, and an invalid `state` is left out. */
struct trace_context trace_context_of(struct slice parent, struct slice state);

static inline struct trace_context trace_copy(struct arena *a, struct trace_context t) {
    return t.parent.len ? (struct trace_context){ arena_copy(a, t.parent), arena_copy(a, t.state) }
                        : t;
}

static inline struct slice trace_id(const struct trace_context *t) {
    return (struct slice){ t->parent.ptr + 3, 32 };
}

static inline struct slice trace_parent_id(const struct trace_context *t) {
    return (struct slice){ t->parent.ptr + 36, 16 };
}

static inline bool trace_is_sampled(const struct trace_context *t) {
    return hex_digit(t->parent.ptr[54]) & 1;
}
