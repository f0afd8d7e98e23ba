#include "dogwood/engine.h"

#include "dogwood/check/scope.h"
#include "dogwood/eval/entities.h"
#include "dogwood/eval/eval.h"
#include "dogwood/sieve.h"

enum { MAX_GUESSES = 6 }; /* Blocks in doubt, in one rule. */

/* What concerns one action. */
struct concern {
    size_t *rules; /* Those whose scope admits it. */
    size_t rule_count;
};

struct dw_engine {
    const struct dw_policy *policy;
    struct dw_history *history;
    const struct concern *newest; /* For the event observed last. */
    struct arena arena, scratch;  /* The scratch lasts for one decision. */
    /* One for each declared action, and a last one for all others, which lists every rule. */
    struct concern *concerns;
    struct dw_sieve sieve;
    struct dw_gate *gates; /* By rule. */
    size_t *permits, *forbids;
    struct dw_rule_error *errors;
};

static struct dw_engine *engine_new(const struct dw_policy *p, int64_t ticks_per_second,
                                    bool ordered) {
    const struct dw_table *actions = &p->schema.actions;
    struct dw_engine *engine = xcalloc(1, sizeof *engine);
    struct arena *a = &engine->arena;
    engine->policy = p;
    engine->history = dw_history_new(p, ticks_per_second, ordered);
    engine->concerns = arena_alloc(a, actions->count + 1, sizeof *engine->concerns);
    engine->permits = arena_alloc(a, p->rule_count, sizeof *engine->permits);
    engine->forbids = arena_alloc(a, p->rule_count, sizeof *engine->forbids);
    engine->errors = arena_alloc(a, p->rule_count + 1, sizeof *engine->errors);
    engine->gates = arena_alloc(a, p->rule_count, sizeof *engine->gates);
    for (size_t r = 0; r < p->rule_count; r++)
        engine->gates[r] = dw_sieve_gate(&engine->sieve, a, &p->rules[r]);
    for (size_t i = 0; i <= actions->count; i++)
        for (size_t r = 0; r < p->rule_count; r++)
            if (i == actions->count ||
                dw_scope_admits_action(&p->schema, &p->rules[r], actions->items[i].uid))
                *ARENA_PUSH(a, engine->concerns[i].rules, engine->concerns[i].rule_count) = r;
    return engine;
}

struct dw_engine *dw_engine_new(const struct dw_policy *p, int64_t ticks_per_second) {
    return engine_new(p, ticks_per_second, true);
}

struct dw_engine *dw_engine_new_unordered(const struct dw_policy *p, int64_t ticks_per_second) {
    return engine_new(p, ticks_per_second, false);
}

void dw_engine_free(struct dw_engine *engine) {
    if (!engine)
        return;
    dw_history_free(engine->history);
    arena_free(&engine->arena);
    arena_free(&engine->scratch);
    free(engine);
}

bool dw_engine_observe(struct dw_engine *engine, const struct dw_event *event) {
    const struct dw_policy *p = engine->policy;
    const struct dw_declaration *action = dw_table_find(&p->schema.actions, event->action);
    engine->newest = &engine->concerns[dw_action_number(p, action)];
    return dw_history_observe(engine->history, event, action);
}

bool dw_engine_observe_kept(struct dw_engine *engine, const struct dw_event *event, struct arena *a,
                            const struct dw_receipt **receipt) {
    bool matters = dw_engine_observe(engine, event);
    *receipt = matters ? dw_history_receipt(engine->history, a) : NULL;
    return matters;
}

bool dw_engine_would_watch(struct dw_engine *engine, const struct dw_event *event) {
    return dw_history_would_watch(engine->history, event,
                                  dw_table_find(&engine->policy->schema.actions, event->action));
}

static const char *request_fault(struct dw_engine *engine, const struct dw_event *event) {
    if (!engine->newest)
        return "the request is not in the history";
    if (event->principal.kind != DW_ENTITY)
        return "the request has no principal";
    if (event->resource.kind != DW_ENTITY)
        return "the request has no resource";
    return dw_entities_fault(&engine->policy->schema, event, &engine->scratch);
}

