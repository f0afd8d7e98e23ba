/* value.h: the values that policies compute with and that events carry. A value borrows all that it
 * points to. Strings are bytes, and need not be UTF-8: file names are not. */
#pragma once

#include "base/slice.h"

enum dw_kind { DW_NULL, DW_BOOL, DW_LONG, DW_STRING, DW_ENTITY, DW_SET, DW_RECORD };

struct dw_uid {
    struct slice type, id; /* The type is spelt in full, as in "Box::Action". */
};

struct dw_value {
    enum dw_kind kind;
    union {
        bool truth;
        int64_t number;
        struct slice string;
        struct dw_uid entity;
        struct {
            const struct dw_value *items; /* In any order; may repeat. */
            size_t count;
        } set;
        struct {
            const struct dw_field *fields; /* In any order; names are distinct. */
            size_t count;
        } record;
    };
};

struct dw_field {
    struct slice name;
    struct dw_value value;
};
