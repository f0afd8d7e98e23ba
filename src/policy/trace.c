#include "policy/trace.h"

static const char form[TRACE_PARENT_BYTES + 1] =
    "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";

static bool is_zero(struct slice id) {
    while (slice_skip(&id, SLICE("0")))
        ;
    return id.len == 0;
}

static bool has_form(struct slice parent) {
    for (size_t i = 0; i < parent.len; i++)
        if (!slice_has(form[i] == '-' ? SLICE("-") : SLICE("0123456789abcdef"), parent.ptr[i]))
            return false;
    return true;
}

static bool is_printable(struct slice text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < ' ' || text.ptr[i] > '~')
            return false;
    return true;
}

/* A later version may add fields, after a dash. */
struct trace_context trace_context_of(struct slice parent, struct slice state) {
    struct trace_context t = { 0 };
    if (!slice_take(&parent, TRACE_PARENT_BYTES, &t.parent) || !has_form(t.parent) ||
        slice_starts(t.parent, SLICE("ff")) || is_zero(trace_id(&t)) ||
        is_zero(trace_parent_id(&t)) ||
        (parent.len && (slice_starts(t.parent, SLICE("00")) || parent.ptr[0] != '-')))
        return (struct trace_context){ 0 };
    if (state.len <= TRACE_STATE_MAX && is_printable(state))
        t.state = state;
    return t;
}
