/* petition.h: how a system call waits for the operator.
 *
 * Nothing may stay locked for that long. So when a request is held, policy_ask gives no permit and
 * no denial. The enforcement point gives up what it has, waits, and starts the call again with the
 * same petition. An answer then applies only to the very same request, and so an approval cannot be
 * spent on a path or an argument that was swapped meanwhile. */
#pragma once

#include "policy/policy.h"

/* Zeroed memory is the petition of a call that has not been held. */
struct petition {
    struct permit **held; /* Oldest first. */
    size_t count, cap;
    bool pending; /* The last is still to be waited for. */
    int bell;     /* Once `count` is not 0. */
};

/* Waits until the pending request has its answer, or its time is up. False if a signal came first.
 */
MUST_USE bool petition_await(struct policy *p, struct petition *petition);

/* Records as denied each held request that no decision has concluded, and frees. */
void petition_close(struct policy *p, struct petition *petition);

/* For policy_ask, which has the lock. Gives `q` any answer that the same request has had. True if
 * it is held, and then the petition owns it. */
MUST_USE bool petition_holds(struct policy *p, struct petition *petition, struct permit *q,
                             int64_t now);
