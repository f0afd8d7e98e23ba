#include "dogwood/check/obligation.h"

#include "dogwood/check/structure.h"
#include "dogwood/syntax/grammar.h"

static bool check_pattern(const struct dw_node *term, struct dw_report *report) {
    if (term->op == DW_OP_LITERAL || term->op == DW_OP_WILDCARD || term->value.kind == DW_SET)
        return true;
    if (term->op == DW_OP_VARIABLE)
        return dw_error(report, term->span,
                        "an obligation has no variables, such as `%.*s`; put a string in quotes, "
                        "or write `*` for any value",
                        SLICE_ARG(dw_variable_name(term)));
    if (term->op == DW_OP_SET)
        return dw_error(report, term->span, "in an obligation, an array holds only literals");
    return dw_error(report, term->span,
                    "an obligation decides no request, so it has no `context`, `principal` or "
                    "`resource`; match a literal, `*` or a `like` pattern");
}

static bool check_side(const struct dw_node *side, struct dw_report *report) {
    if (side->op != DW_OP_PREDICATE)
        return dw_error(report, side->span, DW_ONE_PREDICATE);
    if (!dw_shape_check(side, report))
        return false;
    bool sound = true;
    for (size_t i = 0; i < side->count; i++)
        if (side->kids[i]->op == DW_OP_FIELD)
            sound = check_pattern(side->kids[i]->kids[0], report) && sound;
    return sound;
}

bool dw_obligation_check_shape(const struct dw_node *node, struct dw_report *report) {
    bool sound = check_side(node->kids[1], report);
    return check_side(node->kids[2], report) && sound;
}

static bool same_runs(const struct slice *a, size_t a_count, const struct slice *b,
                      size_t b_count) {
    size_t i = 0;
    while (i < a_count && i < b_count && slice_eq(a[i], b[i]))
        i++;
    return i == a_count && i == b_count;
}

/* Whether a field that fits the pattern `narrow` is sure to fit `wide`. */
static bool implies(const struct dw_node *narrow, const struct dw_node *wide) {
    if (!same_runs(narrow->path.names, narrow->path.count, wide->path.names, wide->path.count))
        return false;
    if (wide->op == DW_OP_FIELD)
        return wide->kids[0]->op == DW_OP_WILDCARD ||
               (narrow->op == DW_OP_FIELD && dw_node_alike(narrow->kids[0], wide->kids[0]));
    if (narrow->op == DW_OP_FIELD_LIKE)
        return same_runs(narrow->pattern.runs, narrow->pattern.count, wide->pattern.runs,
                         wide->pattern.count);
    const struct dw_value *literal = &narrow->kids[0]->value;
    return literal->kind == DW_STRING && dw_pattern_matches(wide->pattern, literal->string);
}

bool dw_obligation_renews_itself(const struct dw_node *node) {
    enum { FIELDS_MAX = 32 }; /* The search is quadratic, and serves only a warning. */
    const struct dw_node *expected = node->kids[1], *trigger = node->kids[2];
    if (!dw_uid_eq(expected->value.entity, trigger->value.entity) ||
        !slice_eq(expected->name, trigger->name) || trigger->count > FIELDS_MAX)
        return false;
    for (size_t i = 0; i < trigger->count; i++) {
        size_t k = 0;
        while (k < expected->count && !implies(expected->kids[k], trigger->kids[i]))
            k++;
        if (k == expected->count)
            return false;
    }
    return true;
}
