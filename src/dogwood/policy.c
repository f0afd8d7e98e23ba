#include "dogwood/check/obligation.h"
#include "dogwood/check/scope.h"
#include "dogwood/check/structure.h"
#include "dogwood/check/validate.h"
#include "dogwood/limits.h"
#include "dogwood/syntax/macro.h"
#include "dogwood/temporal/steps.h"
#include "dogwood/temporal/wary.h"

static void check_request_values(const struct dw_policy *p, const struct dw_node *formula,
                                 struct dw_report *report) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct dw_routine unused;
    if (!dw_lower(p, formula, &scratch, &unused))
        dw_report_add(report, formula->span, NULL,
                      "this passes the limit of %d request values and computed arrays in one block",
                      DW_MAX_REQUEST_VALUES);
}

static void prepare_rule(struct dw_policy *p, struct dw_expander *x, struct dw_rule *rule) {
    struct dw_node **parts[] = { &rule->principal, &rule->action, &rule->resource,
                                 &rule->condition };
    for (size_t i = 0; i < COUNT(parts); i++)
        if (*parts[i])
            *parts[i] = dw_expand(x, *parts[i]);
    if (!rule->condition)
        return;
    size_t errors = x->report->errors, first_block = p->block_count;
    dw_structure_check(p, rule->condition, x->report);
    dw_events_pin(&p->events, &p->arena, rule->condition);
    if (x->report->errors > errors)
        return;
    dw_mark_wary(rule);
    for (size_t i = first_block; i < p->block_count; i++)
        check_request_values(p, p->blocks[i].formula, x->report);
}

/* Pins tie a predicate to the request being decided, so an obligation gets none. */
static void add_obligation(struct dw_policy *p, struct dw_expander *x, struct dw_rule statement) {
    size_t number = p->obligation_count, place = p->rule_count + number, end = place;
    struct dw_node *node = dw_expand(x, statement.condition);
    statement.condition = node && dw_obligation_check_shape(node, x->report) ? node : NULL;
    *ARENA_PUSH(&p->arena, p->rules, end) = statement;
    struct dw_obligation o = { 0 };
    if (statement.condition)
        o = (struct dw_obligation){ .seconds = node->kids[0]->value.number,
                                    .expected = node->kids[1],
                                    .trigger = node->kids[2] };
    if (!dw_rule_annotation(p, place, "id", &o.id) || !o.id.len)
        o.id = slice_of(arena_format(&p->arena, "obligation_%zu", number));
    *ARENA_PUSH(&p->arena, p->obligations, p->obligation_count) = o;
}

/* Keeps the rules that parse. False if a schema has an error, or if macros expand too far. */
static bool read_sources(struct dw_policy *p, const struct dw_sources *sources,
                         struct dw_report *report) {
    struct dw_file file, library;
    const struct source *events =
        sources->event_schema ? sources->event_schema : &dw_default_events;
    bool sound = dw_schema_load(sources->action_schema, &p->arena, report, &p->schema);
    sound = dw_events_load(events, &p->arena, report, &p->events) && sound;
    dw_parse_file(sources->macros ? sources->macros : &dw_default_macros, &p->arena, report,
                  &library);
    dw_parse_file(sources->policy, &p->arena, report, &file);

    struct dw_expander x = { &p->arena, report, &file, &library, 0, 0 };
    p->rules = file.rules;
    p->rule_count = file.rule_count;
    for (size_t i = 0; i < p->rule_count; i++)
        prepare_rule(p, &x, &p->rules[i]);
    for (size_t i = 0; i < file.obligation_count; i++)
        add_obligation(p, &x, file.obligations[i]);
    return sound && x.nodes <= DW_MAX_NODES;
}

struct dw_policy *dw_policy_load(const struct dw_sources *sources, struct diags *d) {
    struct dw_policy *p = xcalloc(1, sizeof *p);
    struct dw_report report = { .diags = d };
    if (!read_sources(p, sources, &report) || report.errors) {
        dw_policy_free(p);
        return NULL;
    }
    for (size_t i = 0; i < p->block_count; i++) {
        int64_t horizon = dw_node_horizon(p->blocks[i].formula);
        if (horizon > p->horizon)
            p->horizon = horizon;
    }
    return p;
}

/* The policy is read afresh, so that one with rules missing never leaves this file. */
void dw_policy_validate_remains(const struct dw_sources *sources, struct diags *d) {
    struct dw_policy *p = xcalloc(1, sizeof *p);
    SCOPED(diags_free) struct diags reported = { 0 };
    if (read_sources(p, sources, &(struct dw_report){ .diags = &reported }))
        dw_validate_rules(p, d);
    dw_policy_free(p);
}

struct action_search {
    dw_action_visitor *visit;
    void *context;
};

