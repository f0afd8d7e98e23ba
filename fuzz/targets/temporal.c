/* The input's sections are a temporal formula, a trace and perhaps an event schema. The engine must
 * agree with the unit tests' oracle, which evaluates the formula by its definition. */
#include "../tests/unit/dogwood/oracle.h"
#include "dogwood/program.h"
#include "dogwood/trace/trace.h"
#include "fuzz.h"

/* The oracle's time is exponential in the last two. */
enum { EVENTS_MAX = 12, VARIABLES_MAX = 4, PAST_OPERATORS_MAX = 4 };

static const struct source schema = {
    "schema",
    SLICE_INIT("entity U; action a, b appliesTo { principal: U, resource: U,\n"
               "  context: { input: { n: Long, s: String } } };"),
};

static bool passes_limit(const struct dw_node *node, void *count) {
    return dw_op_looks_back(node->op) && ++*(size_t *)count > PAST_OPERATORS_MAX;
}

/* The text may have closed the block and gone on. */
static bool is_one_small_block(const struct dw_policy *p) {
    size_t operators = 0;
    return p->rule_count == 1 && p->rules[0].condition->count == 1 &&
           p->blocks[0].variable_count <= VARIABLES_MAX &&
           !dw_node_find(p->blocks[0].formula, passes_limit, &operators);
}

struct events {
    struct source lines[EVENTS_MAX];
    struct dw_trace traces[EVENTS_MAX]; /* One each, since the oracle borrows for good. */
    struct dw_event items[EVENTS_MAX];
    size_t count;
    bool ordered;
};

static void events_free(struct events *all) {
    for (size_t i = 0; i < EVENTS_MAX; i++)
        dw_trace_close(&all->traces[i]);
}

static void read_events(struct events *all, struct slice text) {
    SCOPED(diags_free) struct diags d = { 0 };
    all->ordered = true;
    for (struct slice line; all->count < EVENTS_MAX && slice_cut(&text, '\n', &line);) {
        size_t n = all->count;
        all->lines[n] = (struct source){ "trace", line };
        dw_trace_close(&all->traces[n]);
        all->traces[n] = dw_trace_open(&all->lines[n]);
        struct dw_event *event = &all->items[n];
        if (!dw_trace_next(&all->traces[n], event, &d))
            continue;
        if (event->context.record.count == 0) /* So that a short line makes a whole request. */
            event->context = event->logged;
        all->ordered &= n == 0 || event->time >= all->items[n - 1].time;
        all->count++;
    }
}

static void compare(const struct dw_policy *p, const struct events *all) {
    struct oracle *oracle = oracle_new(p);
    struct dw_engine *engine = (all->ordered ? dw_engine_new : dw_engine_new_unordered)(p, 1);
    for (const struct dw_event *event = all->items; event < all->items + all->count; event++) {
        oracle_observe(oracle, event);
        dw_engine_observe(engine, event);
        if (!dw_policy_decides(p, event->kind))
            continue;
        struct dw_decision d = dw_engine_decide(engine, event);
        REQUIRE(d.error_count ? d.errors[0].rule == SIZE_MAX : d.allow == oracle_holds(oracle, 0));
    }
    dw_engine_free(engine);
    oracle_free(oracle);
}

void fuzz_one(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(events_free) struct events all = { 0 };
    struct slice formula = fuzz_section(&a, &input), trace = fuzz_section(&a, &input);
    const struct source events = { "events", input };
    const struct source rules = { "policy",
                                  slice_of(arena_format(&a, "permit () when temporal { %.*s\n};",
                                                        SLICE_ARG(formula))) };
    struct dw_policy *p = dw_policy_load(
        &(struct dw_sources){ &rules, &schema, input.len ? &events : NULL, NULL }, &d);
    if (!p)
        return;
    if (is_one_small_block(p)) {
        read_events(&all, trace);
        compare(p, &all);
    }
    dw_policy_free(p);
}
