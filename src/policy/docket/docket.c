#include "policy/docket/inside.h"

#include "policy/holds/hold.h"

/* How much one commit spends on the waiting line, in events shown to the engine. */
enum { REVIEW_EFFORT = 16384, CONSIDER_EFFORT = 8 };

struct docket *docket_new(struct policy *p, docket_ruled *ruled) {
    struct docket *d = xcalloc(1, sizeof *d);
    d->policy = p;
    d->ruled = ruled;
    TAILQ_INIT(&d->flying);
    TAILQ_INIT(&d->waiting);
    TAILQ_INIT(&d->held);
    return d;
}

static struct ticket *ticket_new(struct docket *d, struct tag tag, const struct request *r) {
    struct permit *q = permit_new(d->policy, r);
    struct ticket *t = arena_alloc(&q->arena, 1, sizeof *t);
    *t = (struct ticket){ .permit = q, .holders = 1, .tag = tag };
    LIST_INSERT_HEAD(&d->alive, t, life);
    q->keeps_receipts = d->policy->looks_back[q->action] && action_leaves_machine(q->action);
    /* Until it has a number in the journal, it needs a `requestId` that no other has. */
    q->event.request = INT64_MAX - d->arrivals++;
    return t;
}

static struct ticket *share(struct ticket *t) {
    if (t)
        t->holders++;
    return t;
}

void docket_release(struct ticket *t) {
    if (!t || --t->holders)
        return;
    LIST_REMOVE(t, life);
    permit_free(t->permit);
}

static void stop_waiting(struct docket *d, struct ticket *t) {
    flights_leave(d, t);
    while (t->reliance.count)
        docket_release(t->reliance.on[--t->reliance.count]);
}

void docket_free(struct docket *d) {
    for (size_t i = 0; i < COUNT(d->denied); i++)
        docket_release(d->denied[i]);
    arena_free(&d->batch);
    free(d->items);
    free(d->with);
    free(d);
}

static void add_item(struct docket *d, struct item item) {
    item.epoch = d->policy->epoch.shared->count;
    d->items = xgrow(d->items, d->item_count, &d->item_cap, sizeof *d->items);
    d->items[d->item_count++] = item;
}

static void decide(struct docket *d, struct ticket *t, int64_t now) {
    stop_waiting(d, t);
    t->permit->event.request = 0;
    permit_judge(d->policy, t->permit, now);
    t->held_in = d->policy->epoch.shared->count;
    if ((t->unreported = permit_is_given(t->permit)))
        flights_take_off(d, t);
    else
        recheck_note_denial(d, t);
    add_item(d, (struct item){ BUSINESS_DECISION, t->tag, .ticket = t });
}

static void drop_from(struct docket *d, struct line *line, const void *asker) {
    for (struct ticket *t = TAILQ_FIRST(line), *next; t; t = next) {
        next = TAILQ_NEXT(t, place);
        if (t->tag.asker == asker && t->permit->hold) {
            hold_withdraw(d->policy, t->permit);
            decide(d, t, misses_catch_up(d->policy));
        } else if (t->tag.asker == asker) {
            stop_waiting(d, t);
            docket_release(t);
        }
    }
}

void docket_drop_waiting(struct docket *d, const void *asker) {
    LOCKED(&d->policy->lock);
    d->review = true;
    d->reviewing = NULL;
    drop_from(d, &d->waiting, asker);
    drop_from(d, &d->held, asker);
}

static struct ticket *find_in(const struct line *line, const void *asker, uint32_t number) {
    struct ticket *t;
    TAILQ_FOREACH(t, line, place)
    if (t->tag.asker == asker && (uint32_t)t->tag.number == number)
        return t;
    return NULL;
}

void docket_withdraw(struct docket *d, const void *asker, uint32_t number) {
    struct ticket *t = find_in(&d->held, asker, number);
    LOCKED(&d->policy->lock);
    if (t) {
        hold_withdraw(d->policy, t->permit);
        decide(d, t, misses_catch_up(d->policy));
    } else if ((t = find_in(&d->waiting, asker, number))) {
        t->permit->unheld = "its client has gone";
    }
}

static void turn_away(struct docket *d, struct ticket *t, int64_t now,
                      const struct rule_label *rule) {
    struct permit *q = t->permit;
    SCOPED(buf_free) struct buf why = { 0 };
    if (t->line)
        buf_printf(&why, "waited %d s for earlier requests to finish", DOCKET_WAIT_SECONDS);
    else
        buf_printf(&why, "would have to wait behind %d other requests", DOCKET_WAITING_MAX);
    if (rule)
        buf_printf(&why, ", and if they succeed it is denied by [policy: %.*s]%s%.*s",
                   SLICE_ARG(rule->name), rule->description.len ? ": " : "",
                   SLICE_ARG(rule->description));
    else
        buf_add_str(&why, ", and if they succeed no permit policy matches it");
    q->gate = "in-flight";
    q->reason = arena_str(&q->arena, buf_slice(&why));
    decide(d, t, now);
}

