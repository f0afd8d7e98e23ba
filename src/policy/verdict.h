/* verdict.h: what a box makes of the engine's decision, and how it explains a denial. */
#pragma once

#include "dogwood/engine.h"
#include "policy/rules.h"

/* Zeroed memory denies. */
enum cause { CAUSE_FAULT, CAUSE_NO_MATCH, CAUSE_FORBIDDEN, CAUSE_ENFORCEMENT, CAUSE_PERMITTED };

/* What came of asking the operator. */
enum answer { ANSWER_NONE, ANSWER_APPROVED, ANSWER_DENIED, ANSWER_TIMEOUT, ANSWER_WITHDRAWN };

struct verdict {
    enum cause cause;
    const struct slice *rules; /* Every deciding rule, or what stands in for one. At least one. */
    size_t rule_count;
    bool by_grant;            /* Permitted, though by no rule. */
    struct slice description; /* The first rule's; may be empty. */
    struct slice reason;      /* The denial text, safe to show. Empty for a permit. */
    struct slice fault;       /* For the operator: why a request could not be evaluated. */

    enum answer answer;
    const struct slice *asked; /* With an answer, the rules that asked. */
    size_t asked_count;
};

/* Each result lives in `a`, and borrows from `rules` only. */
struct verdict verdict_of_decision(struct arena *a, const struct rules *rules,
                                   struct dw_decision decision, bool granted, struct slice subject);
struct verdict verdict_of_refusal(struct arena *a, const char *gate, const char *reason,
                                  struct slice subject);
struct verdict verdict_of_fault(struct arena *a, const char *fault, struct slice subject);

/* A fault that the caller can mend, so the text goes on with `problem`, a sentence. */
struct verdict verdict_of_bad_request(struct arena *a, const char *problem, struct slice subject);

/* Whether verdict_of_decision would permit. */
bool verdict_would_permit(struct dw_decision decision, bool granted);

/* Whether some rule forbids, and each that does has `@ask`. */
bool verdict_only_asks(const struct rules *rules, struct dw_decision decision);

/* The spellings of the journal and the records. */
const char *verdict_name(const struct verdict *v);
const char *verdict_cause_name(const struct verdict *v);
const char *verdict_answer_name(const struct verdict *v);
