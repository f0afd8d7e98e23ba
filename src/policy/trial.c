#include "policy/trial.h"

void trial_begin(struct trial *t, struct policy *p, const struct permit *q, int64_t now) {
    *t = (struct trial){ .policy = p, .permit = q };
    history_shape_supposed(&p->history, &t->asked, &q->event, now);
}

static void note_rule(struct question *question, size_t rule) {
    for (size_t i = 0; i < question->count; i++)
        if (question->rules[i] == rule)
            return;
    *ARENA_PUSH(question->arena, question->rules, question->count) = rule;
}

static bool passes_gate(struct trial *t, struct dw_decision decision, bool granted) {
    const struct rules *rules = &t->policy->rules;
    if (t->question && verdict_only_asks(rules, decision)) {
        for (size_t i = 0; i < decision.rule_count; i++)
            note_rule(t->question, decision.rules[i]);
        decision = dw_decision_without_forbids(decision);
    }
    t->decision = consent_waive(&t->permit->consent, rules, decision);
    return verdict_would_permit(t->decision, granted);
}

bool trial_passes(struct trial *t, struct dw_event *with, size_t count) {
    struct dw_engine *engine = t->policy->history.engine;
    const struct permit *q = t->permit;
    struct dw_supposition s = { .with = with, .with_count = count };
    if (!passes_gate(t, dw_engine_decide_as_if(engine, &t->asked.event, &s), q->granted))
        return false;
    if (!q->tool_gate)
        return true;
    if (!q->tool_gate->part.type.len)
        return false;
    struct shown tool;
    struct event asked = permit_whole_request(q);
    history_shape_tool(&tool, &asked, t->asked.event.time, &q->tool_gate->context);
    with[s.with_count++] = t->asked.event;
    return passes_gate(
        t, tool_gate_sift(q->tool_gate, dw_engine_decide_as_if(engine, &tool.event, &s)), true);
}
