#include "dogwood/engine.h"

#include "dogwood/check/scope.h"
#include "dogwood/eval/entities.h"
#include "dogwood/eval/eval.h"
#include "dogwood/limits.h"

/* What concerns one action. */
struct concern {
    size_t *rules; /* Those whose scope admits it. */
    size_t rule_count;
    const struct dw_node **predicates;
    size_t predicate_count;
};

struct dw_engine {
    const struct dw_policy *policy;
    struct dw_history *history;
    bool observed;
    struct arena arena, scratch; /* The scratch lasts for one decision. */
    /* One for each declared action, and a last one for all others, which lists every rule. */
    struct concern *concerns;
    size_t *permits, *forbids;
    struct dw_rule_error *errors;
};

static struct concern *concern_for(const struct dw_engine *engine, struct dw_uid action) {
    const struct dw_table *actions = &engine->policy->schema.actions;
    const struct dw_declaration *found = dw_table_find(actions, action);
    return &engine->concerns[found ? (size_t)(found - actions->items) : actions->count];
}

static bool index_predicate(const struct dw_node *node, void *context) {
    struct dw_engine *engine = context;
    if (node->op == DW_OP_PREDICATE) {
        struct concern *concern = concern_for(engine, node->value.entity);
        *ARENA_PUSH(&engine->arena, concern->predicates, concern->predicate_count) = node;
    }
    return false;
}

struct dw_engine *dw_engine_new(const struct dw_policy *p, int64_t ticks_per_second) {
    const struct dw_table *actions = &p->schema.actions;
    struct dw_engine *engine = xcalloc(1, sizeof *engine);
    struct arena *a = &engine->arena;
    engine->policy = p;
    engine->history = dw_history_new(p, ticks_per_second);
    engine->concerns = arena_alloc(a, actions->count + 1, sizeof *engine->concerns);
    engine->permits = arena_alloc(a, p->rule_count, sizeof *engine->permits);
    engine->forbids = arena_alloc(a, p->rule_count, sizeof *engine->forbids);
    engine->errors = arena_alloc(a, p->rule_count + 1, sizeof *engine->errors);
    for (size_t i = 0; i <= actions->count; i++)
        for (size_t r = 0; r < p->rule_count; r++)
            if (i == actions->count ||
                dw_scope_admits_action(&p->schema, &p->rules[r], actions->items[i].uid))
                *ARENA_PUSH(a, engine->concerns[i].rules, engine->concerns[i].rule_count) = r;
    for (size_t i = 0; i < p->block_count; i++)
        dw_node_find(p->blocks[i].formula, index_predicate, engine);
    return engine;
}

void dw_engine_free(struct dw_engine *engine) {
    if (!engine)
        return;
    dw_history_free(engine->history);
    arena_free(&engine->arena);
    arena_free(&engine->scratch);
    free(engine);
}

/* Judges by the patterns that are the same for every request. */
static bool could_match(const struct dw_node *predicate, const struct dw_event *event) {
    if (!slice_eq(predicate->name, event->kind) ||
        !dw_uid_eq(predicate->value.entity, event->action))
        return false;
    for (size_t i = 0; i < predicate->count; i++) {
        const struct dw_node *field = predicate->kids[i];
        const struct dw_value *v =
            dw_value_at(&event->logged, field->path.names, field->path.count);
        if (!v)
            return false;
        if (field->op == DW_OP_FIELD_LIKE
                ? v->kind != DW_STRING || !dw_pattern_matches(field->pattern, v->string)
                : field->kids[0]->op == DW_OP_LITERAL && !dw_value_same(v, &field->kids[0]->value))
            return false;
    }
    return true;
}

/* An event that nothing can match still takes a timepoint, in the slice that its keys name. */
static void observe_keys_only(struct dw_engine *engine, const struct dw_event *event) {
    const struct dw_event_schema *events = &engine->policy->events;
    struct dw_field fields[DW_MAX_PINS];
    struct dw_event bare = *event;
    bare.logged = (struct dw_value){ .kind = DW_RECORD, .record.fields = fields };
    for (size_t k = 0; k < events->key_count; k++) {
        struct slice name = events->keys[k]->path.names[0];
        const struct dw_value *v = dw_value_member(&event->logged, name);
        if (v && !dw_value_member(&bare.logged, name))
            fields[bare.logged.record.count++] = (struct dw_field){ name, *v };
    }
    dw_history_observe(engine->history, &bare);
}

bool dw_engine_observe(struct dw_engine *engine, const struct dw_event *event) {
    const struct concern *concern = concern_for(engine, event->action);
    engine->observed = true;
    for (size_t i = 0; i < concern->predicate_count; i++)
        if (could_match(concern->predicates[i], event)) {
            dw_history_observe(engine->history, event);
            return true;
        }
    if (engine->policy->block_count)
        observe_keys_only(engine, event);
    return false;
}

static const char *request_fault(struct dw_engine *engine, const struct dw_event *event) {
    if (!engine->observed)
        return "the request is not in the history";
    if (event->principal.kind != DW_ENTITY)
        return "the request has no principal";
    if (event->resource.kind != DW_ENTITY)
        return "the request has no resource";
    return dw_entities_fault(&engine->policy->schema, event, &engine->scratch);
}

static bool rule_holds(struct dw_evaluator *e, const struct dw_rule *rule, bool action_admitted) {
    const struct dw_node *tests[] = { rule->principal, action_admitted ? NULL : rule->action,
                                      rule->resource, rule->condition };
    bool truth = true;
    for (size_t i = 0; truth && i < COUNT(tests); i++)
        if (tests[i] && !dw_eval_test(e, tests[i], &truth))
            return false;
    return truth;
}

struct dw_decision dw_engine_decide(struct dw_engine *engine, const struct dw_event *event) {
    const struct dw_policy *p = engine->policy;
    struct dw_decision d = { .rules = engine->forbids, .errors = engine->errors };
    arena_reset(&engine->scratch);
    const char *fault = request_fault(engine, event);
    if (fault) {
        engine->errors[d.error_count++] = (struct dw_rule_error){ SIZE_MAX, fault };
        return d;
    }
    const struct concern *concern = concern_for(engine, event->action);
    bool declared = concern != &engine->concerns[p->schema.actions.count];
    size_t permits = 0;
    for (size_t i = 0; i < concern->rule_count; i++) {
        size_t r = concern->rules[i];
        struct dw_evaluator e = { p, event, engine->history, &engine->scratch, NULL };
        if (!rule_holds(&e, &p->rules[r], declared)) {
            if (e.error)
                engine->errors[d.error_count++] = (struct dw_rule_error){ r, e.error };
        } else if (p->rules[r].forbids) {
            engine->forbids[d.rule_count++] = r;
        } else {
            engine->permits[permits++] = r;
        }
    }
    if (d.rule_count == 0 && permits > 0) {
        d.allow = true;
        d.rules = engine->permits;
        d.rule_count = permits;
    }
    return d;
}
