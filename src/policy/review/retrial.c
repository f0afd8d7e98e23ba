#include "policy/review/retrial.h"

#include "dogwood/foresee.h"
#include "policy/fields.h"
#include "policy/history/history.h"
#include "policy/tools/fit.h"

const char *ruling_name(enum ruling_kind kind) {
    return kind == RULING_PERMIT ? "permit" : kind == RULING_ASK ? "ask" : "deny";
}

struct retrial retrial_open(const struct config *c, const struct rules *rules) {
    return (struct retrial){ c, rules, past_of(c),
                             .engine = dw_engine_new(rules->policy, NANOSECONDS_PER_SECOND) };
}

void retrial_close(struct retrial *r) {
    dw_engine_free(r->engine);
    past_close(&r->past);
}

/* An approved request can still be denied, by what happened while it waited. */
static struct rehearing as_recorded(const struct moment *m) {
    bool permitted = moment_is(m, "verdict", "permit");
    bool asked =
        moment_string(m, "answer").len && (permitted || !moment_is(m, "answer", "approved"));
    enum ruling_kind was = asked ? RULING_ASK : permitted ? RULING_PERMIT : RULING_DENY;
    struct slice rule = moment_rule(m, asked ? "asked" : "rules");
    return (struct rehearing){
        .was = was,
        .now = was,
        .was_rule = rule,
        .rule = rule,
        .stands = !asked && (moment_is(m, "cause", "enforcement") || slice_is(rule, "<fault>")),
    };
}

static void rule_on(struct retrial *r, struct dw_decision decision, bool granted,
                    struct rehearing *h) {
    struct verdict v = verdict_of_decision(&r->past.arena, r->rules, decision, granted, SLICE(""));
    bool asks = verdict_only_asks(r->rules, decision) &&
                verdict_would_permit(dw_decision_without_forbids(decision), granted);
    h->now = asks ? RULING_ASK : v.cause == CAUSE_PERMITTED ? RULING_PERMIT : RULING_DENY;
    h->rule = v.rules[0];
    h->by_default = v.cause == CAUSE_NO_MATCH;
}

static bool is_optional(const struct retrial *r, size_t rule, struct dw_uid tool) {
    return rule != SIZE_MAX && fit_is_optional(dw_policy_rule(r->rules->policy, rule), tool);
}

/* The journal has a call's arguments, but not the tool's schema, which says what a rule for every
 * action sees of them. */
static void try_tool(struct retrial *r, const struct shown *tool, struct dw_decision decision,
                     struct rehearing *h) {
    while (decision.error_count && is_optional(r, decision.errors->rule, tool->event.action))
        decision.errors++, decision.error_count--;
    if (!decision.error_count && (decision.allow || !decision.rule_count))
        return;
    bool certain = false;
    for (size_t i = 0; !decision.allow && i < decision.rule_count; i++)
        certain |= !is_optional(r, decision.rules[i], tool->event.action);
    rule_on(r, decision, true, h);
    if (decision.error_count)
        h->doubt = "the rule fails on the arguments as they were recorded";
    else if (!certain)
        h->doubt = "the rule applies only if the tool's schema declares the argument";
}

/* For a call that never reached the second gate, so that its arguments were not recorded. */
static void foresee_tool(struct retrial *r, struct event event, struct rehearing *h) {
    const struct gateway_config *g = &r->config->gateway;
    for (size_t i = 0; i < g->server_count; i++)
        if (slice_is(event_string(&event, "server"), g->servers[i].name))
            event.tool.type =
                slice_of(arena_format(&r->past.arena, "%s::Action", g->servers[i].space));
    struct shown tool;
    history_shape_tool(&tool, &event, 0, &(struct dw_value){ .kind = DW_NULL });
    for (size_t i = 0; event.tool.type.len && i < r->rules->count; i++) {
        if (!dw_rule_forbids(r->rules->policy, i))
            continue;
        enum dw_truth truth = dw_rule_foresee(r->rules->policy, i, &tool.event);
        if (truth == DW_EITHER)
            h->doubt = "a rule tests the tool's arguments or history, and the call was refused "
                       "before those were recorded";
        if (truth != DW_ALWAYS)
            continue;
        h->rule = r->rules->labels[i].name;
        h->now = r->rules->labels[i].ask_seconds ? RULING_ASK : RULING_DENY;
        if (h->now == RULING_DENY) {
            h->doubt = NULL;
            return;
        }
    }
}

