/* lint_obligations.c: obligations, and the rules that look for their misses. */
#include "base/text.h"
#include "dogwood/obligation.h"
#include "policy/lint_rule.h"
#include "policy/schema.h"

#define ONLY_A_RESPONSE \
    "policy misuses `obligation:missed`: it is never requested or decided, and has only a " \
    "`::response`"

static void check_id(struct lint *l, const struct dw_node *field) {
    bool is_like = field->op == DW_OP_FIELD_LIKE;
    if (!dw_path_is(field->path, "input.id") ||
        (!is_like && field->kids[0]->value.kind != DW_STRING))
        return;
    struct suggestion near = { .typed = is_like ? SLICE("") : field->kids[0]->value.string };
    for (size_t i = 0; i < dw_policy_obligation_count(l->policy); i++) {
        struct slice id = dw_policy_obligation(l->policy, i)->id;
        if (is_like ? dw_pattern_matches(field->pattern, id) : slice_eq(near.typed, id))
            return;
        if (!is_like)
            suggestion_offer(&near, id);
    }
    SCOPED(buf_free) struct buf meant = { 0 };
    text_add_inert(&meant, near.best, SIZE_MAX);
    lint_warn(l, is_like ? field->span : field->kids[0]->span,
              "no obligation in this policy has such an id%s%s%s",
              meant.len ? "; did you mean \"" : "", buf_str(&meant), meant.len ? "\"?" : "");
}

static bool check_miss(const struct dw_node *node, void *lint) {
    struct lint *l = lint;
    if (node->value.kind != DW_ENTITY || !dw_uid_eq(node->value.entity, BOX_MISSED))
        return false;
    if (node->op != DW_OP_PREDICATE)
        lint_report(l, SEVERITY_ERROR, node->span,
                    ONLY_A_RESPONSE
                    "; look for that with `formerly`, in a rule for another action");
    else if (slice_is(node->name, "request") || slice_is(node->name, "error"))
        lint_report(l, SEVERITY_ERROR, node->focus, ONLY_A_RESPONSE);
    else if (dw_policy_obligation_count(l->policy) == 0)
        lint_warn(l, node->span, "this policy has no obligation to miss");
    else
        for (size_t i = 0; i < node->count; i++)
            check_id(l, node->kids[i]);
    return false;
}

void lint_obligations(struct lint *l) {
    dw_node_find(l->rule->action, check_miss, l);
    dw_node_find(l->rule->condition, check_miss, l);
    const struct dw_node *expected = l->rule->obliges ? l->rule->condition->kids[1] : NULL;
    if (expected && slice_is(expected->name, "request"))
        lint_warn(l, expected->focus,
                  "a `::request` is recorded even if it is denied, so a refused attempt meets this "
                  "obligation; expect the `::response`");
}
