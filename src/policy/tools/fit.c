#include "policy/tools/fit.h"

#include "base/text.h"
#include "policy/schema.h"

/* A `has` on the context. The validator takes one of an unknown attribute for false, so a misspelt
 * argument would turn its rule off. */
struct guard {
    const struct dw_node *node;
    const struct listed *tool; /* One of this server's for which it was evaluated, or null. */
    bool justified;
};

struct study {
    struct roster *roster;
    const struct dw_policy *policy; /* Loaded again, with the tools' types. */
    struct diags *diags;
    struct arena scratch;

    struct dw_uid action; /* At hand. */
    struct listed *tool;  /* The same, if it is this server's. */
    struct guard *guards; /* Of the rule at hand. */
    size_t guard_count;
};

static bool is_context(const struct dw_node *node, void *unused) {
    (void)unused;
    return node->op == DW_OP_CONTEXT;
}

static bool reads_every_input(const struct dw_rule *rule) {
    return !rule->action && dw_node_find(rule->condition, is_context, NULL);
}

static bool is_action(struct dw_uid action, void *wanted) {
    return dw_uid_eq(action, *(const struct dw_uid *)wanted);
}

static bool is_of_roster(struct dw_uid action, void *roster) {
    return schema_is_of_server(action, ((const struct roster *)roster)->server);
}

bool fit_is_optional(const struct dw_rule *rule, struct dw_uid tool) {
    return reads_every_input(rule) && !dw_rule_find_action(rule, is_action, &tool);
}

/* Null if `owner` is, or if its type has no such member. */
static struct use *use_member(struct study *s, struct use *owner, struct slice name) {
    const struct shape *shape = owner ? shape_member(owner->shape, name) : NULL;
    if (!shape)
        return NULL;
    for (size_t i = 0; i < owner->member_count; i++)
        if (owner->members[i].shape == shape)
            return &owner->members[i];
    struct use *fresh = ARENA_PUSH(&s->roster->arena, owner->members, owner->member_count);
    fresh->shape = shape;
    return fresh;
}

/* For `context` itself, gives its input. */
static struct use *use_path(struct study *s, const struct dw_node *node) {
    if (node->op == DW_OP_CONTEXT)
        return &s->tool->input;
    if (node->kids[0]->op == DW_OP_CONTEXT)
        return slice_is(node->name, "input") ? &s->tool->input : NULL;
    return use_member(s, use_path(s, node->kids[0]), node->name);
}

static void note_use(void *study, const struct dw_node *node, bool declared) {
    struct study *s = study;
    struct use *use = s->tool && declared ? use_path(s, node) : NULL;
    if (use && node->op != DW_OP_HAS)
        use->whole = true;
}

static void note_use_and_guard(void *study, const struct dw_node *node, bool declared) {
    struct study *s = study;
    note_use(s, node, declared);
    if (node->op != DW_OP_HAS)
        return;
    size_t at = 0;
    while (at < s->guard_count && s->guards[at].node != node)
        at++;
    if (at == s->guard_count)
        ARENA_PUSH(&s->scratch, s->guards, s->guard_count)->node = node;
    s->guards[at].justified |= declared || schema_is_of_box(s->action);
    if (s->tool)
        s->guards[at].tool = s->tool;
}

static void report_idle_guards(struct study *s) {
    for (const struct guard *g = s->guards; s->guard_count; g++, s->guard_count--) {
        if (g->justified || !g->tool)
            continue;
        const struct shape *input = &g->tool->tool.input;
        struct suggestion near = { .typed = g->node->name };
        for (size_t i = 0; i < input->member_count; i++)
            suggestion_offer(&near, slice_of(input->members[i].name));
        diag_add(s->diags, SEVERITY_ERROR, g->node->focus.len ? g->node->focus : g->node->span,
                 "the tool `%s` has no argument `%.*s`%s%.*s%s", g->tool->tool.name,
                 SLICE_ARG(g->node->name), near.best.len ? "; did you mean `" : "",
                 SLICE_ARG(near.best), near.best.len ? "`?" : "");
    }
    s->guards = NULL;
}

static struct listed *tool_of(const struct study *s, struct dw_uid action) {
    return is_of_roster(action, s->roster) ? roster_tool(s->roster, action.id) : NULL;
}

static bool note_predicate(const struct dw_node *node, void *study) {
    struct study *s = study;
    struct listed *tool = node->op == DW_OP_PREDICATE ? tool_of(s, node->value.entity) : NULL;
    for (size_t i = 0; tool && i < node->count; i++) {
        const struct dw_node *field = node->kids[i];
        struct use *use = slice_is(field->path.names[0], "input") ? &tool->input : NULL;
        for (size_t k = 1; k < field->path.count; k++)
            use = use_member(s, use, field->path.names[k]);
        if (use && (field->op == DW_OP_FIELD_LIKE || field->kids[0]->op != DW_OP_WILDCARD))
            use->whole = true;
    }
    return false;
}

/* For a rule that names one of this server's tools. */
static void check_strictly(struct study *s, size_t number) {
    const struct dw_rule *rule = dw_policy_rule(s->policy, number);
    if (!dw_rule_check(s->policy, number, BOX_ACTION(SLICE("")), NULL, s->diags))
        return;
    dw_node_find(rule->condition, note_predicate, s);
    for (size_t i = 0; i < dw_policy_action_count(s->policy); i++) {
        s->action = dw_policy_action(s->policy, i);
        s->tool = tool_of(s, s->action);
        if (dw_rule_reaches(s->policy, number, s->action) &&
            (schema_is_of_box(s->action) || !fit_is_optional(rule, s->action)))
            dw_rule_check(s->policy, number, s->action,
                          &(struct dw_reader){ note_use_and_guard, s }, s->diags);
    }
    report_idle_guards(s);
}