static bool still_asks(const struct rules *rules, struct slice name) {
    for (size_t i = 0; i < rules->count; i++)
        if (rules->labels[i].ask_seconds && slice_eq(rules->labels[i].name, name))
            return true;
    return false;
}

/* A change that rests on history may come from what the journal lacks, not from the policy. */
static void weigh_history(struct retrial *r, const struct shown *s, struct rehearing *h) {
    if (h->now == h->was || h->doubt || !rules_look_back(r->rules, s->event.action))
        return;
    if (r->has_gap &&
        history_time_before(s->event.time, dw_policy_horizon(r->rules->policy)) <= r->gap_time)
        h->doubt = "rules look back to events that have expired";
    else if (h->was == RULING_ASK && still_asks(r->rules, h->was_rule))
        h->doubt =
            "it was recorded when it was answered, and history may have changed as it waited";
}

static bool is_tool_call(const struct event *event) {
    return slice_is(event->action, "mcp:call") &&
           slice_is(event_string(event, "method"), "tools/call");
}

/* Shows the engine an event, as a run does. `h` is null unless it is to be decided. */
static void observe(struct retrial *r, const struct moment *m, struct rehearing *h) {
    struct event event =
        event_with_declared_fields(&r->past.arena, &m->entry.event, &r->config->gateway);
    struct shown first, tool;
    history_shape(&first, &event, m->time);
    dw_engine_observe(r->engine, &first.event);
    if (h)
        rule_on(r, dw_engine_decide(r->engine, &first.event),
                field_of(&m->members, "granted", DW_BOOL).truth, h);
    bool passes = h && h->now != RULING_DENY;
    if (event.tool.type.len) {
        history_shape_tool(&tool, &event, m->time, NULL);
        dw_engine_observe(r->engine, &tool.event);
        if (passes) {
            try_tool(r, &tool, dw_engine_decide(r->engine, &tool.event), h);
            weigh_history(r, &tool, h);
        }
    } else if (passes && is_tool_call(&event)) {
        foresee_tool(r, event, h);
    }
    /* A dial carries the answer that was given for its name. */
    if (passes && h->was == RULING_ASK && event_string(&event, "ip").len &&
        still_asks(r->rules, h->was_rule))
        h->now = RULING_ASK;
    if (h)
        weigh_history(r, &first, h);
}

/* A tool's call that the operator refuses is recorded without its arguments. So a held call is
 * tried where it was held, which is no event, and not again where it was answered. */
static struct rehearing try_held_call(struct retrial *r, const struct moment *m) {
    struct rehearing h = { .was = RULING_ASK, .was_rule = moment_rule(m, "rules") };
    struct shown first, tool;
    history_shape(&first, &m->entry.event, m->time);
    history_shape_tool(&tool, &m->entry.event, m->time, NULL);
    dw_engine_advance(r->engine, m->time);
    rule_on(r, dw_engine_decide_as_if(r->engine, &first.event, &(struct dw_supposition){ 0 }),
            false, &h);
    const struct dw_supposition after_first = { .with = &first.event, .with_count = 1 };
    if (h.now != RULING_DENY && m->entry.event.tool.type.len)
        try_tool(r, &tool, dw_engine_decide_as_if(r->engine, &tool.event, &after_first), &h);
    weigh_history(r, &tool, &h);
    weigh_history(r, &first, &h);
    return h;
}

enum journal_step retrial_next(struct retrial *r, struct moment *m, struct rehearing *out,
                               struct err *e) {
    enum journal_step step;
    while ((step = past_next(&r->past, m, e)) == JOURNAL_RECORD) {
        if (m->expired) {
            r->has_gap = true;
            r->gap_time = m->time;
        }
        bool is_call = is_tool_call(&m->entry.event);
        if (m->entry.kind == ENTRY_HELD && is_call) {
            *out = try_held_call(r, m);
            break;
        }
        if (m->entry.kind == ENTRY_REQUEST && !(is_call && moment_string(m, "answer").len)) {
            *out = as_recorded(m);
            observe(r, m, out->stands ? NULL : out);
            break;
        }
        if (entry_is_event(&m->entry))
            observe(r, m, NULL);
    }
    return step;
}
