#include "dogwood/check/validate.h"

#include "dogwood/check/checker.h"
#include "dogwood/check/obligation.h"

/* A rule's blocks are consecutive. */
struct block_range {
    size_t first, count;
};

static void check_names(struct dw_checker *c, const struct dw_node *node,
                        struct block_range *blocks) {
    if (!node)
        return;
    if (node->op == DW_OP_OBLIGATION) {
        dw_check_obligation(c, node);
        return;
    }
    if (node->op == DW_OP_BLOCK) {
        if (node->index != DW_BROKEN_BLOCK && blocks->count++ == 0)
            blocks->first = node->index;
        dw_check_block(c, node);
        return;
    }
    /* As in Cedar, every namespace has an `Action` type, even one that declares no action. */
    if (node->op == DW_OP_IS && !dw_is_action_type(node->name))
        dw_schema_check_type(&c->policy->schema, node->name, node->focus, &c->report);
    else if (node->value.kind == DW_ENTITY)
        dw_schema_check_uid(&c->policy->schema, node->value.entity, node->span, &c->report);
    for (size_t i = 0; i < node->count; i++)
        check_names(c, node->kids[i], blocks);
}

/* Cedar types the list as a set, and each namespace has an `Action` type of its own. */
static void check_action_list(struct dw_checker *c, const struct dw_node *list) {
    for (size_t i = 1; i < list->count; i++)
        if (!slice_eq(list->kids[i]->value.entity.type, list->kids[0]->value.entity.type)) {
            dw_report_add(
                &c->report, list->kids[i]->span, NULL,
                "one list cannot mix the actions of two namespaces; write a rule for each");
            return;
        }
}

/* Returns whether the rule can hold for some request with this action. */
static bool check_action(struct dw_checker *c, const struct dw_rule *rule,
                         const struct dw_declaration *action, struct block_range blocks) {
    const struct dw_schema *schema = &c->policy->schema;
    struct dw_target first = { 0 };
    bool possible = false;
    c->several_principals = dw_scope_admits_several(schema, rule->principal, action->principals,
                                                    action->principal_count);
    c->several_resources =
        dw_scope_admits_several(schema, rule->resource, action->resources, action->resource_count);
    for (size_t i = 0; i < action->principal_count * action->resource_count && dw_checker_step(c);
         i++) {
        c->target =
            (struct dw_target){ action, action->principals[i / action->resource_count].target,
                                action->resources[i % action->resource_count].target };
        if (!dw_scope_admits_type(schema, rule->principal, c->target.principal) ||
            !dw_scope_admits_type(schema, rule->resource, c->target.resource))
            continue;
        if (!first.action)
            first = c->target;
        /* A condition is missing if its macros could not be expanded. */
        if (!rule->condition || dw_check_condition(c, rule->condition) != DW_NEVER)
            possible = true;
        for (size_t k = 0; k < blocks.count; k++)
            dw_check_block_types(c, &c->policy->blocks[blocks.first + k], &first);
        arena_reset(&c->scratch);
    }
    return possible;
}

static struct block_range check_rule_names(struct dw_checker *c, const struct dw_rule *rule) {
    struct block_range blocks = { 0 };
    const struct dw_node *parts[] = { rule->principal, rule->action, rule->resource,
                                      rule->condition };
    for (size_t i = 0; i < COUNT(parts); i++)
        check_names(c, parts[i], &blocks);
    return blocks;
}

static void report_too_many_steps(struct dw_checker *c, const struct dw_rule *rule) {
    dw_report_add(&c->report, rule->head, NULL,
                  "checking passes the limit of %d steps here; narrow the rules' scopes",
                  DW_MAX_CHECK_STEPS);
}

static void check_rule(struct dw_checker *c, const struct dw_rule *rule) {
    const struct dw_schema *schema = &c->policy->schema;
    size_t errors = c->report.errors;
    struct block_range blocks = check_rule_names(c, rule);
    if (rule->action && c->report.errors == errors)
        check_action_list(c, rule->action->kids[1]);
    bool reaches = false, possible = false;
    size_t listed = rule->action ? rule->action->kids[1]->count : 0;
    for (size_t i = 0; i < schema->actions.count && dw_checker_step(c); i++) {
        const struct dw_declaration *action = &schema->actions.items[i];
        c->steps += listed + (action->principal_count + action->resource_count) / 4;
        if (dw_scope_reaches(schema, rule, action)) {
            reaches = true;
            possible = check_action(c, rule, action, blocks) || possible;
        }
    }
    if (c->steps > DW_MAX_CHECK_STEPS)
        report_too_many_steps(c, rule);
    else if (c->report.errors == errors && !reaches)
        dw_report_add(&c->report, rule->head, NULL,
                      "no action in this scope applies to such a principal and resource");
    else if (c->report.errors == errors && !possible)
        diag_warn(c->report.diags, rule->head,
                  "this rule never applies: its condition is false for every request in its scope");
}

static void check_obligation(struct dw_checker *c, const struct dw_rule *statement) {
    size_t errors = c->report.errors;
    check_rule_names(c, statement);
    arena_reset(&c->scratch);
    if (c->steps > DW_MAX_CHECK_STEPS)
        report_too_many_steps(c, statement);
    else if (c->report.errors == errors && statement->condition &&
             dw_obligation_renews_itself(statement->condition))
        diag_warn(c->report.diags, statement->head,
                  "every event that meets this obligation opens it again, so once open it always "
                  "ends in a miss");
}

bool dw_validate_rules(const struct dw_policy *p, struct diags *d) {
    struct dw_checker c = { .policy = p, .report.diags = d };
    for (size_t i = 0; i < dw_policy_statement_count(p) && c.steps <= DW_MAX_CHECK_STEPS; i++)
        (p->rules[i].obliges ? check_obligation : check_rule)(&c, &p->rules[i]);
    arena_free(&c.scratch);
    return c.report.errors == 0;
}

bool dw_rule_check(const struct dw_policy *p, size_t number, struct dw_uid action,
                   const struct dw_reader *reader, struct diags *d) {
    struct dw_checker c = { .policy = p, .report.diags = d, .reader = reader };
    const struct dw_rule *rule = &p->rules[number];
    struct block_range blocks = check_rule_names(&c, rule);
    if (dw_rule_reaches(p, number, action))
        check_action(&c, rule, dw_table_find(&p->schema.actions, action), blocks);
    if (c.steps > DW_MAX_CHECK_STEPS)
        report_too_many_steps(&c, rule);
    arena_free(&c.scratch);
    return c.report.errors == 0;
}
