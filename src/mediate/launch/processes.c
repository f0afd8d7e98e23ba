#include "mediate/launch/processes.h"

#include "base/io.h"
#include "base/lock.h"
#include "mediate/launch/exit_status.h"
#include "mediate/task.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

enum { BUCKETS = 1024, ANCESTORS_MAX = 1024, PERMITS_MAX = 64 };

struct record {
    struct process process; /* First, so that one converts to the other. */
    struct record *next;
    pid_t pid;
    int pidfd;
    int announced;
    bool open;    /* A thread has it. */
    bool ended;   /* While it was open. */
    bool awaited; /* Its end may have to be reported. */
    bool shelters;
    uint64_t shelters_from; /* Children that started before this tick are not sheltered. */
    struct permit **permits;
    size_t permit_count, permit_cap;
};

struct processes {
    pthread_mutex_t mutex;
    struct policy *policy;
    int proc, exits;
    size_t awaited;
    struct record *buckets[BUCKETS];
};

static struct record *find(const struct processes *all, pid_t pid) {
    struct record *r = all->buckets[pid % BUCKETS];
    while (r && r->pid != pid)
        r = r->next;
    return r;
}

static void insert(struct processes *all, struct record *r) {
    r->next = all->buckets[r->pid % BUCKETS];
    all->buckets[r->pid % BUCKETS] = r;
}

static void take_out(struct processes *all, const struct record *r) {
    struct record **link = &all->buckets[r->pid % BUCKETS];
    while (*link != r)
        link = &(*link)->next;
    *link = r->next;
}

static struct record *add(struct processes *all, pid_t pid) {
    SCOPED(drop_fd) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct record *r = xcalloc(1, sizeof *r);
    struct epoll_event interest = { EPOLLIN | EPOLLONESHOT, { .ptr = r } };
    if (pidfd < 0 || epoll_ctl(all->exits, EPOLL_CTL_ADD, pidfd, &interest) < 0) {
        free(r);
        return NULL;
    }
    *r = (struct record){ .pid = pid, .pidfd = take_fd(&pidfd), .announced = EXIT_UNKNOWN };
    insert(all, r);
    return r;
}

static void report(struct processes *all, struct permit *permit, int status) {
    policy_report(all->policy, permit, (struct outcome){ OUTCOME_COMPLETED, .status = status });
}

void processes_abandon(struct processes *all, struct process *p) {
    if (p->attempt.permit)
        report(all, p->attempt.permit, UNABLE_TO_START);
    tool_launch_free(p->attempt.tool);
    buf_free(&p->attempt.launch);
    buf_free(&p->attempt.spelling);
    p->attempt = (struct attempt){ 0 };
}

void processes_postpone(struct processes *all, struct process *p) {
    if (p->attempt.permit)
        policy_report(all->policy, p->attempt.permit, (struct outcome){ .kind = OUTCOME_FAILED });
    p->attempt.permit = NULL;
    processes_abandon(all, p);
}

static void set_awaited(struct processes *all, struct record *r, bool awaited) {
    all->awaited += (size_t)awaited - r->awaited;
    r->awaited = awaited;
}

/* Each program that the process became ends with its status, the innermost first. An `env` step
 * that was never taken means that the script did not run, whatever the status. */
static void settle(struct processes *all, struct record *r, int status) {
    set_awaited(all, r, false);
    processes_abandon(all, &r->process);
    if (r->process.env_step.len && status == 0)
        status = UNABLE_TO_START;
    while (r->permit_count)
        report(all, r->permits[--r->permit_count], status);
    epoll_ctl(all->exits, EPOLL_CTL_DEL, r->pidfd, NULL);
    close(r->pidfd);
    buf_free(&r->process.env_step);
    free(r->permits);
    free(r);
}

/* Puts back the record of a zombie, whose pidfd hangs up when it is reaped. */
static bool await_reaping(struct processes *all, struct record *r) {
    struct epoll_event hang_up = { EPOLLONESHOT, { .ptr = r } };
    if (epoll_ctl(all->exits, EPOLL_CTL_MOD, r->pidfd, &hang_up) < 0)
        return false;
    r->ended = false;
    insert(all, r);
    return true;
}

static void settle_ended(struct processes *all, struct record *r) {
    int status =
        r->permit_count ? exit_status_of(all->proc, r->pidfd, r->pid, r->announced) : EXIT_UNKNOWN;
    if (status != EXIT_UNREAPED)
        settle(all, r, status);
    else if (!await_reaping(all, r))
        settle(all, r, EXIT_UNKNOWN);
}

