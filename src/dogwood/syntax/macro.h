/* macro.h: replaces macro calls by their bodies. */
#pragma once

#include "dogwood/syntax/grammar.h"

extern const struct source dw_default_macros;

struct dw_expander {
    struct arena *arena;
    struct dw_report *report;
    const struct dw_file *file, *library; /* The file's definitions win. */
    size_t nodes, expansions;             /* So far. */
};

/* Returns a copy that shares no node with any other tree, or null after an error. */
MUST_USE struct dw_node *dw_expand(struct dw_expander *x, const struct dw_node *expression);
