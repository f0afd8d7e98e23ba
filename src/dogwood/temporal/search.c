#include "dogwood/temporal/search.h"

#include "dogwood/temporal/seen.h"

/* What to do once a list has held. Returns true to end the search. Null just ends it. */
struct sequel {
    bool (*run)(struct dw_search *s, struct sequel *self);
};

static bool run(struct dw_search *s, struct dw_steps steps, const struct dw_moment *m,
                struct sequel *then);

struct dw_cell dw_search_cell(struct dw_search *s, const struct dw_value *v) {
    bool is_string = v && v->kind == DW_STRING;
    for (size_t i = 0; is_string && i < s->recent_count; i++)
        if (s->recent[i].string.ptr == v->string.ptr && s->recent[i].string.len == v->string.len)
            return s->recent[i].cell;
    struct dw_cell cell = dw_cell_of(s->store->secret, v);
    if (is_string && s->recent_count < DW_RECENT_STRINGS) {
        s->recent[s->recent_count].string = v->string;
        s->recent[s->recent_count++].cell = cell;
    }
    return cell;
}

bool dw_passes_filter(const struct dw_node *field, const struct dw_event *event) {
    if (event->unsure && slice_is(field->path.names[0], "output"))
        return true;
    const struct dw_value *v = dw_value_at(&event->logged, field->path.names, field->path.count);
    if (!v)
        return false;
    if (field->op == DW_OP_FIELD_LIKE)
        return v->kind == DW_STRING && dw_pattern_matches(field->pattern, v->string);
    return field->kids[0]->op == DW_OP_WILDCARD || dw_value_same(v, &field->kids[0]->value);
}

static bool unify(struct dw_cell *variable, bool binds, struct dw_cell value) {
    if (binds)
        *variable = value;
    return dw_cell_eq(*variable, value);
}

/* All of a predicate but its variables. */
static inline bool fits(const struct dw_step *step, const struct dw_event *event,
                        const struct dw_declaration *action) {
    if (action != step->action || !slice_eq(event->kind, step->node->name) ||
        (!action && !dw_uid_eq(event->action, step->node->value.entity)) ||
        (event->unsure && !step->node->wary))
        return false;
    for (size_t i = 0; i < step->filter_count; i++)
        if (!dw_passes_filter(step->filters[i], event))
            return false;
    return true;
}

bool dw_search_could_hold(struct dw_steps steps, const struct dw_event *event,
                          const struct dw_declaration *action) {
    for (size_t i = 0; i < steps.count; i++)
        if (steps.items[i]->kind == DW_STEP_MATCH && !fits(steps.items[i], event, action))
            return false;
    return true;
}

static bool matches(struct dw_search *s, const struct dw_step *step) {
    const struct dw_event *event = s->event;
    if ((step->in_own_slice && !s->keys_agree) || !fits(step, event, s->action))
        return false;
    for (size_t i = 0; i < step->link_count; i++) {
        const struct dw_link *link = &step->links[i];
        const struct dw_value *v =
            dw_value_at(&event->logged, link->path->names, link->path->count);
        if (!unify(&s->env[link->variable], link->binds, dw_search_cell(s, v)))
            return false;
    }
    return true;
}

static struct dw_cell key_of(struct dw_search *s, const struct dw_operand *o) {
    s->looked_back = true;
    return dw_track_key(s->store, o->track, s->slice, s->env);
}

static bool find(struct dw_search *s, struct dw_operand *o, int64_t at_most, struct dw_entry *e) {
    return dw_track_find(s->store, o->track, key_of(s, o), at_most, &o->mark, e);
}

static bool recalls(struct dw_search *s, struct dw_operand *o, int64_t at, struct dw_entry *e) {
    if (!find(s, o, at, e) || e->moment.at != at)
        return false;
    dw_track_bind(o->track, e, s->env);
    return true;
}

static __int128 distance(const struct dw_moment *from, const struct dw_moment *back_to) {
    return (__int128)from->time - back_to->time;
}

/* The last moment, up to `m`, at which the left side of a `since` fails. One at or before `floor`,
 * or outside the window, rules out no anchor that matters, and need not be found. */
