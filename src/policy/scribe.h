/* scribe.h: writes a run's records. A decision that the operator need not see at once is queued,
 * to be written when its asker is no longer waiting. Thread-safe. Once a write has failed, every
 * call that can fail does, with that cause. */
#pragma once

#include "policy/export/targets.h"
#include "policy/telemetry.h"

struct scribe;

/* As targets_open. */
MUST_USE struct scribe *scribe_open(const struct config *c, int private_fd, const char *box_id,
                                    const char *run_id, struct err *e);
struct targets *scribe_targets(const struct scribe *s);
void scribe_close(struct scribe *s); /* Does not flush. */

/* Takes over `owner`, which holds all that `d` points to. */
MUST_USE bool scribe_queue(struct scribe *s, struct decided d, struct arena owner, struct err *e);
void scribe_catch_up(struct scribe *s); /* Writes what is queued. */

/* These come after all that was queued. Only a flush is sure to reach the file. */
MUST_USE bool scribe_decision(struct scribe *s, const struct decided *d, struct err *e);
MUST_USE bool scribe_control(struct scribe *s, const struct control *c, struct err *e);
MUST_USE bool scribe_flush(struct scribe *s, struct err *e);
