#include "dogwood/temporal/plan.h"

#include "base/err.h"

struct planner {
    struct dw_plan *plan;
    struct arena *arena;
    int64_t ticks_per_second;
    bool sliced;
};

/* Where a list of steps runs. */
struct setting {
    dw_mask known;  /* Variables that have values. */
    dw_mask wanted; /* Variables that something afterwards reads. */
    bool past;      /* At a recorded moment, rather than at the newest event. */
    __int128 age;   /* How old that moment can be. */
};

static void plan_steps(struct planner *p, struct dw_steps *list, struct setting at);
static void plan_within(struct planner *p, struct dw_steps *list, struct setting at);

/* The side that an `==` can give a value, or -1. */
static int bindable_side(const struct dw_step *step, dw_mask known) {
    for (int i = 0; step->kind == DW_STEP_COMPARE && step->comparison == DW_OP_EQ && i < 2; i++)
        if (step->sides[i].kind == DW_TERM_VARIABLE && step->sides[i].uses & ~known &&
            !(step->sides[1 - i].uses & ~known))
            return i;
    return -1;
}

/* Whether it has the same truth at every moment. */
static bool is_timeless(const struct dw_step *step) {
    return step->kind == DW_STEP_COMPARE && !step->sides[0].has_tally && !step->sides[1].has_tally;
}

static bool are_timeless(struct dw_steps list) {
    for (size_t i = 0; i < list.count; i++)
        if (!is_timeless(list.items[i]))
            return false;
    return true;
}

struct split {
    struct dw_steps early, late;
    dw_mask supplied; /* By the early steps. */
};

/* A nested past operator goes early only as a test. One that supplied values could give a row for
 * each event in its own window, on every arrival. */
static struct split split_steps(struct arena *a, struct dw_steps list) {
    struct split s = { 0 };
    for (size_t i = 0; i < list.count; i++) {
        struct dw_step *step = list.items[i];
        bool supplies = step->kind == DW_STEP_MATCH || step->kind == DW_STEP_TP;
        dw_steps_add(a, supplies ? &s.early : &s.late, step);
        s.supplied |= supplies ? step->uses : 0;
    }
    for (bool grew = true; grew;) {
        dw_mask before = s.supplied;
        size_t kept = 0;
        for (size_t i = 0; i < s.late.count; i++) {
            struct dw_step *step = s.late.items[i];
            if (step->uses & ~s.supplied && bindable_side(step, s.supplied) < 0) {
                s.late.items[kept++] = step;
                continue;
            }
            dw_steps_add(a, &s.early, step);
            s.supplied |= step->uses;
        }
        s.late.count = kept;
        grew = s.supplied != before;
    }
    return s;
}

static const struct dw_step *first_match(struct dw_steps list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i]->kind == DW_STEP_MATCH)
            return list.items[i];
    return NULL;
}

static bool has_timepoint(struct dw_steps list, dw_mask among) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i]->kind == DW_STEP_TP && list.items[i]->uses & among)
            return true;
    return false;
}

/* Makes the track of an operand, whose moments `at` describes. Where it is read only for the newest
 * event, a moment is of no use once a later one gives the same values. */
static void plan_operand(struct planner *p, struct dw_operand *o, struct setting at,
                         bool latest_will_do) {
    struct split s = split_steps(p->arena, o->rest);
    struct dw_feed *feed = arena_alloc(p->arena, 1, sizeof *feed);
    struct dw_track *t = o->track = &feed->track;
    t->keys = s.supplied & at.known;
    t->columns = s.supplied & ~at.known & (at.wanted | dw_steps_use(s.late));
    t->retention = p->plan->ordered ? at.age : DW_FOREVER;
    t->sliced = p->sliced;
    latest_will_do = latest_will_do && p->plan->ordered && are_timeless(s.late);
    t->logs = t->columns || !latest_will_do;
    t->distinct = t->columns && latest_will_do && !has_timepoint(s.early, t->columns);
    t->befores = p->sliced && !are_timeless(s.late);

    feed->steps = s.early;
    feed->guard = first_match(s.early);
    plan_steps(p, &feed->steps, (struct setting){ .wanted = t->keys | t->columns });
    t->number = (unsigned)p->plan->feed_count;
    *ARENA_PUSH(p->arena, p->plan->feeds, p->plan->feed_count) = feed;

    o->rest = s.late;
    at.known |= t->columns;
    plan_steps(p, &o->rest, at);
}

