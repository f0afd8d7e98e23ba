#include "journal/delivery.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/mem.h"
#include "journal/roll.h"
#include "journal/spool.h"

#include <inttypes.h>

/* After a small batch the next waits LINGER_MS, so that a busy box sends few requests. */
enum {
    BATCH_BYTES = 512 << 10,
    BATCH_BYTES_MIN = 4096,
    LINGER_MS = 200,
    REFUSED_FILE_BYTES = 64 << 20
};

static const struct {
    const char *name;
    enum otlp_signal signal;
} lanes[LANES] = {
    [LANE_RECORDS] = { "records", OTLP_LOGS },
    [LANE_SPANS] = { "spans", OTLP_TRACES },
    [LANE_GUEST + OTLP_LOGS] = { "agent-logs", OTLP_LOGS },
    [LANE_GUEST + OTLP_TRACES] = { "agent-traces", OTLP_TRACES },
    [LANE_GUEST + OTLP_METRICS] = { "agent-metrics", OTLP_METRICS },
};

struct queue {
    struct spool spool;
    int64_t due_ms, backoff_ms;
    bool halted; /* Until the next run. */
    uint64_t dropped;
};

struct delivery {
    int dir_fd;
    char *path, *name;
    struct delivery_limits limits;
    struct carrier carrier;
    pthread_t thread;
    bool started;
    struct roll *refused; /* These two are the thread's. */
    size_t batch_bytes;

    pthread_mutex_t lock; /* Guards what follows. Never held across a request. */
    pthread_cond_t changed;
    struct queue queues[LANES];
    size_t opened;
    int64_t silent_until_ms; /* As the collector asked. */
    bool hurrying, posting, done;
    struct err trouble; /* The last reason why a batch stayed. */
    uint64_t refusals, rejected;
    unsigned refusal_status;
};

static void wait_until(struct delivery *d, int64_t ms) {
    pthread_cond_clockwait(&d->changed, &d->lock, CLOCK_MONOTONIC,
                           &(struct timespec){ ms / 1000, ms % 1000 * 1000000 });
}

/* Null when it is time to end. */
static struct queue *await_turn(struct delivery *d) {
    while (!d->done) {
        struct queue *q = d->queues;
        while (q < d->queues + LANES && (q->halted || !q->spool.waiting))
            q++;
        int64_t now = monotonic_ms();
        bool idle = q == d->queues + LANES, silent = now < d->silent_until_ms;
        if (d->hurrying)
            return idle || silent ? NULL : q;
        if (idle)
            pthread_cond_wait(&d->changed, &d->lock);
        else if (silent || now < q->due_ms)
            wait_until(d, silent ? d->silent_until_ms : q->due_ms);
        else
            return q;
    }
    return NULL;
}

enum fate {
    FATE_DELIVERED,
    FATE_RETRIED,
    FATE_SPLIT,   /* It is too large, and its lines go in smaller batches. */
    FATE_HALTED,  /* The URL or the secret is wrong, so no other batch would fare better. */
    FATE_REFUSED, /* It is not sent again. */
};

/* OTLP/HTTP has a client retry these four statuses, and no other. */
static enum fate fate_of(unsigned status) {
    if (status == 0 || status == 429 || status == 502 || status == 503 || status == 504)
        return FATE_RETRIED;
    if (status / 100 == 2)
        return FATE_DELIVERED;
    bool misdirected = status / 100 == 3 || status == 401 || status == 403 || status == 404 ||
                       status == 405 || status == 407 || status == 415;
    return misdirected ? FATE_HALTED : FATE_REFUSED;
}

static void back_off(struct delivery *d, struct queue *q, const struct receipt *r) {
    uint16_t jitter;
    random_bytes(&jitter, sizeof jitter);
    int64_t now = monotonic_ms(),
            wait = q->backoff_ms ? q->backoff_ms * 2 : d->limits.first_retry_ms;
    q->backoff_ms = wait < d->limits.last_retry_ms ? wait : d->limits.last_retry_ms;
    q->due_ms = now + q->backoff_ms - q->backoff_ms * jitter / UINT16_MAX / 2;
    d->silent_until_ms = now + (int64_t)r->retry_after * 1000;
}

/* Without the lock. */
static bool set_aside(struct delivery *d, struct slice lines, struct err *e) {
    static const struct roll_limits limits = { REFUSED_FILE_BYTES, .older_files = 15 };
    if (!d->refused)
        d->refused = roll_open(d->dir_fd, DELIVERY_REFUSED_FILE, limits, e);
    return d->refused && roll_append(d->refused, lines, e);
}

static uint64_t count_lines(struct slice lines) {
    uint64_t count = 0;
    for (struct slice line; slice_cut(&lines, '\n', &line);)
        count++;
    return count;
}

