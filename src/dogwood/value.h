/* value.h: the values that policies compute with and that events carry. A value borrows all that it
 * points to. Strings are bytes, and need not be UTF-8: file names are not. */
#pragma once

#include "base/slice.h"

enum dw_kind {
    DW_NULL,
    DW_BOOL,
    DW_LONG,
    DW_STRING,
    DW_ENTITY,
    DW_SET,
    DW_RECORD,
    DW_DECIMAL,  /* `number` counts ten-thousandths. */
    DW_DATETIME, /* `number` counts milliseconds since 1970. */
    DW_DURATION, /* `number` counts milliseconds. */
    DW_IP,
    DW_RAW_DECIMAL, /* `string` spells a decimal that Cedar refuses. It equals only that text. */
};

struct dw_ip {
    uint8_t bytes[16]; /* IPv4 fills the first four, and the rest are zero. */
    uint8_t prefix;
    bool v6;
};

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
        struct dw_ip ip;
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

/* What a request knows of one entity. */
struct dw_entity {
    struct dw_uid uid;
    struct dw_value attributes, tags; /* Records, or null. */
    const struct dw_uid *parents;     /* Direct ones suffice. */
    size_t parent_count;
};

/* "%.*s::\"%.*s\"" and its arguments. */
#define DW_UID_FORMAT "%.*s::\"%.*s\""
#define DW_UID_ARG(uid) SLICE_ARG((uid).type), SLICE_ARG((uid).id)

static inline bool dw_uid_eq(struct dw_uid a, struct dw_uid b) {
    return slice_eq(a.id, b.id) && slice_eq(a.type, b.type);
}

static inline int dw_uid_cmp(struct dw_uid a, struct dw_uid b) {
    int order = slice_cmp(a.id, b.id);
    return order ? order : slice_cmp(a.type, b.type);
}

/* Null if `record` is null, is no record, or lacks the member. */
const struct dw_value *dw_value_member(const struct dw_value *record, struct slice name);
const struct dw_value *dw_value_at(const struct dw_value *record, const struct slice *path,
                                   size_t length);

const struct dw_entity *dw_entity_find(const struct dw_entity *entities, size_t count,
                                       struct dw_uid uid);

/* The functions below recurse, so whoever builds a value from untrusted bytes bounds its depth. */

/* Cedar's equality ignores the order and repeats of a set. Temporal formulas use dw_value_same,
 * which compares position by position. */
bool dw_value_equal(const struct dw_value *a, const struct dw_value *b);
bool dw_value_same(const struct dw_value *a, const struct dw_value *b);

/* How many items of the set `part` equal some item of the set `whole`. */
size_t dw_set_count_in(const struct dw_value *part, const struct dw_value *whole);

const char *dw_kind_name(enum dw_kind kind); /* As a schema spells it. */
