/* reaper.h: box as a container's process 1, which inherits every orphan and which the kernel spares
 * from each signal that it does not handle. */
#pragma once

/* Returns in a child, which is an ordinary process. Process 1 stays behind with no secret: it
 * reaps, passes signals on, and exits as the child did. Call it before any thread starts. */
void reaper_stay_behind(void);
