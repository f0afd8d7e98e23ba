/* overlap.h: a suggested rule allows more than the one request that was refused. If some of that is
 * what a permit already allows on a condition, the new rule would lift the condition. */
#pragma once

#include "policy/event.h"
#include "policy/rules.h"

/* What a rule would allow: the requests that differ from `sample` only in some fields. */
struct breadth {
    const struct event *sample;
    const char *const *any; /* Those fields of the input. Ends in a null. */
    struct slice directory; /* If it is not empty, `path` is this or lies below it. */
};

/* Both may be true although no request is in fact shared. */
bool overlaps_permit(const struct rules *rules, struct breadth b);
bool overlaps_temporal_permit(const struct rules *rules, struct breadth b);
