/* tree.h: the syntax tree of a policy. One kind of node serves Cedar expressions and temporal
 * formulas; whatever lies below a DW_OP_BLOCK or a DW_OP_OBLIGATION is temporal. Its depth is
 * bounded, so it is safe to recurse over.
 *
 * Parentheses leave no node. `e is T in x` becomes `e is T && e in x`, `e has a.b` becomes
 * `e has a && e.a has b`, `e["a"]` becomes `e.a`, and `unless { e }` becomes `!e`. */
#pragma once

#include "base/diag.h"
#include "dogwood/value.h"

/* Each comment lists the node's kids, then the members that it uses. */
enum dw_op {
    /* In both languages. */
    DW_OP_LITERAL, /* value */
    DW_OP_PRINCIPAL,
    DW_OP_RESOURCE,
    DW_OP_CONTEXT,
    DW_OP_ATTRIBUTE, /* (owner) name */
    DW_OP_SET,       /* (element...) value, if every element is a literal */
    DW_OP_NOT,       /* (operand) */
    DW_OP_AND,       /* (operand...) */
    DW_OP_EQ,        /* (left, right), and so on to DW_OP_MULTIPLY */
    DW_OP_NE,
    DW_OP_LT,
    DW_OP_LE,
    DW_OP_GT,
    DW_OP_GE,
    DW_OP_ADD,
    DW_OP_SUBTRACT,
    DW_OP_MULTIPLY,

    /* In Cedar only. */
    DW_OP_ACTION,
    DW_OP_OR,           /* (operand...) */
    DW_OP_IF,           /* (test, then, else) */
    DW_OP_NEGATE,       /* (operand) */
    DW_OP_IN,           /* (entity, entity or set) */
    DW_OP_IS,           /* (entity) name */
    DW_OP_HAS,          /* (owner) name */
    DW_OP_LIKE,         /* (string) pattern */
    DW_OP_RECORD,       /* (member...) */
    DW_OP_MEMBER,       /* (value) name */
    DW_OP_CONTAINS,     /* (set, element) */
    DW_OP_CONTAINS_ALL, /* (set, set) */
    DW_OP_CONTAINS_ANY, /* (set, set) */
    DW_OP_IS_EMPTY,     /* (set) */
    DW_OP_HAS_TAG,      /* (entity, key) */
    DW_OP_GET_TAG,      /* (entity, key) */
    DW_OP_EXTENSION,    /* (argument...) function; a method's receiver comes first */
    DW_OP_BLOCK,        /* (formula) index, among the policy's blocks; see DW_BROKEN_BLOCK */

    DW_OP_OBLIGATION, /* (window, expected predicate, triggering predicate); only as a condition */

    /* In formulas only. */
    DW_OP_FORMERLY,   /* (window, formula) */
    DW_OP_PREVIOUS,   /* (window, formula) */
    DW_OP_SINCE,      /* (window, formula that must last, anchor) */
    DW_OP_EXISTS,     /* (binder, formula) */
    DW_OP_TP,         /* (variable) */
    DW_OP_PREDICATE,  /* (field...) value is the action, name the kind */
    DW_OP_FIELD,      /* (term) path, pinned */
    DW_OP_FIELD_LIKE, /* path, pattern */
    DW_OP_COUNT,      /* (binder..., formula) */
    DW_OP_SUM,        /* (variable, binder..., formula) */
    DW_OP_BINDER,     /* (variable) name is the type */
    DW_OP_VARIABLE,   /* name, index among the block's variables */
    DW_OP_WILDCARD,
    DW_OP_WINDOW, /* value, in seconds */

    /* Gone once macros are expanded. */
    DW_OP_CALL,      /* (argument...) name */
    DW_OP_PARAMETER, /* (field...) name */
    DW_OP_FRESH,     /* name */
};

/* The index of a block that breaks a structural rule. A policy that has one does not load. */
#define DW_BROKEN_BLOCK UINT32_MAX

/* The literal runs between a pattern's wildcards, so one more than there are wildcards. */
struct dw_pattern {
    struct slice *runs;
    size_t count;
};

struct dw_path {
    struct slice *names;
    size_t count;
};

struct dw_node {
    enum dw_op op;
    unsigned depth;
    struct span span;
    struct span focus; /* The name, path or pattern within it; for a predicate, the kind. */
    struct dw_node **kids;
    size_t count;

    struct slice name;
    struct dw_value value;
    struct dw_path path;
    struct dw_pattern pattern;
    const struct dw_function *function;
    unsigned index;
    bool pinned; /* The event schema added this field. */
    bool wary;   /* An unsure event can match this predicate. */

    /* In a formula: the variables that are free in it, and those that it supplies values for. Bit n
     * stands for index n. Each binder of a block has an index of its own. */
    uint64_t free, gives;
};

struct dw_annotation {
    struct slice name, value;
    struct span span;
};

/* A rule or, if it `obliges`, an obligation. That has no scope, its head ends with its window, and
 * its condition is a DW_OP_OBLIGATION. */
struct dw_rule {
    bool forbids, obliges;
    struct span span;
    struct span head;       /* From `permit` or `forbid` to the end of the scope. */
    struct span guardrails; /* Where a clause says that word, which has no effect; else empty. */
    struct dw_annotation *annotations;
    size_t annotation_count;
    struct dw_node *principal, *action, *resource; /* The scope's tests; null if unconstrained. */
    struct dw_node *condition; /* A DW_OP_AND with one kid for each clause, so perhaps none. */
};

/* Offers `node` and all below it to `test`, parents first, and returns the first that passes.
 * `node` may be null. */
const struct dw_node *dw_node_find(const struct dw_node *node,
                                   bool (*test)(const struct dw_node *node, void *context),
                                   void *context);

/* Whether `node` is `context.` followed by `dotted`, as in "input.path". */
bool dw_node_is_context(const struct dw_node *node, const char *dotted);
bool dw_path_is(struct dw_path path, const char *dotted);

/* Whether two Cedar expressions or two terms are written alike. */
bool dw_node_alike(const struct dw_node *a, const struct dw_node *b);

/* 1, and more for the node's own text if that is long. */
size_t dw_node_weight(const struct dw_node *node);

/* How many seconds back a formula can look. */
int64_t dw_node_horizon(const struct dw_node *node);

int64_t dw_unit_seconds(struct slice unit); /* Of "s", "m", "h" or "d". Otherwise 0. */

/* Reads text such as "5m". A span that 64 bits cannot hold is taken as the longest. */
MUST_USE bool dw_seconds_of(struct slice text, int64_t *seconds);

bool dw_pattern_matches(struct dw_pattern pattern, struct slice text); /* In linear time. */

static inline struct dw_node *dw_node_last(const struct dw_node *node) {
    return node->kids[node->count - 1];
}

static inline bool dw_op_compares(enum dw_op op) {
    return op >= DW_OP_EQ && op <= DW_OP_GE;
}

static inline bool dw_op_computes(enum dw_op op) {
    return op >= DW_OP_ADD && op <= DW_OP_MULTIPLY;
}

static inline bool dw_op_aggregates(enum dw_op op) {
    return op == DW_OP_COUNT || op == DW_OP_SUM;
}

static inline bool dw_op_looks_back(enum dw_op op) {
    return op >= DW_OP_FORMERLY && op <= DW_OP_SINCE;
}

/* Applies a comparison operator to two numbers. */
bool dw_op_orders(enum dw_op op, int64_t left, int64_t right);

/* Applies an arithmetic operator. On overflow it is false, and *out is the nearest limit. */
bool dw_op_apply(enum dw_op op, int64_t left, int64_t right, int64_t *out);
