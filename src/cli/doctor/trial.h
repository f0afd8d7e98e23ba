/* trial.h: runs a real, throw-away box. Its agent is box itself, as a witness, which checks from
 * inside that what is permitted works and what is not is refused. It has a home of its own, so it
 * reads and changes nothing of the operator's, and nothing leaves the machine. */
#pragma once

#include "config/config.h"

/* Whether the box ran and the witness was content. */
MUST_USE bool trial_run(enum isolation isolation, struct err *e);

/* box WITNESS_WORD PORT PID, where both belong to a process outside. */
#define WITNESS_WORD "box-witness"
int witness_main(int argc, char **argv);

/* In the witness's workspace. */
#define WITNESS_PERMITTED "permitted"
#define WITNESS_FORBIDDEN "forbidden"
#define WITNESS_OUTSIDE "../../outside"
