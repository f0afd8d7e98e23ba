#include "clocks.h"

#include <sys/syscall.h>
#include <unistd.h>

_Atomic time_t wall_shift, elapsed, readings_to_leap, leap;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t id, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, id, now);
    if (id == CLOCK_BOOTTIME && readings_to_leap && --readings_to_leap == 0)
        elapsed += leap;
    now->tv_sec += id == CLOCK_REALTIME ? wall_shift + elapsed : id == CLOCK_BOOTTIME ? elapsed : 0;
    return result;
}
