/* approval.h: a call that is held for the operator. */
#pragma once

#include "mediate/handlers.h"
#include "mediate/task.h"

/* Runs the handler and settles its permits. Each time that a request is held, waits for the answer
 * and runs it again. */
long approval_serve(struct call *c, call_handler *handler);

/* For a call that waits there: whether its caller has been told to end. */
bool approval_is_unwanted(const struct task *caller);
