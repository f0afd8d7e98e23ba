/* lookup.h: resolves names with the machine's resolver. Each name has a thread of its own, so a
 * slow one delays no other; those who ask for the same name at once share it. For one event loop.
 */
#pragma once

#include "gateway/net/address.h"

#include <sys/queue.h>
#include <uv.h>

enum { LOOKUPS_MAX = 256 }; /* Names being resolved at once. One more fails. */

struct lookup {
    /* Runs from the event loop. `problem` is set if and only if nothing was found. */
    void (*done)(void *context, const struct addresses *found, const char *problem);
    void *context;

    /* The rest is the module's own. */
    LIST_ENTRY(lookup) link;
    bool waiting;
};

/* `l` must last until it is done or cancelled. */
void lookup_start(struct lookup *l, uv_loop_t *loop, const struct host *name);
void lookup_cancel(struct lookup *l); /* Does nothing unless it is waiting. */
