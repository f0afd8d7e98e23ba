/* limits.h: the limits that each sandbox puts on itself, and that hold whatever the monitor is
 * doing. What must be added up across sandboxes is in limits_meter.h. */
#pragma once

#include "base/err.h"
#include "sandbox/layout.h"

/* Zero is no limit. */
struct limits {
    uint64_t scratch_bytes; /* For each private tmpfs. */
    uint64_t tasks;         /* Processes and threads. Not for root, nor without namespaces. */
    uint64_t descriptors;   /* The soft limit, which the workload may raise. */
    int64_t deadline_ms;    /* By monotonic_ms. Init then ends the sandbox. */
};

/* For init, inside its view and while it has its capabilities. */
MUST_USE bool limits_size_scratch(const struct limits *limits, const struct layout *layout,
                                  struct err *e);

/* For the workload, before its first program. */
MUST_USE bool limits_enter(const struct limits *limits, const struct layout *layout, struct err *e);

/* Whether the region is private scratch space that no other region covers. */
bool limits_is_scratch(const struct layout *layout, const struct region *r);
