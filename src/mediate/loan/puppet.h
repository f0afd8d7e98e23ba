/* puppet.h: has a caller make system calls of the monitor's choosing, and then go on as if it had
 * not. Its signals stay pending meanwhile.
 *
 * The calls pass through its own filter, instruction and memory, all of which its other threads can
 * change. So they can do nothing that it could not, and no result is to be trusted. */
#pragma once

#include "mediate/call.h"

#include <time.h>

struct puppet {
    struct call *c;
    enum { PUPPET_WAITING, PUPPET_OBEYS, PUPPET_ASTRAY, PUPPET_GONE } state;
    struct user_regs_struct registers; /* Its own. */
    uint64_t own_mask, mask;           /* Of blocked signals. */
    timer_t ticker;
    unsigned ticks;
};

/* Traces the caller, which still waits. After a success, puppet_release must follow. Hold no lock
 * from here on: the caller decides how long each step takes, up to some seconds. */
MUST_USE bool puppet_begin(struct puppet *p, struct call *c);

/* The first of these answers the mediated call. -EIO if the caller did not make the new one. */
long puppet_call(struct puppet *p, struct system_call call);

/* The mediated call ends with `result`, or for CALL_AGAIN is made afresh. */
void puppet_release(struct puppet *p, long result);
