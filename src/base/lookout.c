#include "base/lookout.h"

#include "base/clock.h"

#include <sched.h>

/* SOON_US also bounds the time wasted on a look that comes to nothing. */
enum { SOON_US = 400, HURRIED_STREAK = 16 };

int lookout_poll(struct lookout *l, struct pollfd *sources, size_t count, int wait_ms) {
    int64_t until = monotonic_us() + SOON_US;
    bool hurried = wait_ms != 0 && l->streak >= HURRIED_STREAK;
    int ready = 0;
    while (hurried && (ready = poll(sources, count, 0)) == 0 && monotonic_us() < until)
        sched_yield();
    if (ready <= 0)
        ready = (int)TEMP_FAILURE_RETRY(poll(sources, count, wait_ms));
    if (monotonic_us() > until)
        l->streak /= 2;
    else if (l->streak < 4 * HURRIED_STREAK)
        l->streak++;
    return ready;
}
