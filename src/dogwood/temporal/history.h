/* history.h: the events so far, and whether each of a policy's temporal blocks holds on them. It
 * keeps no events, only the tracks that plan.h describes. engine.h has each function's contract. */
#pragma once

#include "dogwood/engine.h"

struct dw_declaration;
struct dw_history;

/* Borrows the policy. */
MUST_USE struct dw_history *dw_history_new(const struct dw_policy *p, int64_t ticks_per_second,
                                           bool ordered);
void dw_history_free(struct dw_history *h);

/* `action` is the event's in the schema, or null. */
bool dw_history_observe(struct dw_history *h, const struct dw_event *event,
                        const struct dw_declaration *action);

void dw_history_advance(struct dw_history *h, int64_t time);

/* For the event observed last, if that returned true. */
const struct dw_receipt *dw_history_receipt(const struct dw_history *h, struct arena *a);

bool dw_history_would_watch(const struct dw_history *h, const struct dw_event *event,
                            const struct dw_declaration *action);

/* `request` is the event observed last. */
bool dw_history_holds(struct dw_history *h, size_t block, const struct dw_event *request);

/* Overlooks these events. That, and whatever is observed next, lasts until dw_history_undo. */
void dw_history_suppose(struct dw_history *h, const struct dw_receipt *const *without,
                        size_t count);
void dw_history_undo(struct dw_history *h);

/* Whether overlooking events may have made dw_history_holds give this answer wrongly. */
bool dw_history_doubts(const struct dw_history *h, size_t block, bool answer);

size_t dw_history_save(struct dw_history *h, struct buf *head);
MUST_USE bool dw_history_copy_page(struct dw_history *h, size_t page, void *out);
MUST_USE bool dw_history_restore(struct dw_history *h, struct slice head, dw_page_reader *read,
                                 void *context);
bool dw_history_is_sound(const struct dw_history *h);
