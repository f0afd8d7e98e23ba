/* entities.h: the entities that come with a request. */
#pragma once

#include "dogwood/engine.h"
#include "dogwood/schema/schema.h"

/* Whether `member` is `group` or below it, by the event's entities or the schema's actions. */
bool dw_entities_within(const struct dw_schema *schema, const struct dw_event *event,
                        struct dw_uid member, struct dw_uid group);

/* Null if Cedar would take the request: its entities fit the schema, are distinct and form no
 * cycle, and its context holds no malformed decimal. Otherwise the reason, which lives in `a`. */
const char *dw_entities_fault(const struct dw_schema *schema, const struct dw_event *event,
                              struct arena *a);
