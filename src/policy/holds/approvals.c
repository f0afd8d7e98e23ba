#include "policy/holds/approvals.h"

#include "policy/holds/hold.h"

static void show(const struct policy *p, const struct hold *h,
                 void (*visit)(const struct approval *, void *), void *context) {
    SCOPED(arena_free) struct arena a = { 0 };
    const struct permit *q = h->permit;
    int64_t left = h->deadline - run_clock_now(&p->history.clock);
    visit(
        &(struct approval){
            .id = h->id,
            .seconds_left = (left + NANOSECONDS_PER_SECOND - 1) / NANOSECONDS_PER_SECOND,
            .event = &q->event,
            .subject = q->subject,
            .operation = hold_operation(&a, q),
            .arguments = q->arguments,
            .caller = q->caller,
            .rules = &q->consent.refusal,
        },
        context);
}

void approvals_list(struct policy *p, void (*visit)(const struct approval *, void *),
                    void *context) {
    LOCKED(&p->lock);
    for (struct hold *h = TAILQ_FIRST(&p->holds), *next; h; h = next) {
        next = TAILQ_NEXT(h, place);
        if (hold_is_open(p, h->permit))
            show(p, h, visit, context);
    }
}

bool approvals_answer(struct policy *p, const char *id, bool approved,
                      void (*visit)(const struct approval *, void *), void *context) {
    LOCKED(&p->lock);
    struct hold *h = hold_find(p, id);
    if (!h || !hold_is_open(p, h->permit))
        return false;
    show(p, h, visit, context);
    hold_close(p, h->permit, approved ? ANSWER_APPROVED : ANSWER_DENIED);
    return true;
}
