/* plan.h: decides how much of each formula is settled as events arrive, and what must be kept.
 *
 * The operand of a past operator is split in two. All of it that an event settles on its own, or
 * together with the history before it, becomes a track's arrival steps. That is its predicates and
 * `tp`s, and each comparison, negation or nested operator over the values that those supply. What
 * remains, such as `amount > context.limit`, is tried against the track's entries at each decision.
 * Usually nothing remains, and the operator costs one look-up. */
#pragma once

#include "dogwood/temporal/steps.h"

/* How a track is fed. The steps hold for an event at most once. */
struct dw_feed {
    struct dw_track track;
    struct dw_steps steps;
    const struct dw_step *guard; /* Its first predicate, if it has one. */
    int64_t looked_back_at; /* The last timepoint of this run at which the steps read a track. */
};

struct dw_plan {
    struct arena arena;
    struct dw_routine *routines; /* One for each block. */
    struct dw_feed **feeds;      /* Each comes after those that its steps read. */
    size_t feed_count;
    bool counts_moments; /* An event that matches nothing can change a verdict. */
    bool ordered;        /* Time never runs backwards. */
};

void dw_plan_build(struct dw_plan *plan, const struct dw_policy *p, int64_t ticks_per_second,
                   bool ordered);
void dw_plan_free(struct dw_plan *plan);

/* Longer than any two times can be apart. */
#define DW_FOREVER ((__int128)1 << 65)
