#include "policy/holds/petition.h"

#include "policy/holds/hold.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A poll's clock stops while the machine is suspended, and the deadline's does not. */
enum { POLL_MS = 250 };

static void take_earlier_answer(const struct petition *petition, struct permit *q) {
    for (size_t i = petition->count; i-- > 0;) {
        struct permit *earlier = petition->held[i];
        if (earlier->action == q->action && dw_value_same(&earlier->event.input, &q->event.input)) {
            q->consent = consent_copy(&q->arena, &earlier->consent);
            earlier->superseded = true;
            return;
        }
    }
}

bool petition_holds(struct policy *p, struct petition *petition, struct permit *q, int64_t now) {
    take_earlier_answer(petition, q);
    if (!p->asks[q->action] || !hold_if_asked(p, q, now))
        return false;
    if (!petition->count) /* Without one, the answer is found at the next poll. */
        petition->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    q->hold->bell = petition->bell;
    petition->held =
        xgrow(petition->held, petition->count, &petition->cap, sizeof(struct permit *));
    petition->held[petition->count++] = q;
    petition->pending = true;
    return true;
}

static bool is_open(struct policy *p, struct permit *q) {
    LOCKED(&p->lock);
    return hold_is_open(p, q);
}

bool petition_await(struct policy *p, struct petition *petition) {
    eventfd_t rings;
    while (is_open(p, petition->held[petition->count - 1])) {
        if (poll(&(struct pollfd){ petition->bell, POLLIN, 0 }, 1, POLL_MS) < 0)
            return false;
        eventfd_read(petition->bell, &rings);
    }
    petition->pending = false;
    return true;
}

void petition_close(struct policy *p, struct petition *petition) {
    if (!petition->count)
        return;
    LOCKED(&p->lock);
    for (size_t i = 0; i < petition->count; i++) {
        struct permit *q = petition->held[i];
        if (!q->superseded) {
            hold_withdraw(p, q);
            permit_decide(p, q, misses_catch_up(p));
        }
        permit_free(q);
    }
    drop_fd(&petition->bell);
    free(petition->held);
    *petition = (struct petition){ 0 };
}
