#include "policy/clock.h"

#include "base/err.h"

#include <time.h>

static int64_t read_clock(clockid_t id) {
    struct timespec now;
    if (clock_gettime(id, &now) < 0)
        die("read the clock: %m");
    return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

int64_t wall_clock_now(void) {
    return read_clock(CLOCK_REALTIME);
}

int64_t boot_clock_now(void) {
    return read_clock(CLOCK_BOOTTIME);
}

struct run_clock run_clock_start(int64_t not_before) {
    int64_t wall = wall_clock_now();
    return (struct run_clock){ wall > not_before ? wall : not_before, boot_clock_now() };
}

int64_t run_clock_now(const struct run_clock *c) {
    int64_t now, elapsed = boot_clock_now() - c->boot_time_at_first;
    return __builtin_add_overflow(c->first, elapsed, &now) ? INT64_MAX : now;
}
