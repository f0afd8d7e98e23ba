#include "policy/holds/consent.h"

bool consent_covers(const struct consent *c, const struct rule_label *rule) {
    for (size_t i = 0; c->answer == ANSWER_APPROVED && rule->ask_seconds && i < c->count; i++)
        if (slice_eq(c->rules[i], rule->name))
            return true;
    return false;
}

struct dw_decision consent_waive(const struct consent *c, const struct rules *rules,
                                 struct dw_decision decision) {
    for (size_t i = 0; i < decision.rule_count; i++)
        if (!consent_covers(c, &rules->labels[decision.rules[i]]))
            return decision;
    return dw_decision_without_forbids(decision);
}

struct consent consent_copy(struct arena *a, const struct consent *c) {
    struct consent copy = *c;
    copy.rules = arena_alloc(a, c->count, sizeof *copy.rules);
    for (size_t i = 0; i < c->count; i++)
        copy.rules[i] = c->rules[i];
    copy.refusal.rules = copy.rules;
    copy.refusal.reason = arena_copy(a, c->refusal.reason);
    return copy;
}