static void collect(struct processes *all) {
    struct epoll_event ended[32];
    int count;
    do {
        count = epoll_wait(all->exits, ended, COUNT(ended), 0);
        for (int i = 0; i < count; i++) {
            struct record *r = ended[i].data.ptr;
            take_out(all, r);
            r->ended = true;
            if (!r->open)
                settle_ended(all, r);
        }
    } while (count == COUNT(ended));
}

struct processes *processes_new(struct policy *policy, int proc, struct err *e) {
    int exits = epoll_create1(EPOLL_CLOEXEC);
    if (exits < 0) {
        err_format(e, "watch the workload: %m");
        return NULL;
    }
    struct processes *all = xcalloc(1, sizeof *all);
    *all = (struct processes){ PTHREAD_MUTEX_INITIALIZER, policy, proc, .exits = exits };
    return all;
}

bool processes_expect(struct processes *all, pid_t first, struct err *e) {
    struct process *p = processes_open(all, first);
    if (!p)
        return err_set(e, "watch the workload: %m");
    p->starts_command = true;
    processes_close(all, p);
    return true;
}

void processes_free(struct processes *all) {
    if (!all)
        return;
    collect(all);
    for (size_t i = 0; i < BUCKETS; i++)
        while (all->buckets[i]) {
            struct record *r = all->buckets[i];
            all->buckets[i] = r->next;
            settle(all, r, EXIT_UNKNOWN);
        }
    drop_fd(&all->exits);
    free(all);
}

int processes_fd(const struct processes *all) {
    return all->exits;
}

void processes_collect(struct processes *all) {
    LOCKED(&all->mutex);
    collect(all);
}

void processes_collect_others(struct processes *all, pid_t running) {
    LOCKED(&all->mutex);
    const struct record *own = find(all, running);
    if (all->awaited > (own && own->awaited))
        collect(all);
}

void processes_announce_exit(struct processes *all, pid_t pid, int code) {
    LOCKED(&all->mutex);
    collect(all);
    struct record *r = find(all, pid);
    /* If threads race to exit, which code wins is unknown, so a success is not believed. */
    if (r && r->announced <= 0)
        r->announced = code;
}

struct process *processes_open(struct processes *all, pid_t pid) {
    LOCKED(&all->mutex);
    collect(all);
    struct record *r = find(all, pid);
    if (!r && !(r = add(all, pid)))
        return NULL;
    if (r->open) {
        errno = EBUSY;
        return NULL;
    }
    r->open = true;
    set_awaited(all, r, true);
    return &r->process;
}

void processes_close(struct processes *all, struct process *p) {
    struct record *r = (struct record *)p;
    LOCKED(&all->mutex);
    r->open = false;
    set_awaited(all, r, r->permit_count || p->attempt.permit);
    if (r->ended)
        settle_ended(all, r);
}

bool processes_is_sheltered(struct processes *all, struct process *p) {
    const struct record *self = (struct record *)p;
    LOCKED(&all->mutex);
    if (self->shelters)
        return true;
    /* An orphan's parent is init, above which no record is found. */
    struct task_stat task = { .parent = self->pid };
    for (unsigned i = 0; i < ANCESTORS_MAX; i++) {
        if (!task_read_stat(all->proc, task.parent, &task) || task.parent <= 1 ||
            task.parent == getpid())
            return false;
        const struct record *r = find(all, task.parent);
        if (r && r->shelters && task.started >= r->shelters_from)
            return true;
    }
    return false;
}

/* In `(sleep 1; evil) & exec git`, the subshell becomes git's child without git having started it.
 * Start times are coarse, so they are compared only if there is such a child. */
static uint64_t first_sheltered_tick(const struct processes *all, pid_t pid) {
    if (!task_may_have_children(all->proc, pid))
        return 0;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    long rate = sysconf(_SC_CLK_TCK);
    return (uint64_t)(now.tv_sec * rate + now.tv_nsec / (1000000000 / rate)) + 1;
}

void processes_started(struct processes *all, struct process *p) {
    struct record *r = (struct record *)p;
    LOCKED(&all->mutex);
    if (p->attempt.shelters && !r->shelters) {
        r->shelters = true;
        r->shelters_from = first_sheltered_tick(all, r->pid);
    }
    if (p->attempt.permit) {
        if (r->permit_count == PERMITS_MAX) { /* A process can launch itself for ever. */
            report(all, r->permits[0], EXIT_UNKNOWN);
            memmove(r->permits, r->permits + 1, --r->permit_count * sizeof(struct permit *));
        }
        r->permits = xgrow(r->permits, r->permit_count, &r->permit_cap, sizeof *r->permits);
        r->permits[r->permit_count++] = p->attempt.permit;
        p->attempt.permit = NULL;
    }
    processes_abandon(all, p);
}
