/* turns.h: exact limits on files. Several threads perform file operations at once, and each outcome
 * is recorded only afterwards. So a request that would be denied if other calls' open permits
 * succeeded waits for those to settle. All of this needs the policy's lock. */
#pragma once

#include "base/base.h"

#include <pthread.h>
#include <sys/queue.h>

enum { TURN_WAIT_SECONDS = 1 };

struct policy;
struct permit;

/* Zeroed memory has none. */
struct turns {
    LIST_HEAD(permits, permit) open;
    /* A directory's rename holds thousands, which must not be walked for each. So all but the first
     * few are kept here, and are of one call. */
    struct permits bulk;
    pthread_cond_t settled;
};

/* These bracket the time from a permit to its outcome, and pass over any that is not for a file. */
void turn_begin(struct turns *t, struct permit *q);
void turn_end(struct turns *t, struct permit *q);

/* False if `q` can be decided at `now`, which past its time means refused. Otherwise this has
 * waited, without the lock, and is to be asked again. *deadline starts at zero. */
bool turn_await(struct policy *p, struct permit *q, int64_t now, struct timespec *deadline);
