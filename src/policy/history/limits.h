/* limits.h: how large a box's history may grow. */
#pragma once

#include "journal/journal.h"

struct history_limits {
    uint64_t segment_bytes;  /* A new segment begins here. */
    uint64_t total_bytes;    /* Requests are refused from here on. Several segments' worth. */
    uint64_t snapshot_bytes; /* A start may read this much of the journal. More is worth a cache. */
};

#define HISTORY_LIMITS \
    ((struct history_limits){ JOURNAL_SEGMENT_BYTES, UINT64_C(4) << 30, 256 << 10 })
