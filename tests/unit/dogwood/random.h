/* random.h: seeded formulas and events over the shop's vocabulary. Values come from small ranges,
 * so that patterns often match, times often tie and events often lie on a window's edge. Formulas
 * obey the structural rules but are not always well typed, since replay does not ask that. */
#pragma once

#include "dogwood/engine.h"

struct dice {
    uint64_t state;
};

unsigned roll(struct dice *d, unsigned sides);

/* $BOX_TEST_SEEDS, if it is set. */
uint64_t seed_count(uint64_t usual);

/* Seconds until the next event, such that about `per_second` share one. */
unsigned random_pause(struct dice *d, unsigned per_second);

void random_formula(struct dice *d, struct buf *out);

/* The event lives in `a`. Its users and amounts are below `spread`. */
struct dw_event random_event(struct dice *d, struct arena *a, int64_t time, unsigned spread);

/* Event schemas: no key, the default's, a key from the context, and a pin that is no key. */
extern const char *const random_event_schemas[4];
