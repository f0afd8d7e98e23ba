#include "policy/scribe.h"

#include "base/lock.h"
#include "base/mem.h"

#include <stdatomic.h>

struct queued {
    struct queued *next;
    struct arena owner; /* Holds this too. */
    struct decided decided;
};

struct scribe {
    pthread_mutex_t writing; /* Guards these two. Taken before `queueing`. */
    struct records records;
    struct targets *targets;
    atomic_bool failed;

    pthread_mutex_t queueing; /* Guards what follows. */
    struct queued *_Atomic first;
    struct queued *last;
};

struct scribe *scribe_open(const struct config *c, int private_fd, const char *box_id,
                           const char *run_id, struct err *e) {
    struct targets *targets = targets_open(c, private_fd, box_id, run_id, e);
    if (!targets)
        return NULL;
    struct scribe *s = xcalloc(1, sizeof *s);
    s->targets = targets;
    telemetry_init(&s->records, box_id, run_id);
    pthread_mutex_init(&s->writing, NULL);
    pthread_mutex_init(&s->queueing, NULL);
    return s;
}

struct targets *scribe_targets(const struct scribe *s) {
    return s->targets;
}

static bool write_decision(struct scribe *s, const struct decided *d, struct err *e) {
    telemetry_decision(&s->records, d);
    return targets_add(s->targets, d->verdict->cause == CAUSE_PERMITTED ? TOPIC_PERMIT : TOPIC_DENY,
                       &s->records, e);
}

static struct queued *take_queue(struct scribe *s) {
    LOCKED(&s->queueing);
    struct queued *all = s->first;
    s->first = s->last = NULL;
    return all;
}

/* Needs `writing`. The targets keep a failure, and give it again on the next write. */
static void write_queue(struct scribe *s) {
    for (struct queued *q = take_queue(s); q;) {
        SCOPED(arena_free) struct arena owner = q->owner;
        struct err e;
        if (!write_decision(s, &q->decided, &e))
            s->failed = true;
        q = q->next;
    }
}

static void enqueue(struct scribe *s, struct queued *q) {
    LOCKED(&s->queueing);
    if (s->last)
        s->last->next = q;
    else
        s->first = q;
    s->last = q;
}

bool scribe_queue(struct scribe *s, struct decided d, struct arena owner, struct err *e) {
    struct queued *q = arena_alloc(&owner, 1, sizeof *q);
    *q = (struct queued){ NULL, owner, d };
    enqueue(s, q);
    return !s->failed || scribe_flush(s, e);
}

void scribe_catch_up(struct scribe *s) {
    if (!s->first)
        return;
    LOCKED(&s->writing);
    write_queue(s);
}

bool scribe_decision(struct scribe *s, const struct decided *d, struct err *e) {
    LOCKED(&s->writing);
    write_queue(s);
    return write_decision(s, d, e);
}

bool scribe_control(struct scribe *s, const struct control *c, struct err *e) {
    LOCKED(&s->writing);
    write_queue(s);
    telemetry_control(&s->records, c);
    return targets_add(s->targets, TOPIC_TRACE, &s->records, e);
}

bool scribe_flush(struct scribe *s, struct err *e) {
    LOCKED(&s->writing);
    write_queue(s);
    return targets_flush(s->targets, e);
}

void scribe_close(struct scribe *s) {
    if (!s)
        return;
    write_queue(s);
    targets_close(s->targets);
    records_free(&s->records);
    pthread_mutex_destroy(&s->queueing);
    pthread_mutex_destroy(&s->writing);
    free(s);
}
