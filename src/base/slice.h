/* slice.h: borrowed runs of bytes. A slice is not NUL-terminated, and an empty one may have a null
 * pointer. */
#pragma once

#include "base/base.h"

#include <string.h>

struct slice {
    const char *ptr;
    size_t len;
};

/* SLICE takes a string literal. SLICE_ARG supplies the arguments of "%.*s". */
#define SLICE(literal) ((struct slice){ "" literal, sizeof(literal) - 1 })
#define SLICE_INIT(literal) \
    { "" literal, sizeof(literal) - 1 } /* For a static table. */
#define SLICE_ARG(s) (int)(s).len, (s).ptr ? (s).ptr : ""

static inline struct slice slice_of(const char *s) {
    return (struct slice){ s, strlen(s) };
}

static inline bool slice_eq(struct slice a, struct slice b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool slice_is(struct slice a, const char *b) {
    return slice_eq(a, slice_of(b));
}

int slice_cmp(struct slice a, struct slice b);
bool slice_is_nocase(struct slice a, const char *b); /* Folds ASCII only. */
bool slice_starts(struct slice s, struct slice prefix);
bool slice_ends(struct slice s, struct slice suffix);
bool slice_has(struct slice s, char c);

/* These consume from the front of *in, and leave it alone when they return false. slice_cut gives
 * what comes before the first `sep`, and drops the separator. */
MUST_USE bool slice_take(struct slice *in, size_t n, struct slice *out);
bool slice_skip(struct slice *in, struct slice prefix);
bool slice_cut(struct slice *in, char sep, struct slice *head);

/* Decimal digits only: no sign, no blank, not empty, and at most `max`. */
MUST_USE bool slice_to_u64(struct slice s, uint64_t max, uint64_t *out);

/* The value of a hexadecimal digit, or -1. */
int hex_digit(char c);
