/* fields.h: shorthand for building values. Nothing is copied. */
#pragma once

#include "base/arena.h"
#include "dogwood/value.h"

static inline struct dw_value value_bool(bool truth) {
    return (struct dw_value){ .kind = DW_BOOL, .truth = truth };
}

static inline struct dw_value value_long(int64_t number) {
    return (struct dw_value){ .kind = DW_LONG, .number = number };
}

static inline struct dw_value value_string(struct slice string) {
    return (struct dw_value){ .kind = DW_STRING, .string = string };
}

static inline struct dw_value value_entity(struct dw_uid uid) {
    return (struct dw_value){ .kind = DW_ENTITY, .entity = uid };
}

static inline struct dw_value value_set(const struct dw_value *items, size_t count) {
    return (struct dw_value){ .kind = DW_SET, .set = { items, count } };
}

static inline struct dw_value value_record(const struct dw_field *fields, size_t count) {
    return (struct dw_value){ .kind = DW_RECORD, .record = { fields, count } };
}

/* A record being built in an arena. Start with { .arena = a }. */
struct fields {
    struct arena *arena;
    struct dw_field *items;
    size_t count;
};

static inline void fields_add(struct fields *f, const char *name, struct dw_value value) {
    *ARENA_PUSH(f->arena, f->items, f->count) = (struct dw_field){ slice_of(name), value };
}

static inline struct dw_value fields_record(const struct fields *f) {
    return value_record(f->items, f->count);
}

/* A member of a record, or a value of all zeros if it is absent or not of that kind. */
static inline struct dw_value field_of(const struct dw_value *record, const char *name,
                                       enum dw_kind kind) {
    static const struct dw_value absent;
    const struct dw_value *member = dw_value_member(record, slice_of(name));
    return member && member->kind == kind ? *member : absent;
}
