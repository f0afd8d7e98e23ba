/* Exact limits: a request is decided as if every earlier one that is still open had succeeded. */
#include "policy/docket/inside.h"

enum { STRIDE = 8 };

static void suppose(struct docket *d, struct ticket *t, struct event event) {
    struct shown *shown = arena_alloc(&t->permit->arena, 1, sizeof *shown);
    event.unsure = true; /* So it counts against a limit, and satisfies no precondition. */
    history_shape(shown, &event, 0);
    if (dw_engine_would_watch(d->policy->history.engine, &shown->event))
        t->supposed[t->supposed_count++] = &shown->event;
}

static void suppose_success(struct docket *d, struct ticket *t) {
    struct permit *q = t->permit;
    struct outcome nominal = { .kind = OUTCOME_INDETERMINATE };
    suppose(d, t, event_of_outcome(&q->arena, &q->event, nominal));
}

static void join(struct line *line, struct ticket *t) {
    t->line = line;
    TAILQ_INSERT_TAIL(line, t, place);
}

void flights_wait(struct docket *d, struct ticket *t) {
    suppose(d, t, t->permit->event);
    suppose_success(d, t);
    join(&d->waiting, t);
    d->waiting_count++;
}

void flights_take_off(struct docket *d, struct ticket *t) {
    if (d->policy->permits_can_lapse && t->permit->has_outcome)
        suppose_success(d, t);
    if (t->supposed_count)
        join(&d->flying, t);
}

void flights_leave(struct docket *d, struct ticket *t) {
    if (!t->line)
        return;
    TAILQ_REMOVE(t->line, t, place);
    if (t->line == &d->waiting)
        d->waiting_count--;
    else
        d->review = true;
    t->line = NULL;
    t->supposed_count = 0;
}

/* One request, decided under more and more supposed events. */
struct trial {
    struct docket *docket;
    const struct ticket *ticket;
    struct shown asked;
    size_t supposed;
    struct dw_decision decision;
};

/* A dial serves a request that is itself in flight, so it can wait only for other dials. */
static bool can_wait_for(const struct permit *q, const struct permit *other) {
    return q->action != ACTION_NET_CONNECT || other->action == q->action;
}

/* Adds the events of up to `most` tickets, stopping at the trial's own. Gives the next, or null. */
static const struct ticket *add_events(struct trial *trial, const struct ticket *t, size_t most) {
    struct docket *d = trial->docket;
    for (; t && t != trial->ticket && most; t = TAILQ_NEXT(t, place), most--) {
        size_t count = can_wait_for(trial->ticket->permit, t->permit) ? t->supposed_count : 0;
        for (size_t i = 0; i < count; i++) {
            d->with = xgrow(d->with, trial->supposed, &d->with_cap, sizeof *d->with);
            d->with[trial->supposed] = *t->supposed[i];
            d->with[trial->supposed++].time = trial->asked.event.time;
        }
    }
    return t == trial->ticket ? NULL : t;
}

static bool passes(struct trial *trial, size_t supposed) {
    const struct dw_supposition s = { .with = trial->docket->with, .with_count = supposed };
    trial->docket->effort += supposed;
    trial->decision =
        dw_engine_decide_as_if(trial->docket->policy->history.engine, &trial->asked.event, &s);
    return verdict_would_permit(trial->decision, trial->ticket->permit->granted);
}

/* Supposing more can only lead towards denial, so the waiting line is taken in growing strides, and
 * a request far down it costs little when the first few already hold it back. */
static bool passes_after_all_ahead(struct trial *trial) {
    const struct ticket *next = TAILQ_FIRST(&trial->docket->waiting);
    add_events(trial, TAILQ_FIRST(&trial->docket->flying), SIZE_MAX);
    for (size_t stride = 1, tried = 0;; stride *= STRIDE) {
        if (trial->supposed > tried && !passes(trial, trial->supposed))
            return false;
        if (!next)
            return true;
        tried = trial->supposed;
        next = add_events(trial, next, stride);
    }
}

static const struct rule_label *culprit(const struct rules *rules, struct dw_decision decision) {
    size_t rule = decision.error_count  ? decision.errors[0].rule
                  : decision.rule_count ? decision.rules[0]
                                        : SIZE_MAX;
    return rule == SIZE_MAX ? NULL : &rules->labels[rule];
}

bool flights_hold_back(struct docket *d, const struct ticket *t, const struct rule_label **rule) {
    struct policy *p = d->policy;
    const struct permit *q = t->permit;
    if ((TAILQ_EMPTY(&d->flying) && TAILQ_EMPTY(&d->waiting)) || !p->looks_back[q->action] ||
        !q->has_outcome || p->failed || history_is_full(&p->history))
        return false;
    struct trial trial = { .docket = d, .ticket = t };
    history_shape_supposed(&p->history, &trial.asked, &q->event);
    if (passes_after_all_ahead(&trial))
        return false;
    *rule = culprit(&p->rules, trial.decision);
    return passes(&trial, 0);
}
