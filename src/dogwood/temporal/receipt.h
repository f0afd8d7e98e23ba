/* receipt.h: what one event left in the history. */
#pragma once

#include "dogwood/temporal/track.h"

struct dw_receipt {
    struct dw_moment moment;
    size_t count;
    struct dw_footprint footprints[]; /* One for each track that took it. */
};

/* Events that are being overlooked, newest first. */
struct dw_overlooked {
    const struct dw_receipt **items;
    size_t count;
};