/* The operator was told of a held request, so its end is recorded. */
static void rule_stale(struct docket *d, struct ticket *t, int64_t now, struct verdict why) {
    struct permit *q = t->permit;
    if (q->hold) {
        hold_withdraw(d->policy, q);
        q->gate = "approval";
        q->reason = "was held for the operator, and meanwhile lost a permit that it needs";
        decide(d, t, now);
        return;
    }
    add_item(d, (struct item){ BUSINESS_STALE_ASK, .tag = t->tag, .verdict = why });
    stop_waiting(d, t);
    docket_release(t);
}

static void begin_waiting(struct ticket *t) {
    if (!t->waited)
        permit_keep_arguments(t->permit);
    t->waited = true;
}

/* Rules on a request that is new, waiting or answered, unless it must wait. */
static void consider(struct docket *d, struct ticket *t) {
    struct permit *q = t->permit;
    struct verdict why;
    const struct rule_label *rule = NULL;
    int64_t now = misses_catch_up(d->policy);
    bool refused = d->policy->failed || consent_refuses(&q->consent);
    if (!refused && recheck_find_lapsed(d, &t->reliance, now, &why)) {
        rule_stale(d, t, now, why);
    } else if (!refused && hold_if_asked(d->policy, q, now)) {
        flights_leave(d, t);
        begin_waiting(t);
        flights_ground(d, t);
    } else if (refused || q->gate || !flights_hold_back(d, t, now, &rule)) {
        decide(d, t, now);
    } else if (t->line ? now >= t->deadline : d->waiting_count == DOCKET_WAITING_MAX) {
        turn_away(d, t, now, rule);
    } else if (!t->line) {
        t->deadline = now + DOCKET_WAIT_SECONDS * NANOSECONDS_PER_SECOND;
        begin_waiting(t);
        flights_wait(d, t);
    }
}

/* A name and its addresses are decided apart, but the operator is asked once. */
static void inherit_consent(struct ticket *t) {
    struct permit *q = t->permit;
    const struct permit *name = t->reliance.count ? t->reliance.on[0]->permit : NULL;
    if (q->action == ACTION_NET_CONNECT && name && name->action == q->action &&
        name->consent.answer && slice_eq(name->subject, q->subject))
        q->consent = consent_copy(&q->arena, &name->consent);
}

/* A permit that is named twice must not be overlooked twice. */
static struct reliance distinct(struct reliance given) {
    struct reliance kept = { 0 };
    for (size_t i = 0; i < given.count; i++) {
        size_t at = 0;
        while (at < kept.count && kept.on[at] != given.on[i])
            at++;
        if (at == kept.count)
            kept.on[kept.count++] = given.on[i];
    }
    return kept;
}

void docket_ask(struct docket *d, struct tag tag, const struct request *r,
                struct reliance reliance) {
    struct ticket *t = ticket_new(d, tag, r);
    t->reliance = distinct(reliance);
    for (size_t i = 0; i < t->reliance.count; i++)
        share(t->reliance.on[i]);
    inherit_consent(t);
    LOCKED(&d->policy->lock);
    consider(d, t);
}

void docket_refuse(struct docket *d, struct tag tag, const struct request *r, const char *gate,
                   const char *reason) {
    struct ticket *t = ticket_new(d, tag, r);
    t->permit->gate = gate;
    t->permit->reason = reason;
    LOCKED(&d->policy->lock);
    decide(d, t, misses_catch_up(d->policy));
}

void docket_recheck(struct docket *d, struct tag tag, struct reliance reliance) {
    struct item item = { BUSINESS_RECHECK, .tag = tag };
    reliance = distinct(reliance);
    LOCKED(&d->policy->lock);
    item.ticket =
        share(recheck_find_lapsed(d, &reliance, misses_catch_up(d->policy), &item.verdict));
    add_item(d, item);
}

void docket_report(struct docket *d, struct tag tag, struct ticket *t, struct outcome outcome) {
    LOCKED(&d->policy->lock);
    flights_leave(d, t);
    t->unreported = false;
    bool staged = permit_settle(d->policy, t->permit, outcome);
    add_item(d, (struct item){ BUSINESS_REPORT, tag, .recorded = staged });
}

