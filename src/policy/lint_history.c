/* lint_history.c: temporal formulas that count other events than their author is likely to mean. */
#include "dogwood/limits.h"
#include "policy/lint_rule.h"

#include <inttypes.h>

enum { FIXED_MAX = 16 };

/* The rule applies only where this field of the input has this value. */
struct fixed {
    struct slice field;
    const struct dw_value *value;
};

struct survey {
    struct lint *lint;
    struct fixed fixed[FIXED_MAX];
    size_t fixed_count;
    uint64_t counters; /* The block's variables that hold a count with this request in it. */
};

_Static_assert(DW_MAX_VARIABLES <= 64, "a bit for each variable");

static uint64_t bit_of(const struct dw_node *variable) {
    return variable->op == DW_OP_VARIABLE ? UINT64_C(1) << variable->index : 0;
}

static void find_fixed(struct survey *s, const struct dw_node *node) {
    for (size_t i = 0; node->op == DW_OP_AND && i < node->count; i++)
        find_fixed(s, node->kids[i]);
    for (size_t side = 0; node->op == DW_OP_EQ && side < 2; side++) {
        struct slice field = lint_input_name(node->kids[side]);
        const struct dw_node *other = node->kids[1 - side];
        if (field.len && other->op == DW_OP_LITERAL && s->fixed_count < FIXED_MAX)
            s->fixed[s->fixed_count++] = (struct fixed){ field, &other->value };
    }
}

static bool rules_out(const struct dw_node *field, const struct dw_value *value) {
    if (field->op == DW_OP_FIELD_LIKE)
        return value->kind != DW_STRING || !dw_pattern_matches(field->pattern, value->string);
    return field->kids[0]->op == DW_OP_LITERAL && !dw_value_same(&field->kids[0]->value, value);
}

static bool can_match_request(const struct survey *s, const struct dw_node *predicate) {
    if (!slice_is(predicate->name, "request") ||
        !dw_rule_reaches(s->lint->policy, s->lint->index, predicate->value.entity))
        return false;
    for (size_t i = 0; i < predicate->count; i++)
        for (size_t k = 0; k < s->fixed_count; k++)
            if (slice_eq(lint_input_name(predicate->kids[i]), s->fixed[k].field) &&
                rules_out(predicate->kids[i], s->fixed[k].value))
                return false;
    return true;
}

/* Whether the request being decided can supply a row of the formula. */
static bool includes_request(const struct survey *s, const struct dw_node *formula) {
    switch (formula->op) {
    case DW_OP_PREDICATE:
        return can_match_request(s, formula);
    case DW_OP_FORMERLY:
    case DW_OP_SINCE:
    case DW_OP_EXISTS:
        return includes_request(s, dw_node_last(formula));
    case DW_OP_AND:
        for (size_t i = 0; i < formula->count; i++)
            if (includes_request(s, formula->kids[i]))
                return true;
        return false;
    default:
        return false;
    }
}

static bool counts_request(const struct survey *s, const struct dw_node *term) {
    return s->counters & bit_of(term) ||
           (term->op == DW_OP_COUNT && includes_request(s, dw_node_last(term)));
}

/* `denies` says whether the comparison's being true leads towards denial. */
static void check_threshold(struct survey *s, const struct dw_node *test, bool denies) {
    for (size_t side = 0; side < 2; side++) {
        const struct dw_node *term = test->kids[side], *other = test->kids[1 - side];
        enum dw_op reached = side ? DW_OP_LE : DW_OP_GE, unreached = side ? DW_OP_GT : DW_OP_LT;
        if (!counts_request(s, term))
            continue;
        if (test->op == DW_OP_EQ)
            s->counters |= bit_of(other);
        if (test->op != (denies ? reached : unreached) || other->value.kind != DW_LONG ||
            other->value.number < 1)
            continue;
        int64_t n = other->value.number;
        lint_warn(s->lint, test->span,
                  "a count of `::request` includes the request being decided, so this admits "
                  "%" PRId64 ", not %" PRId64 "; to admit %" PRId64 ", compare with `%s`, or count "
                  "`::response`",
                  n - 1, n, n, denies ? (side ? "<" : ">") : (side ? ">=" : "<="));
    }
}

/* The field pattern that gives `path` as an enumerated value, or null. */
static const struct dw_node *enumerated(const struct dw_node *predicate, const char *path) {
    for (size_t i = 0; i < predicate->count; i++) {
        const struct dw_node *field = predicate->kids[i];
        if (field->op == DW_OP_FIELD && dw_path_is(field->path, path) &&
            field->kids[0]->value.kind == DW_ENTITY)
            return field->kids[0];
    }
    return NULL;
}

static void check_result(struct lint *l, const struct dw_node *predicate) {
    struct slice action = predicate->value.entity.id;
    const struct dw_node *result = enumerated(predicate, "output.result");
    const struct dw_node *operation = enumerated(predicate, "input.operation");
    if (!result || !slice_is(result->value.entity.id, "completed") ||
        (!slice_is(action, "fs:read") && !slice_is(action, "fs:write")))
        return;
    if (!operation || slice_ends(operation->value.entity.id, SLICE("_content")) ||
        slice_is(operation->value.entity.id, "enumerate"))
        lint_warn(l, result->span,
                  "opening a file ends in `descriptor_issued`, not `completed`, so this misses "
                  "%s of content; leave `output.result` out",
                  slice_is(action, "fs:read") ? "reads" : "writes");
}

/* What the conjuncts of an aggregate's body hold, outside every past operator. */
struct outside {
    uint64_t own; /* The aggregate's variables. */
    const struct dw_node *now;
    bool looks_back;
    uint64_t given; /* By the past operators. */
};

static void look_outside(const struct dw_node *node, struct outside *o) {
    if (node->op == DW_OP_TP && bit_of(node->kids[0]) & o->own)
        o->now = node;
    if (node->op == DW_OP_FORMERLY || node->op == DW_OP_SINCE) {
        o->looks_back = true;
        o->given |= node->gives;
    }
    for (size_t i = 0; (node->op == DW_OP_AND || node->op == DW_OP_EXISTS) && i < node->count; i++)
        look_outside(node->kids[i], o);
}

static void check_timepoint(struct lint *l, const struct dw_node *aggregate) {
    struct outside o = { 0 };
    for (size_t i = 0; i < aggregate->count; i++)
        if (aggregate->kids[i]->op == DW_OP_BINDER)
            o.own |= bit_of(aggregate->kids[i]->kids[0]);
    look_outside(dw_node_last(aggregate), &o);
    if (o.now && o.looks_back && !(o.given & bit_of(o.now->kids[0])))
        lint_warn(l, o.now->span,
                  "this `tp` is outside its `formerly` or `since`, so it is always the present and "
                  "repeated events count once; put it inside, as in `formerly within 1h (EVENT && "
                  "tp(t))`");
}

static void walk(struct survey *s, const struct dw_node *node, bool denies) {
    if (node->op == DW_OP_BLOCK)
        s->counters = 0;
    else if (node->op == DW_OP_PREDICATE)
        check_result(s->lint, node);
    else if (dw_op_aggregates(node->op))
        check_timepoint(s->lint, node);
    else if (dw_op_compares(node->op))
        check_threshold(s, node, denies);
    for (size_t i = 0; i < node->count; i++)
        walk(s, node->kids[i], denies != (node->op == DW_OP_NOT));
}

void lint_history(struct lint *l) {
    struct survey s = { .lint = l };
    find_fixed(&s, l->rule->condition);
    walk(&s, l->rule->condition, l->rule->forbids);
}
