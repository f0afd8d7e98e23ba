/* explain.h: takes a call's denial to the caller's standard error, by whatever way is open. */
#pragma once

#include "mediate/call.h"

/* Tells and clears c->denial, if there is one. May answer the call, with `result`. Hold no lock
 * unless the call has been answered. */
void call_explain(struct call *c, long result);
