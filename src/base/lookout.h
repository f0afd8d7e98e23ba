/* lookout.h: poll, for a loop whose peers keep coming straight back. Waking an idle core costs more
 * than the wait, so for a moment the loop looks instead of sleeping, and gives way between looks.
 */
#pragma once

#include "base/base.h"

#include <poll.h>

/* Start with zeroes. Zero it again to stop looking. */
struct lookout {
    unsigned streak; /* Of short waits. */
};

/* As poll, but goes on after a signal. */
int lookout_poll(struct lookout *l, struct pollfd *sources, size_t count, int wait_ms);
