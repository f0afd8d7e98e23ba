/* history.h: the events so far, and whether each of a policy's temporal blocks holds on them. */
#pragma once

#include "dogwood/engine.h"

struct dw_history;

/* Borrows the policy. */
MUST_USE struct dw_history *dw_history_new(const struct dw_policy *p, int64_t ticks_per_second);
void dw_history_free(struct dw_history *h);

/* Copies what it keeps. An event may be forgotten once a later one is past its horizon, and time
 * that then runs backwards does not bring it back. */
void dw_history_observe(struct dw_history *h, const struct dw_event *event);

/* `request` is the event observed last. */
bool dw_history_holds(struct dw_history *h, size_t block, const struct dw_event *request);
