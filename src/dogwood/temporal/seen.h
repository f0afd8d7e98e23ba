/* seen.h: the tuples that one search has already met. Zeroed memory is empty. */
#pragma once

#include "dogwood/temporal/track.h"

struct dw_seen {
    struct dw_cell *digests;
    size_t count, cap;
};

/* Adds the values of `variables`, and returns whether they are new. */
bool dw_seen_add(struct dw_seen *seen, struct sip128 secret, dw_mask variables,
                 const struct dw_cell *env);

static inline void dw_seen_free(struct dw_seen *seen) {
    if (seen->cap)
        free(seen->digests);
}
