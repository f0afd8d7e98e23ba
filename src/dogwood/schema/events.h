/* events.h: an event schema: the kinds of event that every action has, their fields, and the pins
 * that tie a predicate to the request being decided. */
#pragma once

#include "dogwood/report.h"
#include "dogwood/schema/type.h"
#include "dogwood/syntax/tree.h"

extern const struct source dw_default_events;

struct dw_event_kind {
    struct slice name;
    bool decides;
    /* A record whose leaves are of unknown type. A leaf with a name stands for the group of that
     * name in the action's context. */
    struct dw_type *fields;
    struct dw_node **pins; /* Each a DW_OP_FIELD. */
    size_t pin_count;
};

struct dw_event_schema {
    int64_t max_window; /* In seconds. */
    struct dw_event_kind *kinds;
    size_t kind_count;
    struct dw_node **keys; /* The pins that divide the history into slices. */
    size_t key_count;
};

/* The schema lives in `a` and borrows the source. */
MUST_USE bool dw_events_load(const struct source *source, struct arena *a, struct dw_report *report,
                             struct dw_event_schema *out);

const struct dw_event_kind *dw_events_kind(const struct dw_event_schema *events, struct slice name);

/* The type of one field of `group`, for an action with this context. Null if there is none. */
const struct dw_type *dw_events_field(const struct dw_type *group, struct slice name,
                                      const struct dw_type *context);

/* Appends its kind's pins to each predicate in the tree. */
void dw_events_pin(const struct dw_event_schema *events, struct arena *a, struct dw_node *node);