/* For a rule for every action. A permit changes no verdict at this gate, so it reads nothing. */
static void check_leniently(struct study *s, const struct dw_rule *rule, size_t number) {
    const char *first = NULL;
    size_t misfits = 0;
    for (s->tool = s->roster->tools; s->tool < s->roster->tools + s->roster->count; s->tool++) {
        SCOPED(diags_free) struct diags ignored = { 0 };
        struct dw_uid action = { s->roster->type, slice_of(s->tool->tool.name) };
        if (!fit_is_optional(rule, action))
            continue;
        if (rule->forbids && dw_rule_check(s->policy, number, action, NULL, &ignored)) {
            dw_rule_check(s->policy, number, action, &(struct dw_reader){ note_use, s }, &ignored);
            continue;
        }
        *ARENA_PUSH(&s->roster->arena, s->tool->excused, s->tool->excused_count) = number;
        if (rule->forbids && misfits++ == 0)
            first = s->tool->tool.name;
    }
    if (first)
        diag_warn(s->diags, rule->head,
                  "this rule does not see the arguments of the tool `%s`%s, whose types it does "
                  "not fit; to limit a tool, name its action",
                  first,
                  misfits > 1 ? arena_format(&s->scratch, " and %zu more", misfits - 1) : "");
}

/* Another server's tools have their types too where those are known to fit, so that a rule that
 * joins two servers is checked when the second one's list comes. */
static void add_named_tools(struct buf *text, const struct rules *rules, const struct roster *r,
                            bool under_study) {
    schema_begin_server(text, r->server);
    for (size_t i = 0; i < dw_policy_action_count(rules->policy); i++) {
        struct dw_uid action = dw_policy_action(rules->policy, i);
        if (!schema_is_of_server(action, r->server))
            continue;
        const struct listed *listed = r->misfit ? NULL : roster_tool(r, action.id);
        if (listed || !under_study)
            schema_add_tool(text, action.id, listed ? &listed->tool.input : NULL);
    }
    schema_end_server(text);
}

static bool any_rule(const struct rules *rules,
                     bool (*test)(const struct dw_rule *, struct roster *), struct roster *r) {
    for (size_t i = 0; i < rules->statement_count; i++)
        if (test(dw_policy_rule(rules->policy, i), r))
            return true;
    return false;
}

static bool names_a_tool(const struct dw_rule *rule, struct roster *r) {
    return dw_rule_find_action(rule, is_of_roster, r);
}

static bool names_a_missing_tool(struct dw_uid action, void *roster) {
    return is_of_roster(action, roster) && !roster_tool(roster, action.id);
}

/* The whole list also serves to suggest the tool that a misspelt name meant. */
static bool needs_whole_list(const struct dw_rule *rule, struct roster *r) {
    return (rule->forbids && reads_every_input(rule)) ||
           dw_rule_find_action(rule, names_a_missing_tool, r);
}

static struct dw_policy *load_with_types(struct study *s, const struct rules *rules,
                                         const struct gateway_config *gateway,
                                         const struct roster *all, bool whole_list) {
    SCOPED(buf_free) struct buf text = { 0 };
    schema_add_box(&text, gateway);
    for (const struct roster *r = all; r < all + gateway->server_count; r++) {
        if (r == s->roster && whole_list && r->count)
            roster_add_schema(r, &text);
        else
            add_named_tools(&text, rules, r, r == s->roster);
    }
    const struct dw_sources sources = { rules->source, schema_source(&s->scratch, &text),
                                        &box_event_schema, NULL };
    SCOPED(diags_free) struct diags d = { 0 }; /* Its warnings were given at the start. */
    struct dw_policy *p = dw_policy_load(&sources, &d);
    for (size_t i = 0; !p && i < d.count; i++)
        if (d.items[i].severity == SEVERITY_ERROR)
            diag_add(s->diags, SEVERITY_ERROR, (struct span){ 0 }, "the tools' schema: %s",
                     d.items[i].message);
    return p;
}

static const char *first_error(struct arena *a, const struct diags *d) {
    for (const struct diag *item = d->items; d->count && item < d->items + d->count; item++)
        if (item->severity == SEVERITY_ERROR)
            return item->file ? arena_format(a, "line %u, column %u: %s", item->line, item->column,
                                             item->message)
                              : arena_str(a, slice_of(item->message));
    return "there are too many complaints to show";
}

void fit_rules(const struct rules *rules, const struct gateway_config *gateway,
               const struct roster *all, struct roster *r, struct diags *d) {
    struct study s = { .roster = r, .diags = d };
    bool whole_list = any_rule(rules, needs_whole_list, r);
    bool typed = whole_list || any_rule(rules, names_a_tool, r);
    struct dw_policy *p = typed ? load_with_types(&s, rules, gateway, all, whole_list) : NULL;
    s.policy = p;
    for (size_t i = 0; (p || !typed) && i < rules->statement_count; i++) {
        const struct dw_rule *rule = dw_policy_rule(rules->policy, i);
        if (names_a_tool(rule, r))
            check_strictly(&s, i);
        if (reads_every_input(rule))
            check_leniently(&s, rule, i);
    }
    if (d->errors || (typed && !p))
        r->misfit = first_error(&r->arena, d);
    dw_policy_free(p);
    arena_free(&s.scratch);
}
