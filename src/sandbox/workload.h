/* workload.h: the last steps between init's fork and the agent's program. */
#pragma once

#include "sandbox/filter.h"
#include "sandbox/protocol.h"

/* Enters Landlock and the seccomp filter, hands the filter's listener to the monitor, and executes
 * the program. That launch is the first call to be mediated. */
_Noreturn void workload_become(const struct launch_plan *plan, const struct layout *layout,
                               const struct limits *limits, const struct filter *filter);
