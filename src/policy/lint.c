#include "policy/lint_rule.h"
#include "policy/schema.h"

enum family lint_family(struct dw_uid action) {
    return !schema_is_of_box(action)                  ? FAMILY_TOOL
           : slice_starts(action.id, SLICE("fs:"))    ? FAMILY_FS
           : slice_starts(action.id, SLICE("shell:")) ? FAMILY_SHELL
                                                      : FAMILY_REST;
}

bool lint_note(struct lint *l, enum severity severity, struct span at) {
    l->refused = l->refused || severity == SEVERITY_ERROR;
    for (size_t i = 0; i < l->diags->count; i++) {
        const struct diag *old = &l->diags->items[i];
        if (old->severity == severity && old->start == at.start && old->len == at.len)
            return false;
    }
    return true;
}

struct slice lint_input_name(const struct dw_node *node) {
    if (node->op == DW_OP_ATTRIBUTE && dw_node_is_context(node->kids[0], "input"))
        return node->name;
    bool is_field = node->op == DW_OP_FIELD || node->op == DW_OP_FIELD_LIKE;
    if (is_field && node->path.count == 2 && slice_is(node->path.names[0], "input"))
        return node->path.names[1];
    return SLICE("");
}

static void check_scope(struct lint *l) {
    bool reserved = false, raised = false;
    l->families = 0;
    for (size_t i = 0; i < dw_policy_action_count(l->policy); i++) {
        struct dw_uid action = dw_policy_action(l->policy, i);
        if (!dw_rule_reaches(l->policy, l->index, action))
            continue;
        l->families |= lint_family(action);
        *(dw_uid_eq(action, BOX_ACTION(SLICE("fs:other"))) ? &reserved : &raised) = true;
    }
    if (reserved && !raised)
        lint_report(l, SEVERITY_ERROR, l->rule->head,
                    "policy names only a reserved action: nothing raises `fs:other`; use "
                    "`fs:read`, `fs:write`, `fs:delete` or `fs:move`");
    if (l->families == FAMILY_TOOL && !l->rule->forbids && l->rule->condition->count)
        lint_warn(l, l->rule->head,
                  "a tool's own action is allowed unless a rule forbids it, so this condition "
                  "limits nothing; write `forbid ... unless { ... }`");
}

/* From the widest permit to the narrowest. */
enum sort { UNCONDITIONAL, CONDITIONAL, TEMPORAL, NOT_A_PERMIT };

static bool is_block(const struct dw_node *node, void *context) {
    (void)context;
    return node->op == DW_OP_BLOCK;
}

bool lint_is_temporal(const struct dw_rule *rule) {
    return dw_node_find(rule->condition, is_block, NULL) != NULL;
}

static bool is_stranger(const struct dw_node *node, void *context) {
    (void)context;
    return node->value.kind == DW_ENTITY && !dw_uid_eq(node->value.entity, BOX_PRINCIPAL) &&
           !dw_uid_eq(node->value.entity, BOX_RESOURCE);
}

static enum sort sort_of(const struct dw_rule *rule) {
    if (rule->forbids || rule->obliges || dw_node_find(rule->principal, is_stranger, NULL) ||
        dw_node_find(rule->resource, is_stranger, NULL))
        return NOT_A_PERMIT;
    if (rule->condition->count == 0)
        return UNCONDITIONAL;
    return lint_is_temporal(rule) ? TEMPORAL : CONDITIONAL;
}

/* The widest permit for one action. */
struct rival {
    struct dw_uid action;
    size_t rule;
    enum sort sort;
};

static struct rival *find_rivals(const struct dw_policy *p, struct arena *a) {
    struct rival *rivals = arena_alloc(a, dw_policy_action_count(p), sizeof *rivals);
    for (size_t i = 0; i < dw_policy_action_count(p); i++)
        rivals[i] = (struct rival){ dw_policy_action(p, i), 0, NOT_A_PERMIT };
    for (size_t rule = 0; rule < dw_policy_rule_count(p); rule++) {
        enum sort sort = sort_of(dw_policy_rule(p, rule));
        for (size_t i = 0; i < dw_policy_action_count(p); i++)
            if (sort < rivals[i].sort && dw_rule_reaches(p, rule, rivals[i].action))
                rivals[i] = (struct rival){ rivals[i].action, rule, sort };
    }
    return rivals;
}

/* Permits add up, so one that looks at history limits nothing that another permits. */
static void check_cap(struct lint *l, const struct rival *rivals) {
    struct rival widest = { .sort = TEMPORAL };
    for (size_t i = 0; i < dw_policy_action_count(l->policy); i++)
        if (rivals[i].sort < widest.sort && dw_rule_reaches(l->policy, l->index, rivals[i].action))
            widest = rivals[i];
    if (widest.sort == UNCONDITIONAL)
        lint_report(l, SEVERITY_ERROR, l->rule->head,
                    "policy writes a cap as a permit: rule %zu permits every `%.*s`, so the "
                    "temporal condition of rule %zu limits nothing; make the cap a `forbid`",
                    widest.rule + 1, SLICE_ARG(widest.action.id), l->index + 1);
    else if (widest.sort == CONDITIONAL)
        lint_warn(l, l->rule->head,
                  "the temporal condition of rule %zu does not limit any `%.*s` that rule %zu "
                  "permits; if it is meant as a cap, make it a `forbid`",
                  l->index + 1, SLICE_ARG(widest.action.id), widest.rule + 1);
}

bool lint_policy(struct dw_policy *p, const char *home, struct arena *a, struct diags *d) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct lint l = { .policy = p, .home = home, .arena = a, .diags = d };
    const struct rival *rivals = find_rivals(p, &scratch);
    for (; l.index < dw_policy_statement_count(p); l.index++) {
        l.rule = dw_policy_rule(p, l.index);
        check_scope(&l);
        if (sort_of(l.rule) == TEMPORAL)
            check_cap(&l, rivals);
        lint_literals(&l);
        lint_history(&l);
        lint_obligations(&l);
    }
    return !l.refused;
}
