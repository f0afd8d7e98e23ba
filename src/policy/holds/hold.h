/* hold.h: a request that waits for the operator, because only `@ask` rules forbid it. It is no
 * event meanwhile. It is decided once it has its answer, on the history as that then is. All of
 * this needs the policy's lock. */
#pragma once

#include "policy/state.h"

enum { HOLDS_MAX = 256, HOLD_ID_BYTES = 4 };

/* Lives in its permit's arena. */
struct hold {
    struct permit *permit;
    TAILQ_ENTRY(hold) place;
    bool open; /* It is among the policy's holds. */
    int bell;  /* Borrowed, or -1: an eventfd that is written when it closes. */

    /* Random, so that an answer that was meant for an earlier run fits nothing. */
    char id[2 * HOLD_ID_BYTES + 1];
    int64_t seconds, deadline;
};

/* Holds the request, records that and announces it, if it needs an approval that it lacks. If so,
 * close the hold before the permit is decided or freed. */
MUST_USE bool hold_if_asked(struct policy *p, struct permit *q, int64_t now);

/* Leaves the answer in the permit's consent. Does nothing to a hold that is closed. */
void hold_close(struct policy *p, struct permit *q, enum answer answer);

struct hold *hold_find(const struct policy *p, const char *id); /* Or null. */

/* Closes it if its time is up. */
bool hold_is_open(struct policy *p, struct permit *q);

/* For a request that was held and will not go ahead after all: makes its consent a refusal. */
void hold_withdraw(struct policy *p, struct permit *q);

/* After a reload: closes, with no answer, each hold that is no longer for the same rules. */
void holds_reconsider(struct policy *p);

/* The whole command, or the method and the URL, or the like. The bytes are hostile. */
struct slice hold_operation(struct arena *a, const struct permit *q);