void docket_review(struct docket *d) {
    d->review = true;
    d->review_held = !TAILQ_EMPTY(&d->held);
}

bool docket_will_review(const struct docket *d) {
    return d->reviewing || d->review_held || (d->review && d->waiting_count);
}

static void review_held(struct docket *d) {
    LOCKED(&d->policy->lock);
    d->review_held = false;
    for (struct ticket *t = TAILQ_FIRST(&d->held), *next; t; t = next) {
        next = TAILQ_NEXT(t, place);
        if (!hold_is_open(d->policy, t->permit)) {
            flights_leave(d, t);
            consider(d, t);
        }
    }
}

/* A long line is taken in parts, and the lock for each request, so that other work goes on. */
static void review(struct docket *d) {
    if (!d->reviewing && d->review) {
        d->reviewing = TAILQ_FIRST(&d->waiting);
        d->review = false;
    }
    for (d->effort = 0; d->reviewing && d->effort < REVIEW_EFFORT; d->effort += CONSIDER_EFFORT) {
        struct ticket *t = d->reviewing;
        d->reviewing = TAILQ_NEXT(t, place);
        LOCKED(&d->policy->lock);
        consider(d, t);
    }
}

static bool lets_bytes_leave(const struct item *item) {
    return item->business == BUSINESS_DECISION
               ? permit_is_given(item->ticket->permit) && item->ticket->permit->leaves
               : item->business == BUSINESS_RECHECK && !item->ticket;
}

/* Other records can wait for the next tick. */
static bool is_urgent(const struct item *item) {
    return item->ticket && (item->ticket->permit->leaves || !permit_is_given(item->ticket->permit));
}

static void log_item(struct policy *p, const struct item *item) {
    if (!item->ticket)
        return;
    struct decided decided = permit_decided(item->ticket->permit);
    if (item->business == BUSINESS_RECHECK) {
        decided.verdict = &item->verdict;
        decided.time = wall_clock_now();
        decided.note = "withdrawn";
    }
    policy_log(p, &decided);
}

static void deny_if_failed(struct docket *d) {
    for (size_t i = 0; d->policy->failed && i < d->item_count; i++) {
        struct item *item = &d->items[i];
        if (item->business == BUSINESS_DECISION) {
            flights_leave(d, item->ticket);
            item->ticket->unreported = false;
            permit_deny_if_failed(d->policy, item->ticket->permit);
        } else if (lets_bytes_leave(item)) {
            item->verdict = verdict_of_fault(&d->batch, d->policy->failure.msg, SLICE("a stream"));
        }
    }
}

static void record(struct docket *d) {
    struct policy *p = d->policy;
    LOCKED(&p->lock);
    bool written = policy_write(p), leaves = false, urgent = false;
    for (size_t i = 0; i < d->item_count; i++) {
        struct item *item = &d->items[i];
        item->recorded &= written;
        leaves |= lets_bytes_leave(item);
        if (!written && item->business == BUSINESS_DECISION)
            item->ticket->permit->event.request = 0;
    }
    /* A power cut must not forget a watched event that something outside has already relied on. */
    if (leaves)
        policy_sync(p, p->history.watched);
    deny_if_failed(d);
    for (size_t i = 0; i < d->item_count; i++) {
        log_item(p, &d->items[i]);
        urgent |= is_urgent(&d->items[i]);
    }
    if (urgent)
        policy_flush_log(p);
    deny_if_failed(d);
}

static struct ruling ruling_of(const struct item *item) {
    struct ruling r = { .epoch = item->epoch, .text = item->verdict.reason };
    if (item->business == BUSINESS_DECISION) {
        r.yes = permit_is_given(item->ticket->permit);
        r.ticket = r.yes ? share(item->ticket) : NULL;
        r.text = item->ticket->permit->verdict.reason;
        r.by_tool_gate = item->ticket->permit->by_tool_gate;
    } else if (item->business == BUSINESS_REPORT) {
        r.yes = item->recorded;
    } else {
        r.stale = r.text.len != 0;
        r.yes = !r.stale;
    }
    r.denied = item->ticket && !r.yes ? &item->ticket->permit->event : NULL;
    return r;
}

void docket_commit(struct docket *d) {
    if (d->review_held)
        review_held(d);
    review(d);
    if (!d->item_count)
        return;
    record(d);
    for (size_t i = 0; i < d->item_count; i++) {
        struct ruling ruling = ruling_of(&d->items[i]);
        d->ruled(d->items[i].tag, &ruling);
        docket_release(d->items[i].ticket);
    }
    d->item_count = 0;
    arena_reset(&d->batch);
}
