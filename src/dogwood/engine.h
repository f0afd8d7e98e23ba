/* engine.h: one history, and the verdicts that a policy gives on it. Performs no I/O and reads no
 * clock. Not thread-safe. */
#pragma once

#include "dogwood/policy.h"

struct dw_engine;

/* The engine copies what it keeps. Zero what does not apply. */
struct dw_event {
    int64_t time; /* In ticks. */
    struct dw_uid action;
    struct slice kind;      /* "request", "response", ... */
    struct dw_value logged; /* The record that predicates match. */
    struct dw_value context;
    struct dw_value principal, resource; /* Entities, or null. */
    const struct dw_entity *entities;    /* Checked against the schema when deciding. */
    size_t entity_count;
};

struct dw_rule_error {
    size_t rule; /* SIZE_MAX when the request itself is at fault. */
    const char *message;
};

/* Valid until the engine's next call. Zeroed memory denies. As in Cedar, a rule that fails is
 * skipped and listed in `errors`. */
struct dw_decision {
    bool allow;
    const size_t *rules; /* Ascending: the forbids that hold or, if none does, the permits. */
    size_t rule_count;
    const struct dw_rule_error *errors;
    size_t error_count;
};

/* Borrows the policy. Windows are scaled by `ticks_per_second`. */
MUST_USE struct dw_engine *dw_engine_new(const struct dw_policy *p, int64_t ticks_per_second);
void dw_engine_free(struct dw_engine *engine);

/* Appends an event of any kind to the history, deciding nothing. Returns whether some predicate of
 * the policy could match it. */
bool dw_engine_observe(struct dw_engine *engine, const struct dw_event *event);

/* Decides `event`, which must be the one observed last. */
MUST_USE struct dw_decision dw_engine_decide(struct dw_engine *engine,
                                             const struct dw_event *event);
