/* line.h: the cursor on one line of a trace, and the values written there. A function that returns
 * false has reported why, unless its comment says otherwise. */
#pragma once

#include "dogwood/trace/trace.h"

struct dw_line {
    struct dw_trace *trace;
    struct diags *diags;
    struct slice rest;
    size_t values, depth;
};

/* Complains about `at`, which lies in the line. */
void dw_line_report(struct dw_line *l, struct slice at, const char *fmt, ...) PRINTF(3, 4);
#define dw_line_error(...) (dw_line_report(__VA_ARGS__), diag_false())

/* Complains about whatever comes next. Always false. */
bool dw_line_expected(struct dw_line *l, const char *what);

struct slice dw_line_trim(struct slice s);

/* These pass over blanks first, and report nothing. A missing name is empty. */
bool dw_line_accept(struct dw_line *l, const char *text);
struct slice dw_line_name(struct dw_line *l);

/* An optional sign and digits, within 64 bits. Reports nothing. */
MUST_USE bool dw_line_integer(struct slice text, int64_t *out);

/* Calls `item` for each item up to and including `closer`. Empty items are passed over. */
MUST_USE bool dw_line_list(struct dw_line *l, const char *closer,
                           bool (*item)(struct dw_line *l, void *context), void *context);

MUST_USE bool dw_line_uid(struct dw_line *l, const char *what, struct dw_uid *out);

/* The members of a record whose opening has been consumed. */
MUST_USE bool dw_line_record(struct dw_line *l, const char *closer, struct dw_value *out);

/* Counts one more value against the line's limit. */
MUST_USE bool dw_line_count(struct dw_line *l);
