/* No stale permits: a permit holds for as long as its request would be permitted anew. */
#include "policy/docket/inside.h"

struct overlooked {
    const struct dw_receipt *receipts[2 * DOCKET_RELIES_MAX + DOCKET_OVERLOOKED_MAX];
    size_t count;
};

static void overlook(struct overlooked *o, const struct dw_receipt *receipt) {
    if (receipt)
        o->receipts[o->count++] = receipt;
}

/* A connection's lookup and its dial are two permits for one thing, so neither counts against the
 * other. */
static void overlook_own(struct overlooked *o, const struct reliance *reliance,
                         const struct permit *q) {
    for (size_t i = 0; i < reliance->count; i++) {
        const struct permit *part = reliance->on[i]->permit;
        if (part->action == q->action) {
            overlook(o, part->asked);
            overlook(o, part->settled);
        }
    }
}

/* Otherwise the attempts that a limit on ::request turns away would cut off those it let in. */
static void overlook_denials(struct overlooked *o, const struct docket *d, const struct permit *q) {
    for (size_t i = 0; i < DOCKET_OVERLOOKED_MAX && d->denied[i]; i++) {
        const struct permit *denied = d->denied[i]->permit;
        if (denied->action == q->action && denied->event.request > q->event.request)
            overlook(o, denied->asked);
    }
}

void recheck_note_denial(struct docket *d, struct ticket *t) {
    if (!t->permit->asked)
        return;
    struct ticket **slot = &d->denied[d->denied_count++ % DOCKET_OVERLOOKED_MAX];
    docket_release(*slot);
    *slot = t;
    t->holders++;
}

static struct dw_decision decide_without(struct policy *p, const struct permit *q, int64_t now,
                                         const struct overlooked *o) {
    struct history *h = &p->history;
    struct shown asked;
    history_shape_supposed(h, &asked, &q->event, now);
    const struct dw_supposition s = { .without = o->receipts, .without_count = o->count };
    return consent_waive(&q->consent, &p->rules,
                         dw_engine_decide_as_if(h->engine, &asked.event, &s));
}

static bool still_holds(struct docket *d, const struct reliance *reliance, const struct permit *q,
                        int64_t now, struct verdict *why) {
    struct policy *p = d->policy;
    if (q->lacks & p->needs) {
        *why = verdict_of_refusal(&d->batch, "reload", UNFIT_FOR_RELOAD, q->subject);
        return false;
    }
    struct overlooked o;
    o.count = 0;
    overlook_own(&o, reliance, q);
    struct dw_decision decision = decide_without(p, q, now, &o);
    if (!verdict_would_permit(decision, q->granted)) {
        size_t own = o.count;
        overlook_denials(&o, d, q);
        if (o.count > own)
            decision = decide_without(p, q, now, &o);
    }
    if (verdict_would_permit(decision, q->granted))
        return true;
    *why = verdict_of_decision(&d->batch, &p->rules, decision, q->granted, q->subject);
    return false;
}

struct ticket *recheck_find_lapsed(struct docket *d, const struct reliance *reliance, int64_t now,
                                   struct verdict *why) {
    struct policy *p = d->policy;
    uint64_t epoch = p->epoch.shared->count;
    for (size_t i = 0; i < reliance->count; i++) {
        struct ticket *t = reliance->on[i];
        if (p->failed) {
            *why = verdict_of_fault(&d->batch, p->failure.msg, t->permit->subject);
            return t;
        }
        if (t->held_in != epoch && (t->outdated || p->looks_back[t->permit->action]) &&
            !still_holds(d, reliance, t->permit, now, why))
            return t;
        t->held_in = epoch;
        t->outdated = false;
    }
    return NULL;
}
