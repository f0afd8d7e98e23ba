#include "policy/turns.h"

#include "base/mem.h"
#include "policy/trial.h"

enum { BULK_FROM = 16 };

static bool is_about_a_file(const struct permit *q) {
    return slice_starts(q->event.action, SLICE("fs:"));
}

static bool joins_bulk(const struct turns *t, const struct permit *q) {
    if (!LIST_EMPTY(&t->bulk))
        return LIST_FIRST(&t->bulk)->call == q->call;
    unsigned own = 0;
    for (const struct permit *p = LIST_FIRST(&t->open); p && p->call == q->call;
         p = LIST_NEXT(p, turn))
        own++;
    return own >= BULK_FROM;
}

void turn_begin(struct turns *t, struct permit *q) {
    if (!is_about_a_file(q) || !q->has_outcome)
        return;
    struct permits *list = joins_bulk(t, q) ? &t->bulk : &t->open;
    LIST_INSERT_HEAD(list, q, turn);
}

void turn_end(struct turns *t, struct permit *q) {
    if (!q->turn.le_prev)
        return;
    LIST_REMOVE(q, turn);
    pthread_cond_broadcast(&t->settled);
}

struct supposed {
    struct arena *arena;
    struct dw_event *events;
    size_t count;
};

static void suppose_success(struct supposed *s, const struct permit *other, int64_t now) {
    struct shown *shown = arena_alloc(s->arena, 1, sizeof *shown);
    const struct event success = event_of_outcome(
        s->arena, &other->event, (struct outcome){ .kind = OUTCOME_INDETERMINATE });
    history_shape(shown, &success, now);
    *ARENA_PUSH(s->arena, s->events, s->count) = shown->event;
}

static bool depends_on_others(struct policy *p, const struct permit *q, int64_t now) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct supposed s = { .arena = &a };
    const struct permit *other;
    for (other = LIST_FIRST(&p->turns.open); other; other = LIST_NEXT(other, turn))
        if (other->call != q->call)
            suppose_success(&s, other, now);
    for (other = LIST_FIRST(&p->turns.bulk); other && other->call != q->call;
         other = LIST_NEXT(other, turn))
        suppose_success(&s, other, now);
    if (!s.count)
        return false;
    struct trial trial;
    trial_begin(&trial, p, q, now);
    return !trial_passes(&trial, s.events, s.count) && trial_passes(&trial, s.events, 0);
}

static bool has_passed(const struct timespec *deadline) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec != deadline->tv_sec ? now.tv_sec > deadline->tv_sec
                                          : now.tv_nsec >= deadline->tv_nsec;
}

bool turn_await(struct policy *p, struct permit *q, int64_t now, struct timespec *deadline) {
    if (!p->looks_back[q->action] || !is_about_a_file(q) || q->gate || p->failed ||
        history_is_full(&p->history) || !depends_on_others(p, q, now))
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
