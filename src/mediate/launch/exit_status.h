/* exit_status.h: the status of a process that is not our child. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/* Whether a pidfd still gives the status after the parent has reaped it (Linux 6.15). */
bool exit_status_outlives_reaping(void);

enum {
    EXIT_UNKNOWN = -1,
    EXIT_UNREAPED = -2, /* Ask again once it has been reaped. */
};

/* For a process that has ended: its exit code, 128 plus the signal that killed it, or one of the
 * above. `announced` is what it passed to exit_group, if that was seen. */
int exit_status_of(int proc, int pidfd, pid_t pid, int announced);
