/* report.h: the loader's complaints. A node is checked once for each action and each expansion of a
 * macro, so a place that already has an error gets no second one. */
#pragma once

#include "base/diag.h"
#include "base/text.h"

struct dw_report {
    struct diags *diags;
    size_t errors; /* Counts repeats too, so that every check can tell whether it failed. */
};

/* If `hint` is not null and has a candidate, the message ends by asking whether that was meant. */
void dw_report_add(struct dw_report *r, struct span at, const struct suggestion *hint,
                   const char *fmt, ...) PRINTF(4, 5);
void dw_report_vadd(struct dw_report *r, struct span at, const struct suggestion *hint,
                    const char *fmt, va_list ap) PRINTF(4, 0);

/* True, having counted it, if an error here would not be shown. Ask before a long search for a
 * suggestion. */
MUST_USE bool dw_report_unseen(struct dw_report *r, struct span at);

/* Both are false. */
#define dw_error(r, at, ...) (dw_report_add(r, at, NULL, __VA_ARGS__), diag_false())
#define dw_unknown(r, at, hint, ...) (dw_report_add(r, at, hint, __VA_ARGS__), diag_false())

static inline struct slice dw_span_text(struct span at) {
    return (struct slice){ at.source->text.ptr + at.start, at.len };
}
