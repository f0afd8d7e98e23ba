#include "mediate/approval.h"

#include "mediate/judge.h"
#include "mediate/pool.h"

#include <signal.h>

/* Programs do not expect a signal to interrupt these calls, and some get one at every turn. So the
 * wait lasts through any but these. */
bool approval_is_unwanted(const struct task *caller) {
    return caller->signals &
           (signal_bit(SIGINT) | signal_bit(SIGQUIT) | signal_bit(SIGTERM) | signal_bit(SIGHUP));
}

static long await_answer(struct call *c) {
    c->awaits_operator = true;
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    bool answered = petition_await(c->m->policy, &c->petition);
    worker_wait_end(c->worker);
    c->awaits_operator = false;
    return answered && call_is_waiting(c) ? 0 : call_interrupted(c);
}

long approval_serve(struct call *c, call_handler *handler) {
    long result;
    do
        result = judge_settle(c, handler(c), OUTCOME_COMPLETED);
    while (c->petition.pending && !(result = await_answer(c)));
    petition_close(c->m->policy, &c->petition);
    return result;
}
