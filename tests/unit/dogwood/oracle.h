/* oracle.h: temporal formulas evaluated by their definition, to check the engine against. It shares
 * the engine's syntax tree and nothing of its evaluation. Times are in seconds. */
#pragma once

#include "dogwood/engine.h"

struct oracle;

struct oracle *oracle_new(const struct dw_policy *p);
void oracle_free(struct oracle *h);

/* Borrows all that the event points to, for good. */
void oracle_observe(struct oracle *h, const struct dw_event *event);

/* Leaves the next timepoint unused. */
void oracle_skip(struct oracle *h);

/* Whether a block holds for the event observed last. */
bool oracle_holds(const struct oracle *h, size_t block);
