/* clock.h: the time that events are stamped with, in nanoseconds since 1970. It is read from the
 * wall clock once, and then only advances with elapsed time, so that setting the wall clock during
 * a run can neither age an event nor make it younger. */
#pragma once

#include "base/base.h"

#define NANOSECONDS_PER_SECOND INT64_C(1000000000)

struct run_clock {
    int64_t first, boot_time_at_first;
};

int64_t wall_clock_now(void);
int64_t boot_clock_now(void); /* Since the machine started, suspend included. */

/* Starts at the wall clock's time, or at `not_before` if that is later. */
struct run_clock run_clock_start(int64_t not_before);
int64_t run_clock_now(const struct run_clock *c);
