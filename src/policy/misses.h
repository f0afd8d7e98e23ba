/* misses.h: records and tells each obligation that is missed. history/obligations.h knows which are
 * open. These need the policy's lock, or that no other thread runs. */
#pragma once

#include "policy/policy.h"

/* Zeroed memory is a run that has missed nothing. */
struct misses {
    policy_crier *cry;
    void *context;
    struct arena arena;
    struct slice *untold; /* Texts that came before there was a crier. */
    size_t untold_count;
    struct slice *late; /* The ids whose deadlines passed in this run, each once. */
    size_t late_count;
    bool any; /* In this run. */
};

/* Gives the present time, having recorded all that was overdue by then. An event gets its time from
 * here, so that it cannot come between a deadline and its miss. */
int64_t misses_catch_up(struct policy *p);

/* Records what a run that died left open. Comes before the entry that starts this one. */
void misses_inherit(struct policy *p);

/* Gives each open permit its unsure outcome, and then records what is open. False if those
 * outcomes could not be recorded. */
bool misses_conclude(struct policy *p);

void misses_free(struct misses *m);
