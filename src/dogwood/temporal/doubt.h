/* doubt.h: which way a block's answer may be wrong while events are overlooked.
 *
 * An event's own entries can be taken out of the tracks. But later events may have read them on
 * arrival, and those events are gone, so what they settled cannot be settled again. */
#pragma once

#include "dogwood/temporal/plan.h"
#include "dogwood/temporal/receipt.h"

enum { DW_WRONGLY_TRUE = 1, DW_WRONGLY_FALSE = 2 };

/* Some of those two, or 0 if the steps give the exact answer at time `now`. */
unsigned dw_doubt(const struct dw_plan *plan, struct dw_steps steps, struct dw_overlooked events,
                  int64_t now);
