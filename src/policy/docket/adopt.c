#include "policy/docket/adopt.h"

#include "policy/docket/inside.h"

struct renewal {
    struct ticket *ticket;
    const struct dw_receipt *asked, *settled;
};

static int by_request(const void *request, const void *renewal) {
    uint64_t a = *(const uint64_t *)request;
    uint64_t b = ((const struct renewal *)renewal)->ticket->permit->event.request;
    return (a > b) - (a < b);
}

static int by_ticket(const void *left, const void *right) {
    return by_request(&((const struct renewal *)left)->ticket->permit->event.request, right);
}

struct docket_receipts docket_receipts_new(struct docket *d) {
    struct docket_receipts r = { 0 };
    size_t cap = 0;
    struct ticket *t;
    LIST_FOREACH(t, &d->alive, life) {
        r.items = xgrow(r.items, r.count, &cap, sizeof *r.items);
        r.items[r.count++] = (struct renewal){ .ticket = t };
    }
    if (r.count)
        qsort(r.items, r.count, sizeof *r.items, by_ticket);
    return r;
}

void docket_receipts_free(struct docket_receipts *r) {
    free(r->items);
}

static struct keeping keep(void *context, const struct event *event) {
    const struct docket_receipts *r = context;
    struct renewal *found =
        r->count ? bsearch(&event->request, r->items, r->count, sizeof *r->items, by_request)
                 : NULL;
    if (!found || !action_leaves_machine(found->ticket->permit->action))
        return NOT_KEPT;
    return (struct keeping){ &found->ticket->permit->arena, slice_eq(event->kind, EVENT_REQUEST)
                                                                ? &found->asked
                                                                : &found->settled };
}

struct history_keeper docket_receipts_keeper(struct docket_receipts *r) {
    return (struct history_keeper){ keep, r };
}

void docket_adopt(struct docket *d, const struct docket_receipts *r) {
    for (const struct renewal *item = r->items; r->count && item < r->items + r->count; item++) {
        struct ticket *t = item->ticket;
        struct permit *q = t->permit;
        q->asked = item->asked;
        q->settled = item->settled;
        q->keeps_receipts = action_leaves_machine(q->action);
        if (t->line == &d->waiting || t->line == &d->held) {
            permit_fit_rules(d->policy, q);
        } else {
            t->outdated = true;
            flights_leave(d, t);
        }
        if (t->line == &d->waiting)
            flights_suppose_waiting(d, t);
        else if (t->unreported)
            flights_take_off(d, t);
    }
    docket_review(d);
}
