/* guard.h: no stale permits. Says how much of what a client has sent may go on to a server.
 *
 * Amounts count from the start of the stream. Whatever could carry customer data was read after the
 * epoch changed, so it waits until the monitor has decided the permits again. */
#pragma once

#include "gateway/loop/task.h"
#include "policy/channel_client.h"

struct guard;

/* What an answer of the monitor's established. */
struct warrant {
    uint32_t permits[CHANNEL_RELIES_MAX]; /* Release none before guard_free. */
    size_t count;
    uint64_t epoch;
    uint64_t read; /* How much had been read when the call was made. */
};

MUST_USE struct guard *guard_new(struct channel_client *c, struct warrant w, struct task *task);
void guard_free(struct guard **g); /* Leaves it null, as it may already be. */

/* Of the `read` bytes so far, how many may go. If that is not all, the task is woken when it is
 * worth asking again. Count the stream's end, with its trailers, as one more byte. */
uint64_t guard_clear(struct guard *g, uint64_t read);

const char *guard_lapse(const struct guard *g); /* The denial text; null while the permits hold. */
