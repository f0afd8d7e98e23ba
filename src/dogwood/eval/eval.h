/* eval.h: evaluates Cedar expressions. They need not have been validated. Only an error, or
 * building or comparing sets and records, allocates. */
#pragma once

#include "dogwood/program.h"
#include "dogwood/temporal/history.h"

struct dw_evaluator {
    const struct dw_policy *policy;
    const struct dw_event *event;
    struct dw_history *history;
    struct arena *scratch;
    const char *error; /* Set by a failure. Lives in `scratch`. */

    /* Each block whose answer is in doubt takes the next bit of `guesses` instead. */
    unsigned guesses, guessed;
};

MUST_USE bool dw_eval_test(struct dw_evaluator *e, const struct dw_node *node, bool *truth);
