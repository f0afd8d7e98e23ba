/* pool.h: the threads that answer calls. One that receives a call serves it on the spot, which is
 * the cheapest way. A lone caller gets one thread, and several callers get up to one for each core.
 * If those are held up, by a FIFO or a slow disk, another takes their place, so that one process's
 * wait does not stall the rest. */
#pragma once

#include "base/err.h"

#include <time.h>

/* Makes a blocking call of a pool's thread fail with EINTR, and does nothing else. */
#define POOL_INTERRUPT SIGURG

struct pool;
struct worker;

struct pool_work {
    size_t scratch_size; /* Each thread gets this much zeroed memory. */
    /* Waits for a job and puts it in `scratch`. Returns the number of its source, or -1 if there
     * was none after all. `crowded` says that several sources have been taking turns. */
    int (*receive)(void *context, void *scratch, bool crowded);
    void (*serve)(void *context, void *scratch, struct worker *self);
    /* Asked, from another thread, about a job that is inside worker_wait_begin. */
    bool (*should_interrupt)(void *scratch);
    void (*release)(void *scratch);
    void *context;
};

/* The threads start at once, which takes a while, and receive nothing until it is opened. */
MUST_USE struct pool *pool_new(struct pool_work work, struct err *e);
void pool_open(struct pool *p);
void pool_stop(struct pool *p); /* Interrupts every thread, waits for them all, and frees. */

/* Sends the calling thread POOL_INTERRUPT at each period, under a second, until timer_delete. */
MUST_USE bool worker_ticker(long period_ns, timer_t *out);

/* Has another thread take its place at once, before something that is known to take a while. */
void worker_step_aside(struct worker *w);

/* Brackets a system call that may wait without end, and which may then fail with EINTR. False
 * if too many wait already: threads must be left for the calls that would end those waits. */
enum { POOL_WAITING_MAX = 512 };
MUST_USE bool worker_wait_begin(struct worker *w);
void worker_wait_end(struct worker *w);