static int64_t last_failure(struct dw_search *s, struct dw_step *step, const struct dw_moment *m,
                            int64_t floor) {
    struct dw_operand *o = &step->lasting;
    struct dw_entry e;
    if (step->lasting_kind == DW_LASTING_RUN) {
        int64_t last = m->at == s->now.at && !s->now_in_slice ? m->before : m->at;
        return recalls(s, o, last, &e) ? e.run : last;
    }
    for (bool more = find(s, o, m->at, &e); more && e.moment.at > floor;
         more = dw_track_older(s->store, o->track, &e)) {
        if (s->ordered && distance(m, &e.moment) > step->window)
            break;
        dw_track_bind(o->track, &e, s->env);
        if (run(s, o->rest, &e.moment, NULL))
            return e.moment.at;
    }
    return DW_NO_MOMENT;
}

/* One past step, while it walks its window from the newest moment back. */
struct walk {
    struct sequel sequel;
    struct dw_step *step;
    const struct dw_moment *from;
    struct dw_moment witness;
    struct dw_steps later; /* Run for each witness, if the step binds. */
    struct sequel *then;
    int64_t floor; /* No witness before this will do. */
    bool floor_is_final;
    struct dw_seen seen;
};

static bool lasts(struct dw_search *s, struct walk *w) {
    struct dw_step *step = w->step;
    if (step->lasting_kind == DW_LASTING_NONE || w->floor_is_final)
        return true;
    /* Where the left side is the same for every anchor, one failure settles all of them. A step
     * that binds nothing stops at its first anchor either way. */
    int64_t failure = last_failure(
        s, step, w->from, step->binds && !step->lasting_varies ? DW_NO_MOMENT : w->witness.at);
    if (!step->lasting_varies) {
        w->floor = failure;
        w->floor_is_final = true;
    }
    return failure <= w->witness.at;
}

static bool on_witness(struct dw_search *s, struct sequel *self) {
    struct walk *w = (struct walk *)self;
    if (w->witness.at < w->floor || !lasts(s, w))
        return false;
    if (!w->step->binds)
        return true;
    return dw_seen_add(&w->seen, s->store->secret, w->step->binds, s->env) &&
           run(s, w->later, w->from, w->then);
}

static int64_t moment_before(const struct dw_search *s, const struct dw_moment *m) {
    int64_t before = m->before;
    for (size_t i = 0; i < s->overlooked.count; i++)
        if (s->overlooked.items[i]->moment.at == before)
            before = s->overlooked.items[i]->moment.before;
    return before;
}

static bool look_back(struct dw_search *s, struct dw_step *step, const struct dw_moment *m,
                      struct dw_steps later, struct sequel *then) {
    struct dw_operand *o = &step->operand;
    bool previous = step->node->op == DW_OP_PREVIOUS, done = false;
    struct walk w = { { on_witness }, step, m, .later = later, .then = then };
    w.floor = previous ? moment_before(s, m) : DW_NO_MOMENT;
    struct dw_entry e;
    for (bool more = find(s, o, previous ? w.floor : m->at, &e); more && e.moment.at >= w.floor;
         more = dw_track_older(s->store, o->track, &e)) {
        __int128 apart = distance(m, &e.moment);
        if (s->ordered && apart > step->window)
            break;
        if (apart < 0 || apart > step->window)
            continue;
        dw_track_bind(o->track, &e, s->env);
        w.witness = e.moment;
        if ((done = run(s, o->rest, &e.moment, &w.sequel)))
            break;
    }
    dw_seen_free(&w.seen);
    return done;
}

struct tally {
    struct sequel sequel;
    const struct dw_term *term;
    struct dw_seen seen;
    __int128 total;
};

static bool on_tuple(struct dw_search *s, struct sequel *self) {
    struct tally *t = (struct tally *)self;
    if (!dw_seen_add(&t->seen, s->store->secret, t->term->tuple, s->env))
        return false;
    if (t->term->node->op == DW_OP_COUNT)
        t->total++;
    else if (s->env[t->term->variable].high == DW_CELL_LONG)
        t->total += (int64_t)s->env[t->term->variable].low;
    return false;
}

