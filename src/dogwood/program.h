/* program.h: a loaded policy, as the rest of this folder sees it. */
#pragma once

#include "dogwood/obligation.h"
#include "dogwood/schema/events.h"
#include "dogwood/schema/schema.h"

struct dw_block {
    const struct dw_node *formula;
    const struct dw_node **binders; /* One for each variable, by index. */
    size_t variable_count;
};

struct dw_policy {
    struct arena arena;
    struct dw_schema schema;
    struct dw_event_schema events;
    struct dw_rule *rules; /* The obligations follow the last. */
    size_t rule_count;
    struct dw_obligation *obligations;
    size_t obligation_count;
    struct dw_block *blocks;
    size_t block_count;
    int64_t horizon; /* In seconds. */
};

/* An action's place in the schema's table. Every undeclared one has the place after the last. */
static inline size_t dw_action_number(const struct dw_policy *p,
                                      const struct dw_declaration *action) {
    return action ? (size_t)(action - p->schema.actions.items) : p->schema.actions.count;
}
