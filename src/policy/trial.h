/* trial.h: how a request would be decided, were it asked now. Adds nothing to history. Needs the
 * policy's lock. */
#pragma once

#include "policy/state.h"

/* The `@ask` rules that forbid a request, by number. Start with { .arena = a }. */
struct question {
    struct arena *arena;
    size_t *rules;
    size_t count;
};

/* It points into itself, so it must stay where it is. */
struct trial {
    struct policy *policy;
    const struct permit *permit;
    struct question *question; /* If set, such rules are noted here, and do not deny. */
    struct shown asked;
    struct dw_decision decision; /* The latest. */
};

void trial_begin(struct trial *t, struct policy *p, const struct permit *q, int64_t now);

/* Whether both gates would permit it after the events in `with`, which has room for one more. */
bool trial_passes(struct trial *t, struct dw_event *with, size_t count);
