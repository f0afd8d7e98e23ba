/* Exact limits: a request is decided as if every earlier one that is still open had succeeded. */
#include "policy/docket/inside.h"

#include "policy/trial.h"

enum { STRIDE = 8 };

static void keep_if_watched(struct docket *d, struct ticket *t, const struct shown *shown) {
    if (dw_engine_would_watch(d->policy->history.engine, &shown->event))
        t->supposed[t->supposed_count++] = &shown->event;
}

static void suppose(struct docket *d, struct ticket *t, struct event event) {
    struct shown *shown =
        arena_alloc(&t->permit->arena, event.tool.type.len ? 2 : 1, sizeof *shown);
    event.unsure = true; /* So it counts against a limit, and satisfies no precondition. */
    history_shape(shown, &event, 0);
    keep_if_watched(d, t, shown);
    if (event.tool.type.len) {
        history_shape_tool(shown + 1, &event, 0, NULL);
        keep_if_watched(d, t, shown + 1);
    }
}

static void suppose_success(struct docket *d, struct ticket *t) {
    struct permit *q = t->permit;
    struct outcome nominal = { .kind = OUTCOME_INDETERMINATE };
    struct event asked = permit_whole_request(q);
    suppose(d, t, event_of_outcome(&q->arena, &asked, nominal));
}

static void join(struct line *line, struct ticket *t) {
    t->line = line;
    TAILQ_INSERT_TAIL(line, t, place);
}

static size_t carrier_count(const struct ticket *t) {
    return t->permit->action == ACTION_MCP_CALL ? t->reliance.count : 0;
}

static void ride(struct docket *d, const struct ticket *t) {
    for (size_t i = 0; i < carrier_count(t); i++) {
        t->reliance.on[i]->riders++;
        d->review |= t->reliance.on[i]->supposed_count != 0; /* Others may be waiting for it. */
    }
}

void flights_suppose_waiting(struct docket *d, struct ticket *t) {
    t->supposed_count = 0;
    suppose(d, t, permit_whole_request(t->permit));
    suppose_success(d, t);
}

void flights_ground(struct docket *d, struct ticket *t) {
    ride(d, t);
    join(&d->held, t);
}

void flights_wait(struct docket *d, struct ticket *t) {
    ride(d, t);
    flights_suppose_waiting(d, t);
    join(&d->waiting, t);
    d->waiting_count++;
}

void flights_take_off(struct docket *d, struct ticket *t) {
    const struct policy *p = d->policy;
    if ((p->permits_can_lapse || p->looks_back[ACTION_MCP_CALL]) && t->permit->has_outcome)
        suppose_success(d, t);
    if (t->supposed_count)
        join(&d->flying, t);
}

void flights_leave(struct docket *d, struct ticket *t) {
    if (!t->line)
        return;
    TAILQ_REMOVE(t->line, t, place);
    d->waiting_count -= t->line == &d->waiting;
    d->review |= t->line == &d->flying;
    for (size_t i = 0; t->line != &d->flying && i < carrier_count(t); i++)
        t->reliance.on[i]->riders--;
    t->line = NULL;
    t->supposed_count = 0;
}

/* One request, decided under more and more supposed events. */
struct trials {
    struct docket *docket;
    const struct ticket *ticket;
    struct trial trial;
    size_t supposed;
};

/* Nothing may wait for what waits for it. A dial serves a request that is itself in flight, so it
 * can wait only for other dials. An HTTP request cannot finish before the MCP call that it carries
 * is decided, and one that waits may be waiting for such a carrier. */
static bool can_wait_for(const struct docket *d, const struct ticket *t,
                         const struct ticket *other) {
    enum action action = t->permit->action;
    if (other->permit->action == action || action == ACTION_HTTP_REQUEST)
        return true;
    for (size_t i = 0; i < carrier_count(t); i++)
        if (t->reliance.on[i] == other)
            return false;
    return action == ACTION_MCP_CALL && other->line == &d->flying && !other->riders;
}

static struct dw_event *room_for_event(struct docket *d, size_t at) {
    d->with = xgrow(d->with, at, &d->with_cap, sizeof *d->with);
    return &d->with[at];
}

static void add_event(struct trials *trials, const struct dw_event *event) {
    struct dw_event *added = room_for_event(trials->docket, trials->supposed++);
    *added = *event;
    added->time = trials->trial.asked.event.time;
}

/* Adds the events of up to `most` tickets, stopping at the trials' own. Gives the next, or null. */
static const struct ticket *add_events(struct trials *trials, const struct ticket *t, size_t most) {
    for (; t && t != trials->ticket && most; t = TAILQ_NEXT(t, place), most--) {
        size_t count = can_wait_for(trials->docket, trials->ticket, t) ? t->supposed_count : 0;
        for (size_t i = 0; i < count; i++)
            add_event(trials, t->supposed[i]);
    }
    return t == trials->ticket ? NULL : t;
}

/* Overwrites the event after the first `supposed`. */
static bool passes(struct trials *trials, size_t supposed) {
    struct docket *d = trials->docket;
    room_for_event(d, supposed);
    d->effort += trials->ticket->permit->tool_gate ? 2 * supposed : supposed;
    return trial_passes(&trials->trial, d->with, supposed);
}

/* Supposing more can only lead towards denial, so the waiting line is taken in growing strides, and
 * a request far down it costs little when the first few already hold it back. */
static bool passes_after_all_ahead(struct trials *trials) {
    const struct ticket *next = TAILQ_FIRST(&trials->docket->waiting);
    add_events(trials, TAILQ_FIRST(&trials->docket->flying), SIZE_MAX);
    for (size_t stride = 1, tried = 0;; stride *= STRIDE) {
        if (trials->supposed > tried && !passes(trials, trials->supposed))
            return false;
        if (!next)
            return true;
        tried = trials->supposed;
        next = add_events(trials, next, stride);
    }
}

static const struct rule_label *culprit(const struct rules *rules, struct dw_decision decision) {
    size_t rule = decision.error_count  ? decision.errors[0].rule
                  : decision.rule_count ? decision.rules[0]
                                        : SIZE_MAX;
    return rule == SIZE_MAX ? NULL : &rules->labels[rule];
}

bool flights_hold_back(struct docket *d, const struct ticket *t, int64_t now,
                       const struct rule_label **rule) {
    struct policy *p = d->policy;
    const struct permit *q = t->permit;
    if ((TAILQ_EMPTY(&d->flying) && TAILQ_EMPTY(&d->waiting)) || !p->looks_back[q->action] ||
        !q->has_outcome || p->failed || history_is_full(&p->history) ||
        (q->tool_gate && !q->tool_gate->part.type.len))
        return false;
    struct trials trials = { .docket = d, .ticket = t };
    trial_begin(&trials.trial, p, q, now);
    if (passes_after_all_ahead(&trials))
        return false;
    *rule = culprit(&p->rules, trials.trial.decision);
    return passes(&trials, 0);
}