/* `!G since A` needs the last moment at which G held. `F since A` needs the last at which F failed,
 * which a track's runs give if F is settled on arrival. Otherwise every moment is tried. */
static void plan_lasting(struct planner *p, struct dw_step *step, struct setting at,
                         bool latest_will_do) {
    struct dw_operand *o = &step->lasting;
    struct split s = split_steps(p->arena, o->rest);
    step->lasting_kind = DW_LASTING_UNTIL_MATCH;
    if (o->rest.count == 1 && o->rest.items[0]->kind == DW_STEP_NOT) {
        o->rest = o->rest.items[0]->operand.rest;
    } else if (s.late.count == 0) {
        step->lasting_kind = DW_LASTING_RUN;
        p->plan->counts_moments = true;
    } else {
        struct dw_step *failure = arena_alloc(p->arena, 1, sizeof *failure);
        *failure = (struct dw_step){ .kind = DW_STEP_NOT, .operand.rest = o->rest };
        failure->uses = dw_steps_use(o->rest) & at.known;
        o->rest = (struct dw_steps){ 0 };
        dw_steps_add(p->arena, &o->rest, failure);
    }
    plan_operand(p, o, at, latest_will_do);
    o->track->runs = step->lasting_kind == DW_LASTING_RUN;
}

static void plan_past(struct planner *p, struct dw_step *step, struct setting at) {
    enum dw_op op = step->node->op;
    step->window = (__int128)step->node->kids[0]->value.number * p->ticks_per_second;
    dw_mask anchored = step->uses & ~at.known, lasting_uses = dw_steps_use(step->lasting.rest);
    struct setting inner = { at.known, step->binds | (lasting_uses & anchored), true,
                             at.age + (step->window > 0 ? step->window : 0) };
    plan_operand(p, &step->operand, inner, !at.past && op != DW_OP_PREVIOUS);
    if (op == DW_OP_PREVIOUS) {
        p->plan->counts_moments = true;
        step->operand.track->brief = !at.past && !p->sliced;
    } else if (op == DW_OP_SINCE) {
        step->lasting_varies = lasting_uses & anchored;
        inner.known |= lasting_uses & anchored;
        inner.wanted = 0;
        plan_lasting(p, step, inner, !at.past);
    }
}

/* A total can be kept up to date if the tally's tuples are exactly its track's entries. */
static void plan_tally(struct planner *p, struct dw_term *t, struct setting at) {
    at.wanted = t->tuple;
    plan_within(p, &t->body, at);
    struct dw_step *step = t->body.items[0];
    t->is_running = t->body.count == 1 && step->kind == DW_STEP_PAST &&
                    step->node->op != DW_OP_PREVIOUS && step->operand.rest.count == 0 &&
                    step->window >= 0 && !step->lasting_varies && !at.past && p->plan->ordered;
    if (!t->is_running)
        return;
    struct dw_track *track = step->operand.track;
    track->totals = true;
    track->summed = t->node->op == DW_OP_SUM ? dw_bit(t->variable) : 0;
    if (!track->distinct)
        track->columns = track->summed;
}

static void plan_term(struct planner *p, struct dw_term *t, struct setting at) {
    if (t->kind == DW_TERM_TALLY)
        plan_tally(p, t, at);
    for (size_t i = 0; t->has_tally && i < t->count; i++)
        plan_term(p, &t->kids[i], at);
}

static void plan_match(struct dw_step *step, struct setting at) {
    for (size_t i = 0; i < step->link_count; i++) {
        dw_mask variable = dw_bit(step->links[i].variable);
        step->links[i].binds = !(variable & at.known);
        at.known |= variable;
    }
}

