/* approvals.h: the operator's side of held requests. Thread-safe. */
#pragma once

#include "policy/event.h"
#include "policy/policy.h"
#include "policy/verdict.h"

/* Borrowed, and hostile but for the id and the rules. */
struct approval {
    const char *id;
    int64_t seconds_left;
    const struct event *event;
    struct slice subject, operation;
    const struct dw_value *arguments; /* All those of a tool call; otherwise null. */
    const char *caller;               /* May be null. */
    const struct verdict *rules;      /* Those that ask. */
};

/* Shows each that waits, oldest first. `visit` runs under the policy's lock. */
void approvals_list(struct policy *p, void (*visit)(const struct approval *a, void *context),
                    void *context);

/* False if nothing waits under that id. Otherwise shows it to `visit` first. A request of the
 * docket's goes on at its next review. */
MUST_USE bool approvals_answer(struct policy *p, const char *id, bool approved,
                               void (*visit)(const struct approval *a, void *context),
                               void *context);
