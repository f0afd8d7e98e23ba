#include "mediate/interruption.h"

#include "mediate/approval.h"
#include "mediate/launch/trace.h"
#include "mediate/task.h"

#include <sys/socket.h>

/* The kernel's own code restarts the call or fails it, as the signal's handler asks. The caller
 * would see the number itself, unless its thread looks for signals on its way back. */
enum { RESTART_IF_ASKED = 512 };

/* No signal is pending for the threads that have yet to follow. The first thread looks at the
 * others and they at it, so that many waiting threads cost no more each than one does. */
static bool is_stopping(const struct call *c, const struct task *task) {
    return task->process == c->tid
               ? !task->single_threaded && task_has_stopped_thread(c->m->proc, c->tid)
               : task_is_stopped(c->m->proc, task->process);
}

bool interruption_is_due(const struct call *c) {
    struct task task;
    if (!call_is_waiting(c))
        return true;
    if (!task_read(c->m->proc, c->tid, &task))
        return false;
    return c->awaits_operator ? approval_is_unwanted(&task) : task.signals || is_stopping(c, &task);
}

long call_interrupted(struct call *c) {
    c->interrupted = true;
    return -EINTR;
}

long call_interrupted_on(struct call *c, int socket, int timeout_option) {
    struct timeval limit = { 0 };
    getsockopt(socket, SOL_SOCKET, timeout_option, &limit, &(socklen_t){ sizeof limit });
    return limit.tv_sec || limit.tv_usec ? -EINTR : call_interrupted(c);
}

void interruption_answer(struct call *c, long result) {
    struct task task;
    if (!c->interrupted || result != -EINTR || !task_read(c->m->proc, c->tid, &task))
        call_answer(c, result);
    else if (task.signal_for_thread || (task.signals && task.single_threaded))
        call_answer(c, -RESTART_IF_ASKED);
    else if (call_is_waiting(c) && trace_begin(c)) /* Another thread may take the signal. */
        trace_answer(c, -RESTART_IF_ASKED);
    else
        call_answer(c, -EINTR);
}