static void send_batch(struct delivery *d, struct queue *q, struct slice batch) {
    size_t lane = (size_t)(q - d->queues);
    enum otlp_signal signal = lanes[lane].signal;
    struct receipt r = { 0 };
    struct err why;
    bool last_try = d->hurrying;
    d->posting = true;
    pthread_mutex_unlock(&d->lock);
    bool alive = d->carrier.post(d->carrier.context, signal, batch, &r);
    enum fate fate = alive ? fate_of(r.status) : FATE_RETRIED;
    if (r.status == 413 && batch.len > BATCH_BYTES_MIN && count_lines(batch) > 1)
        fate = FATE_SPLIT;
    if (r.status)
        err_format(&why, "the collector answered %u to %s", r.status, otlp_names[signal].path);
    else
        err_format(&why, "%s", alive ? r.problem : "its courier ended unexpectedly");
    if (fate == FATE_REFUSED && lane < LANE_GUEST && !set_aside(d, batch, &why))
        fate = FATE_HALTED;
    if (fate == FATE_HALTED)
        say("warning: %s %s; check `destination` and `secret`. Its records wait for the next run",
            d->name, why.msg);
    pthread_mutex_lock(&d->lock);
    d->posting = false;

    if (fate == FATE_SPLIT) {
        d->batch_bytes = batch.len / 2 > BATCH_BYTES_MIN ? batch.len / 2 : BATCH_BYTES_MIN;
        return;
    }
    if (fate == FATE_RETRIED || fate == FATE_HALTED) {
        if (!d->done)
            d->trouble = why;
        q->halted = fate == FATE_HALTED;
        d->done |= !alive || (last_try && !q->halted);
        back_off(d, q, &r);
        return;
    }
    if (fate == FATE_REFUSED && lane < LANE_GUEST) {
        d->refusals += count_lines(batch);
        d->refusal_status = r.status;
    } else if (fate == FATE_REFUSED) {
        q->dropped += count_lines(batch);
    }
    d->rejected += r.rejected;
    spool_take(&q->spool, batch.len);
    q->backoff_ms = 0;
    q->due_ms = q->spool.waiting < batch.len ? monotonic_ms() + LINGER_MS : 0;
}

static void *deliver(void *delivery) {
    struct delivery *d = delivery;
    SCOPED(buf_free) struct buf batch = { 0 };
    LOCKED(&d->lock);
    for (struct queue *q; (q = await_turn(d));)
        if (!spool_peek(&q->spool, d->batch_bytes, &batch, &d->trouble))
            q->halted = true;
        else if (batch.len)
            send_batch(d, q, buf_slice(&batch));
    d->done = true;
    pthread_cond_broadcast(&d->changed);
    return NULL;
}

static void delivery_free(struct delivery *d) {
    for (size_t i = 0; i < d->opened; i++)
        spool_close(&d->queues[i].spool);
    roll_close(d->refused);
    drop_fd(&d->dir_fd);
    free(d->path);
    free(d->name);
    free(d);
}

struct delivery *delivery_open(int dir_fd, const char *path, const char *name,
                               struct delivery_limits limits, struct err *e) {
    struct delivery *d = xcalloc(1, sizeof *d);
    *d = (struct delivery){ dir_fd,
                            xstrdup(path),
                            xstrdup(name),
                            limits,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER };
    d->batch_bytes = BATCH_BYTES;
    err_format(&d->trouble, "there was no time to send them");
    for (size_t i = 0; i < LANES; i++)
        if (!spool_open(&d->queues[d->opened++].spool, dir_fd, lanes[i].name, e)) {
            delivery_free(d);
            return NULL;
        }
    return d;
}

void delivery_start(struct delivery *d, struct carrier carrier) {
    d->carrier = carrier;
    if ((errno = pthread_create(&d->thread, NULL, deliver, d)) == 0)
        d->started = true;
    else
        err_format(&d->trouble, "start a thread: %m");
}

bool delivery_admits(struct delivery *d, enum lane lane, size_t bytes, bool urgent) {
    LOCKED(&d->lock);
    uint64_t limit = d->limits.lane_bytes[lane];
    if (d->queues[lane].spool.waiting + bytes <= (urgent ? limit : limit - limit / 8))
        return true;
    if (d->queues[lane].dropped++ == 0 && lane == LANE_RECORDS)
        say("warning: %s the spool is full, so new records are left out until the collector takes "
            "some; `box log` still has every decision",
            d->name);
    return false;
}

bool delivery_add(struct delivery *d, enum lane lane, struct slice lines, struct err *e) {
    LOCKED(&d->lock);
    struct spool *s = &d->queues[lane].spool;
    if (!s->waiting)
        pthread_cond_broadcast(&d->changed);
    return spool_append(s, lines, e);
}

void delivery_hurry(struct delivery *d) {
    if (!d)
        return;
    LOCKED(&d->lock);
    d->hurrying = true;
    pthread_cond_broadcast(&d->changed);
}

static void await_end(struct delivery *d, int64_t deadline_ms) {
    LOCKED(&d->lock);
    while (!d->done && monotonic_ms() < deadline_ms)
        wait_until(d, deadline_ms);
    if (d->posting)
        err_format(&d->trouble, "the collector did not answer in time");
    d->done = true;
    pthread_cond_broadcast(&d->changed);
}

static void account(const struct delivery *d) {
    uint64_t waiting = 0, own = 0, guests = 0;
    for (size_t i = 0; i < LANES; i++) {
        waiting += d->queues[i].spool.waiting;
        *(i < LANE_GUEST ? &own : &guests) += d->queues[i].dropped;
    }
    if (waiting)
        say("warning: %s %" PRIu64 " KiB of records wait in %s for the next run: %s", d->name,
            (waiting + 1023) >> 10, d->path, d->trouble.msg);
    if (d->refusals)
        say("warning: %s the collector refused %" PRIu64
            " of the records with status %u; they are in "
            "%s/" DELIVERY_REFUSED_FILE,
            d->name, d->refusals, d->refusal_status, d->path);
    if (d->rejected)
        say("warning: %s the collector says that it rejected %" PRIu64 " of the records", d->name,
            d->rejected);
    if (own)
        say("warning: %s %" PRIu64 " of the records found no room in the spool", d->name, own);
    if (guests)
        say("warning: %s %" PRIu64 " batches of the agent's own telemetry were refused or found no "
            "room",
            d->name, guests);
}

void delivery_close(struct delivery *d, int64_t deadline_ms) {
    if (!d)
        return;
    if (d->started) {
        await_end(d, deadline_ms);
        d->carrier.interrupt(d->carrier.context);
        pthread_join(d->thread, NULL);
    }
    if (d->carrier.close)
        d->carrier.close(d->carrier.context);
    account(d);
    delivery_free(d);
}
