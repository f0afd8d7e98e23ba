/* handover.h: answers a call with a descriptor. */
#pragma once

#include "mediate/call.h"

/* Both consume `fd`, and end the caller's wait. */
void handover(struct call *c, int fd, bool close_on_exec);

/* Spares two switches between threads, where the kernel makes that safe. The monitor's copy of the
 * descriptor then outlives the call by some microseconds, and so would its right to write. So
 * this is for files opened only for reading. */
void handover_quickly(struct call *c, int fd, bool close_on_exec);

/* Tries out, anew, whether an interrupted one-step handover can be repeated. On many kernels it
 * cannot: the caller's open returns 0 instead. False if no interruption could be brought about. */
bool handover_survives_interruption(void);
