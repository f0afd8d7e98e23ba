/* checkpoint.h: the engine and the open permits, in and out of a snapshot. */
#pragma once

#include "policy/history/history.h"

/* Fills a new engine and an empty set of permits, and says where to replay from. After a failure
 * both must be made anew. */
MUST_USE bool checkpoint_restore(struct history *h, struct journal_position *at);

/* Drafts a snapshot at the journal's end, for snapshot_commit; or gives -1. */
MUST_USE int checkpoint_draft(struct history *h);
