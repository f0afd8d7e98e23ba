/* exit_status.h: the status of a process that is not our child. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/* Whether a pidfd still gives the status after the parent has reaped it (Linux 6.15). */
bool exit_status_outlives_reaping(void);

/* For a process that has ended: its exit code, or 128 plus the signal that killed it. `announced`
 * is what it passed to exit_group if that was seen, else -1. Gives -1 if nothing is known. */
int exit_status_of(int proc, int pidfd, pid_t pid, int announced);
