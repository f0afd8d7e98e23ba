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

    /* It may or may not have happened, and its `output` is a guess. It is taken to have happened,
     * with whatever literal output a predicate asks for, only where that leads towards denial. */
    bool unsure;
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
    const size_t *permits; /* Those that hold, whether or not a forbid does. */
    size_t permit_count;
};

static inline struct dw_decision dw_decision_without_forbids(struct dw_decision d) {
    d.allow = d.permit_count > 0;
    d.rules = d.permits;
    d.rule_count = d.permit_count;
    return d;
}

/* Borrows the policy. Windows are scaled by `ticks_per_second`. A time that is earlier than the
 * last event's is raised to it. */
MUST_USE struct dw_engine *dw_engine_new(const struct dw_policy *p, int64_t ticks_per_second);

/* For a trace whose times may run backwards. It forgets nothing, and scans its whole history. */
MUST_USE struct dw_engine *dw_engine_new_unordered(const struct dw_policy *p,
                                                   int64_t ticks_per_second);
void dw_engine_free(struct dw_engine *engine);

/* Appends an event of any kind to the history, deciding nothing. Returns whether it could change
 * a later verdict. */
bool dw_engine_observe(struct dw_engine *engine, const struct dw_event *event);

/* Decides `event`, which must be the one observed last, unchanged. */
MUST_USE struct dw_decision dw_engine_decide(struct dw_engine *engine,
                                             const struct dw_event *event);

/* What dw_engine_decide_as_if needs in order to overlook an event that was observed. */
struct dw_receipt;

/* As dw_engine_observe. *receipt lives in `a`, and is null if the event could change no verdict. It
 * is good for this engine alone, which keeps nothing for it, so it need not be given back. */
bool dw_engine_observe_kept(struct dw_engine *engine, const struct dw_event *event, struct arena *a,
                            const struct dw_receipt **receipt);

/* False only if dw_engine_observe would return false, now and after any other events. Changes
 * nothing. */
bool dw_engine_would_watch(struct dw_engine *engine, const struct dw_event *event);

struct dw_supposition {
    const struct dw_receipt *const *without; /* Never observed. In any order; nulls are fine. */
    size_t without_count;
    const struct dw_event *with; /* These came next, in order. */
    size_t with_count;
};

/* The verdict on `event`, were it observed after that history. Leaves the history as it was.
 *
 * `with` is always exact. Events in `without` leave the times and timepoints of the others as they
 * are. Overlooking one is exact unless, within the windows concerned:
 *  - it matched a past operator that is nested in another, and a later event consulted the inner
 *    one on arrival (for a nested `previous`, it need not have matched);
 *  - the left side of a `since` is not one negation, and either it did not hold at the event or it
 *    uses a variable or a value of the request;
 *  - it and another in `without` matched the same `previous`, and the event schema has no keys.
 * A block whose answer could be wrong for these reasons is taken as whichever leads to denial. */
MUST_USE struct dw_decision dw_engine_decide_as_if(struct dw_engine *engine,
                                                   const struct dw_event *event,
                                                   const struct dw_supposition *supposing);

/* Says that no later event has an earlier time, and ends the chance to decide the last one. Without
 * this, each dw_engine_decide_as_if pays again for all that has expired since the last event. */
void dw_engine_advance(struct dw_engine *engine, int64_t time);

/* An engine's state is a small head and numbered pages. A restored engine asks for a page only when
 * it first needs it, so restoring takes the same time however long the history is. The bytes mean
 * something only to the same policy and schemas, on the same kind of machine, and the caller must
 * see that they come back unchanged. */
enum { DW_PAGE_BYTES = 16384 };

/* False if the page cannot be read or has changed. */
typedef bool dw_page_reader(void *context, size_t page, void *out);

/* Appends the head, and returns how many pages there are. Copy them before the next event. */
size_t dw_engine_save(struct dw_engine *engine, struct buf *head);
MUST_USE bool dw_engine_copy_page(struct dw_engine *engine, size_t page, void *out);

/* For a new engine. `read` must serve these same pages for as long as the engine lives. False if
 * this version of the engine cannot use the head; the engine is then fit only to be freed. */
MUST_USE bool dw_engine_restore(struct dw_engine *engine, struct slice head, dw_page_reader *read,
                                void *context);

/* False once a page could not be read. From then on every decision is a denial with an error. */
bool dw_engine_is_sound(const struct dw_engine *engine);