static __int128 total_of(struct dw_search *s, const struct dw_term *term,
                         const struct dw_moment *m) {
    if (term->is_running) {
        struct dw_step *step = term->body.items[0];
        int64_t floor = step->lasting_kind ? last_failure(s, step, m, DW_NO_MOMENT) : 0;
        return dw_track_total(s->store, step->operand.track, key_of(s, &step->operand), floor);
    }
    struct tally t = { { on_tuple }, .term = term };
    run(s, term->body, m, &t.sequel);
    dw_seen_free(&t.seen);
    return t.total;
}

static struct dw_cell value_of(struct dw_search *s, const struct dw_term *t,
                               const struct dw_moment *m) {
    struct dw_cell value = { 0 };
    if (t->kind == DW_TERM_VARIABLE) {
        value = s->env[t->variable];
    } else if (t->kind == DW_TERM_CONSTANT) {
        value = dw_cell_of(s->store->secret, &t->node->value);
    } else if (t->kind == DW_TERM_TALLY) {
        __int128 n = total_of(s, t, m);
        value = dw_cell_long(n > INT64_MAX ? INT64_MAX : n < INT64_MIN ? INT64_MIN : (int64_t)n);
    } else if (t->kind == DW_TERM_ARRAY) {
        value = dw_cell_join(s->store->secret, DW_SET, NULL, 0);
        for (size_t i = 0; i < t->count; i++)
            value = dw_cell_append(s->store->secret, value, value_of(s, &t->kids[i], m));
    } else if (t->kind == DW_TERM_ARITHMETIC) {
        struct dw_cell left = value_of(s, &t->kids[0], m), right = value_of(s, &t->kids[1], m);
        int64_t saturated;
        dw_op_apply(t->node->op, (int64_t)left.low, (int64_t)right.low, &saturated);
        if (left.high == DW_CELL_LONG && right.high == DW_CELL_LONG)
            value = dw_cell_long(saturated);
    }
    return value;
}

static bool compares(struct dw_search *s, const struct dw_step *step, const struct dw_moment *m) {
    struct dw_cell right = value_of(s, &step->sides[1], m);
    if (step->binds)
        return unify(&s->env[step->sides[0].variable], true, right);
    struct dw_cell left = value_of(s, &step->sides[0], m);
    if (step->comparison == DW_OP_EQ || step->comparison == DW_OP_NE)
        return left.high != DW_CELL_UNDEFINED && right.high != DW_CELL_UNDEFINED &&
               dw_cell_eq(left, right) == (step->comparison == DW_OP_EQ);
    return left.high == DW_CELL_LONG && right.high == DW_CELL_LONG &&
           dw_op_orders(step->comparison, (int64_t)left.low, (int64_t)right.low);
}

/* For a step that holds in at most one way. */
static bool holds(struct dw_search *s, struct dw_step *step, const struct dw_moment *m) {
    struct dw_entry e;
    switch (step->kind) {
    case DW_STEP_MATCH:
        return matches(s, step);
    case DW_STEP_TP:
        return unify(&s->env[step->sides[0].variable], step->binds, dw_cell_long(m->at));
    case DW_STEP_COMPARE:
        return compares(s, step, m);
    case DW_STEP_NOT:
        return !run(s, step->operand.rest, m, NULL);
    case DW_STEP_RECALL:
        return recalls(s, &step->operand, m->at, &e);
    default:
        return look_back(s, step, m, (struct dw_steps){ 0 }, NULL);
    }
}

/* It recurses once for each level of nesting, and once for each variable that is bound. */
static bool run(struct dw_search *s, struct dw_steps steps, const struct dw_moment *m,
                struct sequel *then) {
    for (size_t i = 0; i < steps.count; i++) {
        struct dw_step *step = steps.items[i];
        if (step->kind == DW_STEP_PAST && step->binds)
            return look_back(s, step, m,
                             (struct dw_steps){ steps.items + i + 1, steps.count - i - 1 }, then);
        if (!holds(s, step, m))
            return false;
    }
    return !then || then->run(s, then);
}

bool dw_search_holds(struct dw_search *s, struct dw_steps steps) {
    return run(s, steps, &s->now, NULL);
}