static bool passes_tests(struct dw_evaluator *e, const struct dw_rule *rule, bool action_admitted) {
    const struct dw_node *tests[] = { rule->principal, action_admitted ? NULL : rule->action,
                                      rule->resource, rule->condition };
    bool truth = true;
    for (size_t i = 0; truth && i < COUNT(tests); i++)
        if (tests[i] && !dw_eval_test(e, tests[i], &truth))
            return false;
    return truth;
}

/* Where blocks are in doubt, a forbid holds if any answers would make it, and a permit only if all
 * would. It fails if any would make it fail. */
static bool rule_holds(struct dw_evaluator *e, const struct dw_rule *rule, bool action_admitted) {
    bool some = false, all = true;
    const char *error = NULL;
    for (unsigned guesses = 0, most = 0; guesses < 1u << most; guesses++) {
        e->guesses = guesses;
        e->guessed = 0;
        e->error = NULL;
        bool holds = passes_tests(e, rule, action_admitted);
        if (e->guessed > MAX_GUESSES)
            return rule->forbids;
        most = e->guessed > most ? e->guessed : most;
        error = error ? error : e->error;
        some |= holds;
        all &= holds;
    }
    e->error = error;
    return rule->forbids ? some : all;
}

static struct dw_decision refuse(struct dw_engine *engine, const char *fault) {
    engine->errors[0] = (struct dw_rule_error){ SIZE_MAX, fault };
    return (struct dw_decision){ .errors = engine->errors, .error_count = 1 };
}

struct dw_decision dw_engine_decide(struct dw_engine *engine, const struct dw_event *event) {
    const struct dw_policy *p = engine->policy;
    struct dw_decision d = { .rules = engine->forbids,
                             .errors = engine->errors,
                             .permits = engine->permits };
    arena_reset(&engine->scratch);
    const char *fault = request_fault(engine, event);
    if (fault)
        return refuse(engine, fault);
    const struct concern *concern = engine->newest;
    bool declared = concern != &engine->concerns[p->schema.actions.count];
    dw_sieve_begin(&engine->sieve);
    for (size_t i = 0; i < concern->rule_count; i++) {
        size_t r = concern->rules[i];
        if (!dw_sieve_passes(&engine->sieve, engine->gates[r], event))
            continue;
        struct dw_evaluator e = { p, event, engine->history, .scratch = &engine->scratch };
        bool holds = rule_holds(&e, &p->rules[r], declared);
        if (e.error)
            engine->errors[d.error_count++] = (struct dw_rule_error){ r, e.error };
        if (holds && p->rules[r].forbids)
            engine->forbids[d.rule_count++] = r;
        else if (holds)
            engine->permits[d.permit_count++] = r;
    }
    if (!dw_engine_is_sound(engine))
        return refuse(engine, "part of the saved history could not be read");
    return d.rule_count ? d : dw_decision_without_forbids(d);
}

struct dw_decision dw_engine_decide_as_if(struct dw_engine *engine, const struct dw_event *event,
                                          const struct dw_supposition *supposing) {
    const struct concern *newest = engine->newest;
    dw_history_suppose(engine->history, supposing->without, supposing->without_count);
    for (size_t i = 0; i < supposing->with_count; i++)
        dw_engine_observe(engine, &supposing->with[i]);
    dw_engine_observe(engine, event);
    struct dw_decision d = dw_engine_decide(engine, event);
    dw_history_undo(engine->history);
    engine->newest = newest;
    return d;
}

void dw_engine_advance(struct dw_engine *engine, int64_t time) {
    engine->newest = NULL;
    dw_history_advance(engine->history, time);
}

size_t dw_engine_save(struct dw_engine *engine, struct buf *head) {
    return dw_history_save(engine->history, head);
}

bool dw_engine_copy_page(struct dw_engine *engine, size_t page, void *out) {
    return dw_history_copy_page(engine->history, page, out);
}

bool dw_engine_restore(struct dw_engine *engine, struct slice head, dw_page_reader *read,
                       void *context) {
    return dw_history_restore(engine->history, head, read, context);
}

bool dw_engine_is_sound(const struct dw_engine *engine) {
    return dw_history_is_sound(engine->history);
}
