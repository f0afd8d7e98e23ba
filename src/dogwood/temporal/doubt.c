/* Of a track, "wrongly true" means that it may have too many moments; of a count, too large. */
#include "dogwood/temporal/doubt.h"

enum { EITHER = DW_WRONGLY_TRUE | DW_WRONGLY_FALSE };

struct inquiry {
    const struct dw_plan *plan;
    struct dw_overlooked events;
    int64_t now;
    __int128 reach;  /* No event older than this bears on the steps. */
    int64_t settled; /* The last timepoint whose arrival ran the steps and read the history. */
};

static unsigned of_steps(struct inquiry q, struct dw_steps steps);

static unsigned reversed(unsigned doubt) {
    return doubt == 0 || doubt == EITHER ? doubt : doubt ^ EITHER;
}

static bool is_within_reach(struct inquiry q, const struct dw_receipt *r) {
    return !q.plan->ordered || (__int128)q.now - r->moment.time <= q.reach;
}

static bool is_in(const struct dw_receipt *r, const struct dw_track *t) {
    for (size_t i = 0; i < r->count; i++)
        if (r->footprints[i].track == t)
            return true;
    return false;
}

static unsigned of_track(struct inquiry q, const struct dw_track *t, bool for_previous) {
    unsigned doubt = 0;
    size_t removed = 0;
    for (size_t i = 0; i < q.events.count; i++) {
        const struct dw_receipt *r = q.events.items[i];
        if (!is_within_reach(q, r))
            continue;
        bool entered = is_in(r, t), was_read = r->moment.at < q.settled;
        removed += entered;
        if (t->runs) /* A moment that continues every run changes nothing. Any other breaks one. */
            doubt |= entered && !t->keys ? 0 : DW_WRONGLY_FALSE;
        else if (was_read && for_previous)
            doubt |= EITHER;
        else if (was_read && entered)
            doubt |= DW_WRONGLY_TRUE;
    }
    return doubt | (t->brief && removed > 1 ? DW_WRONGLY_FALSE : 0);
}

static unsigned of_operand(struct inquiry q, const struct dw_operand *o, bool for_previous) {
    const struct dw_feed *feed = q.plan->feeds[o->track->number];
    unsigned doubt = of_track(q, o->track, for_previous) | of_steps(q, o->rest);
    q.settled = feed->looked_back_at;
    return doubt | of_steps(q, feed->steps);
}

static unsigned of_past(struct inquiry q, const struct dw_step *step) {
    q.reach += step->window > 0 ? step->window : 0;
    unsigned doubt = of_operand(q, &step->operand, step->node->op == DW_OP_PREVIOUS);
    if (step->lasting_kind == DW_LASTING_NONE)
        return doubt;
    unsigned lasting = of_operand(q, &step->lasting, false);
    return doubt | (step->lasting_kind == DW_LASTING_RUN ? lasting : reversed(lasting));
}

/* Only a count is known to grow with its rows. */
static unsigned of_term(struct inquiry q, const struct dw_term *t) {
    unsigned doubt = t->kind == DW_TERM_TALLY ? of_steps(q, t->body) : 0;
    if (t->kind == DW_TERM_TALLY && t->node->op == DW_OP_COUNT)
        return doubt;
    for (size_t i = 0; t->has_tally && i < t->count; i++)
        doubt |= of_term(q, &t->kids[i]);
    return doubt ? EITHER : 0;
}

static unsigned of_comparison(struct inquiry q, const struct dw_step *step) {
    unsigned doubt = of_term(q, &step->sides[0]) | reversed(of_term(q, &step->sides[1]));
    if (step->comparison == DW_OP_EQ || step->comparison == DW_OP_NE)
        return doubt ? EITHER : 0;
    return step->comparison == DW_OP_GT || step->comparison == DW_OP_GE ? doubt : reversed(doubt);
}

static unsigned of_steps(struct inquiry q, struct dw_steps steps) {
    unsigned doubt = 0;
    for (size_t i = 0; i < steps.count; i++) {
        const struct dw_step *step = steps.items[i];
        if (step->kind == DW_STEP_COMPARE) {
            doubt |= of_comparison(q, step);
        } else if (step->kind == DW_STEP_NOT) {
            doubt |= reversed(of_steps(q, step->operand.rest));
        } else if (step->kind == DW_STEP_PAST) {
            doubt |= of_past(q, step);
        } else if (step->kind == DW_STEP_RECALL) {
            /* Its `rest` follows it in this list. */
            doubt |= of_operand(q, &(struct dw_operand){ .track = step->operand.track }, false);
        }
    }
    return doubt;
}

unsigned dw_doubt(const struct dw_plan *plan, struct dw_steps steps, struct dw_overlooked events,
                  int64_t now) {
    return of_steps((struct inquiry){ plan, events, now, 0, DW_NO_MOMENT }, steps);
}
