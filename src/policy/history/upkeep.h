/* upkeep.h: the work that keeps a history bounded: reading back what was written, dropping what has
 * expired, and taking snapshots. */
#pragma once

#include "policy/history/history.h"

#include <pthread.h>

enum upkeep_moment { UPKEEP_START, UPKEEP_TICK, UPKEEP_STOP };

/* `lock` guards the history, and is not held on entry. It is taken only for the steps that need it,
 * so decisions go on meanwhile. One call at a time. Nothing may be recorded after UPKEEP_STOP.
 * False means that the run must end. */
MUST_USE bool upkeep_run(struct history *h, pthread_mutex_t *lock, enum upkeep_moment moment,
                         struct err *e);
