#include "policy/scribe.h"

#include "base/lock.h"
#include "base/mem.h"

#include <stdatomic.h>

/* Past BACKLOG_MAX, whoever queues also writes, so nothing is dropped and memory stays bounded. */
enum { BATCH = 32, BACKLOG_MAX = 512 };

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
    pthread_cond_t due;
    struct queued *first, **end;
    size_t count;
    pthread_t thread;
    bool started, closing;
};

struct scribe *scribe_open(const struct config *c, int private_fd, const char *box_id,
                           const char *run_id, struct err *e) {
    struct targets *targets = targets_open(c, private_fd, box_id, run_id, e);
    if (!targets)
        return NULL;
    struct scribe *s = xcalloc(1, sizeof *s);
    s->targets = targets;
    telemetry_init(&s->records, box_id, run_id);
    s->end = &s->first;
    pthread_mutex_init(&s->writing, NULL);
    pthread_mutex_init(&s->queueing, NULL);
    pthread_cond_init(&s->due, NULL);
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
    s->first = NULL;
    s->end = &s->first;
    s->count = 0;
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

static bool await_batch(struct scribe *s) {
    LOCKED(&s->queueing);
    while (s->count < BATCH && !s->closing)
        pthread_cond_wait(&s->due, &s->queueing);
    return !s->closing;
}

static void *write_batches(void *scribe) {
    struct scribe *s = scribe;
    /* So that waking never displaces the thread that a caller is waiting for. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){ 0 });
    while (await_batch(s)) {
        LOCKED(&s->writing);
        write_queue(s);
    }
    return NULL;
}

/* False if the backlog is too long. */
static bool enqueue(struct scribe *s, struct queued *q) {
    LOCKED(&s->queueing);
    *s->end = q;
    s->end = &q->next;
    if (++s->count == BATCH) {
        s->started = s->started || pthread_create(&s->thread, NULL, write_batches, s) == 0;
        pthread_cond_signal(&s->due);
    }
    return s->count < BACKLOG_MAX;
}

bool scribe_queue(struct scribe *s, struct decided d, struct arena owner, struct err *e) {
    struct queued *q = arena_alloc(&owner, 1, sizeof *q);
    *q = (struct queued){ NULL, owner, d };
    return (enqueue(s, q) && !s->failed) || scribe_flush(s, e);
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
    pthread_mutex_lock(&s->queueing);
    s->closing = true;
    pthread_cond_signal(&s->due);
    pthread_mutex_unlock(&s->queueing);
    if (s->started)
        pthread_join(s->thread, NULL);
    write_queue(s);
    targets_close(s->targets);
    records_free(&s->records);
    pthread_cond_destroy(&s->due);
    pthread_mutex_destroy(&s->queueing);
    pthread_mutex_destroy(&s->writing);
    free(s);
}
