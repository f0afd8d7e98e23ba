/* interruption.h: signals for a caller whose call waits in the monitor. A mediated call cannot be
 * interrupted by a signal that has a handler, nor stopped, so a wait that could last for ever is
 * cut short on the caller's behalf. */
#pragma once

#include "mediate/call.h"

bool interruption_is_due(const struct call *c);

/* The result for a caller whose wait was cut short. */
long call_interrupted(struct call *c);

/* The same for a socket, whose call is never restarted if that option has set it a timeout. */
long call_interrupted_on(struct call *c, int socket, int timeout_option);

/* As call_answer, for a result that may be that one. */
void interruption_answer(struct call *c, long result);
