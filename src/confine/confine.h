/* confine.h: what a process of the box's own gives up before it reads a byte from a peer. */
#pragma once

#include "base/err.h"

#include <seccomp.h>

/* First of all: no other process may inspect this one, and it dies with the thread that started it.
 * The monitor is the peer of the socket `control`. */
MUST_USE bool confine_attach(int control, struct err *e);

struct confinement {
    const char *const *readable; /* Files and trees. Missing ones are skipped. */
    size_t readable_count;
    int (*allow)(scmp_filter_ctx filter); /* Adds rules. Gives 0 or a negated error number. */
};

/* Call with one thread. Afterwards the process has no capabilities. Beyond what `c` allows, it can
 * only compute, wait, and use the descriptors that it has. */
MUST_USE bool confine_process(const struct confinement *c, struct err *e);

/* Allows each call, whatever its arguments. Returns as `allow` does. */
MUST_USE int confine_allow(scmp_filter_ctx filter, const int *calls, size_t count);