static void plan_comparison(struct planner *p, struct dw_step *step, struct setting at) {
    int side = bindable_side(step, at.known);
    if (side == 1) {
        struct dw_term variable = step->sides[1];
        step->sides[1] = step->sides[0];
        step->sides[0] = variable;
    }
    step->binds = side < 0 ? 0 : step->sides[0].uses;
    plan_term(p, &step->sides[0], at);
    plan_term(p, &step->sides[1], at);
}

/* In `formerly W P{ n: x } && x > 5`, the comparison moves inside, where it filters on arrival. */
static void absorb_comparisons(struct planner *p, struct dw_steps *list, size_t i, dw_mask known) {
    struct dw_step *past = list->items[i];
    dw_mask fresh = past->uses & ~known;
    size_t kept = i + 1;
    for (size_t k = kept; k < list->count; k++) {
        struct dw_step *step = list->items[k];
        if (is_timeless(step) && step->uses & fresh && !(step->uses & ~(known | fresh))) {
            dw_steps_add(p->arena, &past->operand.rest, step);
            past->uses |= step->uses;
        } else {
            list->items[kept++] = step;
        }
    }
    list->count = kept;
}

static void plan_steps(struct planner *p, struct dw_steps *list, struct setting at) {
    dw_mask wanted_after = at.wanted;
    for (size_t i = 0; i < list->count; i++) {
        struct dw_step *step = list->items[i];
        step->binds = step->uses & ~at.known;
        if (step->kind == DW_STEP_MATCH) {
            plan_match(step, at);
        } else if (step->kind == DW_STEP_COMPARE) {
            plan_comparison(p, step, at);
        } else if (step->kind == DW_STEP_NOT) {
            at.wanted = 0;
            plan_within(p, &step->operand.rest, at);
        } else if (step->kind == DW_STEP_PAST) {
            if (step->binds) {
                absorb_comparisons(p, list, i, at.known);
                struct dw_steps later = { list->items + i + 1, list->count - i - 1 };
                step->binds &= wanted_after | dw_steps_use(later);
            }
            plan_past(p, step, at);
        }
        at.known |= step->uses;
    }
}

/* For the inside of a negation or a tally. At a past moment the event is gone, so whatever the list
 * asks of it is recalled from a track. */
static void plan_within(struct planner *p, struct dw_steps *list, struct setting at) {
    if (!at.past || !first_match(*list)) {
        plan_steps(p, list, at);
        return;
    }
    struct dw_step *recall = arena_alloc(p->arena, 1, sizeof *recall);
    *recall = (struct dw_step){ .kind = DW_STEP_RECALL, .operand.rest = *list };
    plan_operand(p, &recall->operand, at, false);
    *list = (struct dw_steps){ 0 };
    dw_steps_add(p->arena, list, recall);
    for (size_t i = 0; i < recall->operand.rest.count; i++)
        dw_steps_add(p->arena, list, recall->operand.rest.items[i]);
}

void dw_plan_build(struct dw_plan *plan, const struct dw_policy *policy, int64_t ticks_per_second,
                   bool ordered) {
    *plan = (struct dw_plan){ .ordered = ordered };
    struct planner p = { plan, &plan->arena, ticks_per_second, policy->events.key_count > 0 };
    plan->routines = arena_alloc(p.arena, policy->block_count, sizeof *plan->routines);
    for (size_t i = 0; i < policy->block_count; i++) {
        struct dw_routine *r = &plan->routines[i];
        if (!dw_lower(policy, policy->blocks[i].formula, p.arena, r))
            die("a temporal block that passes a limit was loaded");
        plan_steps(&p, &r->steps, (struct setting){ .known = r->given });
    }
    for (size_t i = 0; i < plan->feed_count; i++)
        dw_track_prepare(&plan->feeds[i]->track);
}

void dw_plan_free(struct dw_plan *plan) {
    for (size_t i = 0; i < plan->feed_count; i++)
        dw_track_free(&plan->feeds[i]->track);
    arena_free(&plan->arena);
}
