#include "mediate/pool.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/mem.h"

#include <sched.h>
#include <signal.h>
#include <string.h>

enum {
    TICK_MS = 10,
    ROUND_MS = 50,
    SPARES_MAX = 4,
    FIRST_THREADS = 3, /* A launch has one serve it, one take over and one watch. */
    /* Every receiver is woken for every job. With two, one is nearly always on a core that is free,
     * such as the one that the caller has just left. More only add to the waking. */
    CROWD_RECEIVERS = 2,
    CROWD_MEMORY = 512, /* Jobs in a row from one source, after which it counts as alone. */
    THREADS_MAX = 2 * POOL_WAITING_MAX,
    STACK_BYTES = 1 << 20
};

struct worker {
    struct pool *pool;
    struct worker *next;
    pthread_t thread;
    void *scratch;
    bool busy; /* Counted in the pool's `busy`. */
    bool waiting;
};

struct pool {
    struct pool_work work;
    pthread_mutex_t mutex;
    pthread_cond_t alarm;   /* For the watcher: the spare thread that is next in line. */
    pthread_cond_t vacancy; /* For the other spares, and for pool_stop. */
    struct worker *all, *watcher;
    size_t cores;
    size_t threads, spares, receivers, waiting;
    size_t busy; /* Serving, and not known to be held up. */
    uint64_t jobs;
    int64_t next_round; /* When to ask about the waiting. The watcher may change before then. */
    int sources[2];     /* The latest job's, and the one before that. */
    unsigned crowd;     /* Above zero while several sources take turns. */
    bool summoned;      /* A spare is to become a receiver. */
    bool dozing;        /* The watcher is, because nothing has happened for a tick. */
    bool open, stopping;
};

static void on_interrupt(int signal) {
    (void)signal;
}

static void allow_interrupt(bool allow) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, POOL_INTERRUPT);
    pthread_sigmask(allow ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}

static void wait_a_tick(struct pool *p, pthread_cond_t *condition) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += TICK_MS * 1000000L;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_clockwait(condition, &p->mutex, CLOCK_MONOTONIC, &until);
}

static void *work(void *argument);

static int add_thread(struct pool *p) {
    struct worker *w = xcalloc(1, sizeof *w);
    *w = (struct worker){ p, p->all, .scratch = xcalloc(1, p->work.scratch_size) };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&w->thread, &attributes, work, w);
    pthread_attr_destroy(&attributes);
    if (error) {
        free(w->scratch);
        free(w);
        return error;
    }
    p->all = w;
    p->threads++;
    p->spares++;
    return 0;
}

static void interrupt_the_unwanted(struct pool *p) {
    if (!p->waiting || monotonic_ms() < p->next_round)
        return;
    for (struct worker *w = p->all; w; w = w->next)
        if (w->waiting && p->work.should_interrupt(w->scratch))
            pthread_kill(w->thread, POOL_INTERRUPT);
    p->next_round = monotonic_ms() + ROUND_MS;
}

static bool lacks_receivers(const struct pool *p) {
    return p->receivers < (p->crowd ? CROWD_RECEIVERS : 1);
}

static void summon(struct pool *p) {
    p->summoned = true;
    pthread_cond_signal(p->watcher ? &p->alarm : &p->vacancy);
}

/* Returns when a spare is summoned, or nobody has received for a whole tick. */
static void watch(struct pool *p) {
    while (!p->summoned && !p->stopping) {
        uint64_t jobs = p->jobs;
        wait_a_tick(p, &p->alarm);
        interrupt_the_unwanted(p);
        if (p->jobs != jobs || p->summoned || p->stopping)
            continue;
        if (!p->receivers)
            return;
        if (!p->waiting) {
            p->dozing = true;
            pthread_cond_wait(&p->alarm, &p->mutex);
            p->dozing = false;
        }
    }
}

/* For a spare. False if the pool is stopping. */
static bool await_turn(struct worker *w) {
    struct pool *p = w->pool;
    while (!p->summoned && p->watcher && !p->stopping)
        pthread_cond_wait(&p->vacancy, &p->mutex);
    if (!p->summoned && !p->stopping) {
        p->watcher = w;
        watch(p);
        p->watcher = NULL;
        pthread_cond_signal(&p->vacancy);
    }
    p->spares--;
    p->summoned = false;
    /* Without a spare, calls are still answered, only one at a time. */
    if (!p->stopping && p->spares == 0 && p->threads < THREADS_MAX)
        add_thread(p);
    return !p->stopping;
}

static void note_source(struct pool *p, int source) {
    if (source == p->sources[0]) {
        p->crowd -= p->crowd > 0;
        return;
    }
    if (source == p->sources[1] && p->cores > 1)
        p->crowd = CROWD_MEMORY;
    p->sources[1] = p->sources[0];
    p->sources[0] = source;
}

