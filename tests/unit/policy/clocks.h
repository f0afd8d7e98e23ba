/* clocks.h: replaces libc's clock_gettime, so that a test can move the clocks. */
#pragma once

#include <time.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

/* In seconds. `elapsed` moves every clock, and `wall_shift` the wall clock alone. */
extern _Atomic time_t wall_shift, elapsed;

/* If above zero, `elapsed` grows by `leap` just before that reading of the boot clock from now. */
extern _Atomic time_t readings_to_leap, leap;
