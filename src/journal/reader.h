/* reader.h: reading one file of the journal at a time, for the survey. Both calls give JOURNAL_END
 * when all is well. */
#pragma once

#include "journal/format.h"
#include "journal/survey.h"

#define SEGMENT_OUT_OF_LINE "does not continue the segment before it"

MUST_USE enum journal_step reader_list(int dir_fd, struct segment_range *out, struct err *e);

/* Verifies the oldest segment of `range` from known->end on, or all of it if `known` is zeroed. */
MUST_USE enum journal_step reader_check(int dir_fd, struct segment_range range,
                                        struct segment_extent *known, struct err *e);