static void set_busy(struct worker *w, bool busy) {
    w->pool->busy += (size_t)busy - w->busy;
    w->busy = busy;
}

static void take_jobs(struct worker *w) {
    struct pool *p = w->pool;
    while (lacks_receivers(p) && !p->stopping) {
        bool crowded = p->crowd;
        p->receivers++;
        pthread_mutex_unlock(&p->mutex);
        int source = p->work.receive(p->work.context, w->scratch, crowded);
        pthread_mutex_lock(&p->mutex);
        p->receivers--;
        if (source < 0)
            continue;
        note_source(p, source);
        set_busy(w, true);
        p->jobs++;
        if (p->crowd && !p->receivers && p->busy < p->cores)
            summon(p);
        else if (p->dozing)
            pthread_cond_signal(&p->alarm);
        pthread_mutex_unlock(&p->mutex);
        p->work.serve(p->work.context, w->scratch, w);
        pthread_mutex_lock(&p->mutex);
        set_busy(w, false);
    }
}

static void *work(void *argument) {
    struct worker *w = argument;
    struct pool *p = w->pool;
    allow_interrupt(true);
    LOCKED(&p->mutex);
    while (!p->open && !p->stopping)
        pthread_cond_wait(&p->vacancy, &p->mutex);
    while (await_turn(w)) {
        take_jobs(w);
        if (p->spares >= SPARES_MAX + p->cores)
            break;
        p->spares++;
    }
    struct worker **link = &p->all;
    while (*link != w)
        link = &(*link)->next;
    *link = w->next;
    p->threads--;
    p->work.release(w->scratch);
    free(w->scratch);
    free(w);
    pthread_cond_broadcast(&p->vacancy);
    return NULL;
}

struct pool *pool_new(struct pool_work job, struct err *e) {
    struct pool *p = xcalloc(1, sizeof *p);
    p->work = job;
    p->summoned = true;
    cpu_set_t cores;
    p->cores =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : CPU_SETSIZE;
    pthread_mutex_init(&p->mutex, NULL);
    pthread_cond_init(&p->alarm, NULL);
    pthread_cond_init(&p->vacancy, NULL);
    sigaction(POOL_INTERRUPT, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
    pthread_mutex_lock(&p->mutex);
    int error = 0;
    while (!error && p->threads < FIRST_THREADS)
        error = add_thread(p);
    pthread_mutex_unlock(&p->mutex);
    if (!error)
        return p;
    pool_stop(p);
    err_format(e, "start a thread: %s", strerror(error));
    return NULL;
}

void pool_open(struct pool *p) {
    LOCKED(&p->mutex);
    p->open = true;
    pthread_cond_broadcast(&p->vacancy);
}

/* Every thread is interrupted: a caller shares its socket's flags with us, and so can make a call
 * wait that was not expected to. */
void pool_stop(struct pool *p) {
    pthread_mutex_lock(&p->mutex);
    p->stopping = true;
    pthread_cond_broadcast(&p->alarm);
    pthread_cond_broadcast(&p->vacancy);
    while (p->threads) {
        for (struct worker *w = p->all; w; w = w->next)
            pthread_kill(w->thread, POOL_INTERRUPT);
        wait_a_tick(p, &p->vacancy);
    }
    pthread_mutex_unlock(&p->mutex);
    free(p);
}

bool worker_ticker(long period_ns, timer_t *out) {
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = POOL_INTERRUPT };
    event._sigev_un._tid = gettid();
    const struct itimerspec often = { { 0, period_ns }, { 0, period_ns } };
    if (timer_create(CLOCK_MONOTONIC, &event, out) < 0)
        return false;
    if (timer_settime(*out, 0, &often, NULL) == 0)
        return true;
    timer_delete(*out);
    return false;
}

void worker_step_aside(struct worker *w) {
    struct pool *p = w->pool;
    LOCKED(&p->mutex);
    if (w->busy && lacks_receivers(p))
        summon(p);
    set_busy(w, false);
}

bool worker_wait_begin(struct worker *w) {
    struct pool *p = w->pool;
    worker_step_aside(w);
    LOCKED(&p->mutex);
    if (p->waiting == POOL_WAITING_MAX)
        return false;
    w->waiting = true;
    p->waiting++;
    if (p->dozing) /* This thread was replaced earlier, and nothing has come since. */
        pthread_cond_signal(&p->alarm);
    return true;
}

void worker_wait_end(struct worker *w) {
    int saved = errno;
    pthread_mutex_lock(&w->pool->mutex);
    w->waiting = false;
    w->pool->waiting--;
    pthread_mutex_unlock(&w->pool->mutex);
    /* Takes delivery of an interrupt that was sent too late, so that it hits nothing else. */
    allow_interrupt(true);
    errno = saved;
}
