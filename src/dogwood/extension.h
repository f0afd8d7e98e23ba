/* extension.h: Cedar's decimal, ipaddr, datetime and duration, and their functions. */
#pragma once

#include "base/text.h"
#include "dogwood/value.h"

struct dw_function {
    const char *name;
    enum dw_kind takes[2]; /* A method's receiver comes first. DW_NULL if there is no second. */
    enum dw_kind gives;
    /* The arguments are of the kinds above. False on overflow, or if a string is malformed. */
    bool (*apply)(const struct dw_function *f, const struct dw_value *args, struct dw_value *out);
    int64_t detail;      /* Tells apart the functions that share an `apply`. */
    const char *example; /* A well-formed argument. Constructors have one, and methods do not. */
};

const struct dw_function *dw_function_find(struct slice name, bool method);
void dw_function_offer(struct suggestion *s, bool method);

static inline size_t dw_function_arity(const struct dw_function *f) {
    return f->takes[1] == DW_NULL ? 1 : 2;
}

/* Never fails: text that Cedar refuses gives a DW_RAW_DECIMAL, which borrows it. */
struct dw_value dw_decimal_of(struct slice text);
