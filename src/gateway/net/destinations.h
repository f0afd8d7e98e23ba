/* destinations.h: a list of destinations, on its way from the monitor to the gateway. */
#pragma once

#include "base/wire.h"
#include "config/destination.h"

void destinations_put(struct buf *out, const struct destination *items, size_t count);

/* Appends to the list, which lives in `a`. */
MUST_USE bool destinations_get(struct wire *in, struct arena *a, struct destination **items,
                               size_t *count, struct err *e);
