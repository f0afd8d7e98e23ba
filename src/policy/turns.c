#include "policy/turns.h"

#include "base/mem.h"
#include "policy/trial.h"

static bool is_about_a_file(const struct permit *q) {
    return slice_starts(q->event.action, SLICE("fs:"));
}

/* A directory's rename holds thousands of permits, which must not be walked for each. */
static bool is_alone(const struct turns *t, const struct permit *q) {
    return LIST_EMPTY(&t->open) || (!t->mixed && LIST_FIRST(&t->open)->call == q->call);
}

void turn_begin(struct turns *t, struct permit *q) {
    if (!is_about_a_file(q) || !q->has_outcome)
        return;
    t->mixed = !is_alone(t, q);
    LIST_INSERT_HEAD(&t->open, q, turn);
}

void turn_end(struct turns *t, struct permit *q) {
    if (!q->turn.le_prev)
        return;
    LIST_REMOVE(q, turn);
    pthread_cond_broadcast(&t->settled);
}

static bool depends_on_others(struct policy *p, const struct permit *q, int64_t now) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct dw_event *with = NULL;
    size_t count = 0;
    struct trial trial;
    trial_begin(&trial, p, q, now);
    for (const struct permit *other = LIST_FIRST(&p->turns.open); other;
         other = LIST_NEXT(other, turn)) {
        if (other->call == q->call)
            continue;
        struct shown *shown = arena_alloc(&a, 1, sizeof *shown);
        const struct event success =
            event_of_outcome(&a, &other->event, (struct outcome){ .kind = OUTCOME_INDETERMINATE });
        history_shape(shown, &success, now);
        *ARENA_PUSH(&a, with, count) = shown->event;
    }
    return count && !trial_passes(&trial, with, count) && trial_passes(&trial, with, 0);
}

static bool has_passed(const struct timespec *deadline) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec != deadline->tv_sec ? now.tv_sec > deadline->tv_sec
                                          : now.tv_nsec >= deadline->tv_nsec;
}

bool turn_await(struct policy *p, struct permit *q, int64_t now, struct timespec *deadline) {
    if (!p->looks_back[q->action] || !is_about_a_file(q) || is_alone(&p->turns, q) || q->gate ||
        p->failed || history_is_full(&p->history) || !depends_on_others(p, q, now))
        return false;
    if (!deadline->tv_sec) {
        clock_gettime(CLOCK_MONOTONIC, deadline);
        deadline->tv_sec += TURN_WAIT_SECONDS;
    }
    if (has_passed(deadline)) {
        q->gate = "in-flight";
        q->reason = "waited for earlier file operations to finish, and if they succeed the policy "
                    "denies it";
        return false;
    }
    pthread_cond_clockwait(&p->turns.settled, &p->lock, CLOCK_MONOTONIC, deadline);
    return true;
}
