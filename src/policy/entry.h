/* entry.h: what a box keeps in each record of its journal: one self-describing value, a record
 * whose members docs/history.md lists. Released journals must stay readable, so a member or a tag
 * may be added, but never changed. */
#pragma once

#include "policy/event.h"
#include "policy/verdict.h"

enum { ENTRY_DEPTH_MAX = 32 };

/* These build entries in `a`, borrowing from their arguments. */
struct dw_value entry_of_decision(struct arena *a, const struct event *event,
                                  const struct request *r, const struct verdict *v);
struct dw_value entry_of_outcome(struct arena *a, const struct event *event);
struct dw_value entry_of_run(struct arena *a, const char *kind, const char *run_id,
                             int64_t wall_clock);

void entry_encode(struct buf *out, const struct dw_value *v);

/* Distrusts `bytes`, and borrows from them. */
MUST_USE bool entry_decode(struct arena *a, struct slice bytes, struct dw_value *entry);

/* False if the entry is not an event. */
MUST_USE bool entry_event(const struct dw_value *entry, struct event *out);
