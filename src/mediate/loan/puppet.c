#include "mediate/loan/puppet.h"

#include "mediate/launch/trace.h"
#include "mediate/pool.h"
#include "mediate/task.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { TICK_NS = 500000000, TICKS_MAX = 6, CALL_STOP = SIGTRAP | 0x80 };

/* The kernel takes away the handler of a fault that is blocked. */
static uint64_t faults(void) {
    return signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |
           signal_bit(SIGTRAP) | signal_bit(SIGSYS);
}

bool puppet_begin(struct puppet *p, struct call *c) {
    *p = (struct puppet){ .c = c, .state = PUPPET_WAITING };
    worker_step_aside(c->worker);
    if (!worker_ticker(TICK_NS, &p->ticker))
        return false;
    if (trace_begin(c))
        return true;
    timer_delete(p->ticker);
    return false;
}

/* A thread that runs on, or sleeps, is stopped at the next tick. One that is merely kept from the
 * processor loses one tick, however long that lasts. */
static bool await_stop(struct puppet *p, int *status) {
    bool late = false;
    pid_t pid;
    while ((pid = waitpid(-1, status, __WALL | __WNOTHREAD)) < 0 && errno == EINTR) {
        ptrace(PTRACE_INTERRUPT, p->c->tid, 0L, 0L);
        late = true;
    }
    p->ticks += late;
    if (pid < 0 || !WIFSTOPPED(*status))
        p->state = PUPPET_GONE;
    return p->state != PUPPET_GONE;
}

static void block(struct puppet *p, uint64_t mask) {
    p->mask = mask;
    ptrace(PTRACE_SETSIGMASK, p->c->tid, sizeof mask, &mask);
}

/* The stop that trace_begin asked for comes before any signal is taken. */
static void take_hold(struct puppet *p) {
    int status;
    const bool was_waiting = call_answer(p->c, -EIO);
    if (!await_stop(p, &status))
        return;
    if (!was_waiting) {
        p->state = PUPPET_GONE;
        trace_release(
            (struct trace){ TRACE_RETURNED, p->c->tid, status >> 16 ? 0 : WSTOPSIG(status) });
        return;
    }
    bool alive = registers_get(p->c->tid, &p->registers) &&
                 ptrace(PTRACE_GETSIGMASK, p->c->tid, sizeof p->own_mask, &p->own_mask) == 0;
    p->state = alive ? PUPPET_OBEYS : PUPPET_ASTRAY;
    block(p, p->own_mask | ~faults());
}

/* For a signal that is about to be delivered: the one to resume with. The kernel puts a signal back
 * in its queue if it has been blocked by then. SIGSTOP takes effect, and holds from the release. */
static int postpone(struct puppet *p, int signal) {
    siginfo_t info;
    if (signal_bit(signal) & faults() && ptrace(PTRACE_GETSIGINFO, p->c->tid, 0L, &info) == 0 &&
        info.si_code > 0) {
        p->state = PUPPET_ASTRAY; /* A fault of our making. */
        return 0;
    }
    block(p, p->mask | signal_bit(signal));
    return signal;
}

/* Through the stops at a call's entry and at its exit. It is never left between the two. */
static void run_one_call(struct puppet *p) {
    int status, signal = 0;
    for (unsigned stops = 0; stops < 2 && (stops || p->state == PUPPET_OBEYS);) {
        ptrace(PTRACE_SYSCALL, p->c->tid, 0L, (long)signal);
        signal = 0;
        if (!await_stop(p, &status))
            return;
        if (WSTOPSIG(status) == CALL_STOP)
            stops++;
        else if (status >> 16 == 0)
            signal = postpone(p, WSTOPSIG(status));
        else if (p->ticks >= TICKS_MAX)
            p->state = PUPPET_ASTRAY;
    }
}

long puppet_call(struct puppet *p, struct system_call call) {
    if (p->state == PUPPET_WAITING)
        take_hold(p);
    struct user_regs_struct r = p->registers;
    registers_aim(&r, p->c->resumes_at, call);
    if (p->state != PUPPET_OBEYS || !registers_set(p->c->tid, r))
        return -EIO;
    run_one_call(p);
    if (p->state != PUPPET_OBEYS || !registers_get(p->c->tid, &r))
        return -EIO;
    long result = registers_result(&r);
    return result < -EHWPOISON ? -EIO : result; /* Not one of the kernel's codes for a restart. */
}

void puppet_release(struct puppet *p, long result) {
    if (p->state == PUPPET_WAITING)
        take_hold(p);
    timer_delete(p->ticker);
    if (p->state == PUPPET_GONE)
        return;
    if (result == CALL_AGAIN)
        registers_aim(&p->registers, p->c->resumes_at, p->c->made);
    else
        registers_set_result(&p->registers, result);
    registers_set(p->c->tid, p->registers);
    block(p, p->own_mask);
    trace_release((struct trace){ TRACE_RETURNED, p->c->tid, 0 });
}
