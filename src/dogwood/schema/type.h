/* type.h: the types of values. */
#pragma once

#include "base/diag.h"
#include "base/text.h"
#include "dogwood/value.h"

enum dw_truth { DW_EITHER, DW_ALWAYS, DW_NEVER };

struct dw_type {
    enum dw_kind kind;       /* DW_NULL if unknown, which no check objects to. */
    enum dw_truth truth;     /* Of a Bool. */
    bool open;               /* Unknown, and written `__unknown`: it may have any field. */
    struct slice name;       /* Of an entity type, in full. Also sets Timepoint apart from Long. */
    struct dw_type *element; /* Of a set. */
    struct dw_attribute *attributes;
    size_t count;
    struct span span; /* Where a schema wrote it. */
};

struct dw_attribute {
    struct slice name;
    struct dw_type *type;
    bool optional;
};

/* The type that says nothing but its kind. Not for sets or entities. */
const struct dw_type *dw_type_plain(enum dw_kind kind);

/* Null if `record` is null or has no such attribute. */
const struct dw_attribute *dw_type_attribute(const struct dw_type *record, struct slice name);
void dw_type_offer(const struct dw_type *record, struct suggestion *s);

const char *dw_type_describe(struct arena *a, const struct dw_type *type);