static bool offer_action(const struct dw_node *node, void *context) {
    const struct action_search *search = context;
    return node->value.kind == DW_ENTITY && dw_is_action_type(node->value.entity.type) &&
           search->visit(node->value.entity, search->context);
}

bool dw_rule_find_action(const struct dw_rule *rule, dw_action_visitor *visit, void *context) {
    struct action_search search = { visit, context };
    return dw_node_find(rule->action, offer_action, &search) ||
           dw_node_find(rule->condition, offer_action, &search);
}

void dw_sources_find_action(const struct dw_sources *sources, dw_action_visitor *visit,
                            void *context) {
    struct dw_policy *p = xcalloc(1, sizeof *p);
    SCOPED(diags_free) struct diags ignored = { 0 };
    read_sources(p, sources, &(struct dw_report){ .diags = &ignored });
    for (size_t i = 0; i < dw_policy_statement_count(p); i++)
        if (dw_rule_find_action(&p->rules[i], visit, context))
            break;
    dw_policy_free(p);
}

bool dw_policy_validate(const struct dw_policy *p, struct diags *d) {
    return dw_validate_rules(p, d);
}

void dw_policy_free(struct dw_policy *p) {
    if (p)
        arena_free(&p->arena);
    free(p);
}

size_t dw_policy_rule_count(const struct dw_policy *p) {
    return p->rule_count;
}

size_t dw_policy_statement_count(const struct dw_policy *p) {
    return p->rule_count + p->obligation_count;
}

const struct dw_rule *dw_policy_rule(const struct dw_policy *p, size_t rule) {
    return &p->rules[rule];
}

bool dw_rule_forbids(const struct dw_policy *p, size_t rule) {
    return p->rules[rule].forbids;
}

struct span dw_rule_span(const struct dw_policy *p, size_t rule) {
    return p->rules[rule].span;
}

bool dw_rule_annotation(const struct dw_policy *p, size_t rule, const char *name,
                        struct slice *value) {
    const struct dw_rule *r = &p->rules[rule];
    for (size_t i = 0; i < r->annotation_count; i++)
        if (slice_is(r->annotations[i].name, name)) {
            *value = r->annotations[i].value;
            return true;
        }
    return false;
}

int64_t dw_policy_horizon(const struct dw_policy *p) {
    return p->horizon;
}

bool dw_policy_decides(const struct dw_policy *p, struct slice kind) {
    const struct dw_event_kind *found = dw_events_kind(&p->events, kind);
    return found && found->decides;
}

size_t dw_policy_action_count(const struct dw_policy *p) {
    return p->schema.actions.count;
}

struct dw_uid dw_policy_action(const struct dw_policy *p, size_t index) {
    return p->schema.actions.items[index].uid;
}

bool dw_rule_reaches(const struct dw_policy *p, size_t rule, struct dw_uid action) {
    const struct dw_declaration *found = dw_table_find(&p->schema.actions, action);
    return found && !p->rules[rule].obliges && dw_scope_reaches(&p->schema, &p->rules[rule], found);
}

struct field_query {
    struct dw_uid action;
    const char *path;
};

static bool matches_field(const struct dw_node *node, void *context) {
    const struct field_query *query = context;
    if (node->op != DW_OP_PREDICATE || !dw_uid_eq(node->value.entity, query->action))
        return false;
    for (size_t i = 0; i < node->count; i++)
        if (dw_path_is(node->kids[i]->path, query->path))
            return true;
    return false;
}

/* If `node` is a path from `context` that `path` begins with, consumes that much of `path`. */
static bool follows(const struct dw_node *node, struct slice *path) {
    if (node->op != DW_OP_ATTRIBUTE && node->op != DW_OP_HAS)
        return node->op == DW_OP_CONTEXT;
    return follows(node->kids[0], path) && slice_skip(path, node->name) &&
           (path->len == 0 || slice_skip(path, SLICE(".")));
}

/* A record that is used whole, as in a comparison, has all its fields read. */
static bool reads_context(const struct dw_node *node, const char *path, bool used_whole) {
    struct slice rest = slice_of(path);
    if (follows(node, &rest) && (rest.len == 0 || (used_whole && node->op != DW_OP_HAS)))
        return true;
    for (size_t i = 0; i < node->count; i++)
        if (reads_context(node->kids[i], path,
                          node->op != DW_OP_ATTRIBUTE && node->op != DW_OP_HAS))
            return true;
    return false;
}

bool dw_policy_reads(const struct dw_policy *p, struct dw_uid action, const char *path) {
    struct field_query query = { action, path };
    for (size_t i = 0; i < dw_policy_statement_count(p); i++)
        if (dw_node_find(p->rules[i].condition, matches_field, &query) ||
            (dw_rule_reaches(p, i, action) && reads_context(p->rules[i].condition, path, true)))
            return true;
    return false;
}
