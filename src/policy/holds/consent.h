/* consent.h: what the operator has said of a request, and what that does to a decision. */
#pragma once

#include "policy/verdict.h"

/* Zeroed memory is that of a request that nobody was asked about. */
struct consent {
    enum answer answer;
    struct slice *rules; /* The names of the `@ask` rules that the operator was shown. */
    size_t count;
    struct verdict refusal; /* The verdict, if the answer is a refusal. */
};

static inline bool consent_refuses(const struct consent *c) {
    return c->answer != ANSWER_NONE && c->answer != ANSWER_APPROVED;
}

bool consent_covers(const struct consent *c, const struct rule_label *rule);

/* The decision without its forbids, if the operator has approved every one. */
struct dw_decision consent_waive(const struct consent *c, const struct rules *rules,
                                 struct dw_decision decision);

/* The result lives in `a`, and borrows from the rules only. */
struct consent consent_copy(struct arena *a, const struct consent *c);
