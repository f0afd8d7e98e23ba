#include "policy/docket/inside.h"

/* How much one commit spends on the waiting line, in events shown to the engine. */
enum { REVIEW_EFFORT = 16384, CONSIDER_EFFORT = 8 };

struct docket *docket_new(struct policy *p, docket_ruled *ruled) {
    struct docket *d = xcalloc(1, sizeof *d);
    d->policy = p;
    d->ruled = ruled;
    TAILQ_INIT(&d->flying);
    TAILQ_INIT(&d->waiting);
    return d;
}

static struct ticket *ticket_new(struct docket *d, struct tag tag, const struct request *r) {
    struct permit *q = permit_new(d->policy, r);
    struct ticket *t = arena_alloc(&q->arena, 1, sizeof *t);
    *t = (struct ticket){ .permit = q, .holders = 1, .tag = tag };
    q->keeps_receipts = d->policy->looks_back[q->action] && action_leaves_machine(q->action);
    /* Until it has a number in the journal, it needs a `requestId` that no other has. */
    q->event.request = INT64_MAX - d->arrivals++;
    return t;
}

static struct ticket *hold(struct ticket *t) {
    if (t)
        t->holders++;
    return t;
}

void docket_release(struct ticket *t) {
    if (t && --t->holders == 0)
        permit_free(t->permit);
}

static void stop_waiting(struct docket *d, struct ticket *t) {
    flights_leave(d, t);
    while (t->reliance.count)
        docket_release(t->reliance.on[--t->reliance.count]);
}

void docket_drop_waiting(struct docket *d, const void *asker) {
    d->review = true;
    d->reviewing = NULL;
    for (struct ticket *t = TAILQ_FIRST(&d->waiting), *next; t; t = next) {
        next = TAILQ_NEXT(t, place);
        if (t->tag.asker != asker)
            continue;
        stop_waiting(d, t);
        docket_release(t);
    }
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
    item.epoch = *d->policy->epoch.count;
    d->items = xgrow(d->items, d->item_count, &d->item_cap, sizeof *d->items);
    d->items[d->item_count++] = item;
}

static void decide(struct docket *d, struct ticket *t) {
    stop_waiting(d, t);
    t->permit->event.request = 0;
    permit_judge(d->policy, t->permit);
    t->held_in = *d->policy->epoch.count;
    if (permit_is_given(t->permit))
        flights_take_off(d, t);
    else
        recheck_note_denial(d, t);
    add_item(d, (struct item){ BUSINESS_DECISION, t->tag, .ticket = t });
}

static void turn_away(struct docket *d, struct ticket *t, const struct rule_label *rule) {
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
    decide(d, t);
}

/* Rules on a request that is new or waiting, unless it must wait. */
static void consider(struct docket *d, struct ticket *t) {
    struct item stale = { BUSINESS_STALE_ASK, .tag = t->tag };
    const struct rule_label *rule = NULL;
    int64_t now = run_clock_now(&d->policy->history.clock);
    if (!d->policy->failed && recheck_find_lapsed(d, &t->reliance, &stale.verdict)) {
        add_item(d, stale);
        stop_waiting(d, t);
        docket_release(t);
    } else if (!flights_hold_back(d, t, &rule)) {
        decide(d, t);
    } else if (t->line ? now >= t->deadline : d->waiting_count == DOCKET_WAITING_MAX) {
        turn_away(d, t, rule);
    } else if (!t->line) {
        t->deadline = now + DOCKET_WAIT_SECONDS * NANOSECONDS_PER_SECOND;
        flights_wait(d, t);
    }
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
        hold(t->reliance.on[i]);
    LOCKED(&d->policy->lock);
    consider(d, t);
}

void docket_refuse(struct docket *d, struct tag tag, const struct request *r, const char *gate,
                   const char *reason) {
    struct ticket *t = ticket_new(d, tag, r);
    t->permit->gate = gate;
    t->permit->reason = reason;
    LOCKED(&d->policy->lock);
    decide(d, t);
}

void docket_recheck(struct docket *d, struct tag tag, struct reliance reliance) {
    struct item item = { BUSINESS_RECHECK, .tag = tag };
    reliance = distinct(reliance);
    LOCKED(&d->policy->lock);
    item.ticket = hold(recheck_find_lapsed(d, &reliance, &item.verdict));
    add_item(d, item);
}

void docket_report(struct docket *d, struct tag tag, struct ticket *t, struct outcome outcome) {
    LOCKED(&d->policy->lock);
    flights_leave(d, t);
    bool staged = permit_settle(d->policy, t->permit, outcome);
    add_item(d, (struct item){ BUSINESS_REPORT, tag, .recorded = staged });
}

void docket_review(struct docket *d) {
    d->review = true;
}

bool docket_will_review(const struct docket *d) {
    return d->reviewing || (d->review && d->waiting_count);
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
        r.ticket = r.yes ? hold(item->ticket) : NULL;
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
