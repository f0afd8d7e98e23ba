/* lint_rule.h: what the checks on one rule share. */
#pragma once

#include "policy/lint.h"

enum family { FAMILY_FS = 1, FAMILY_SHELL = 2, FAMILY_TOOL = 4, FAMILY_REST = 8 };

struct lint {
    const struct dw_policy *policy;
    const char *home;
    struct arena *arena;
    struct diags *diags;
    bool refused;

    size_t index; /* Of the rule at hand. */
    const struct dw_rule *rule;
    unsigned families; /* Of the actions that its scope admits. */
};

enum family lint_family(struct dw_uid action);

/* Notes a fault, and says whether it is the first of its severity at that place. A macro's body is
 * met once for each call. */
bool lint_note(struct lint *l, enum severity severity, struct span at);

#define lint_report(l, severity, at, ...) \
    (lint_note(l, severity, at) ? diag_add((l)->diags, severity, at, __VA_ARGS__) : (void)0)
#define lint_warn(l, ...) lint_report(l, SEVERITY_WARNING, __VA_ARGS__)

/* The NAME of `context.input.NAME`, or of a pattern on the field `input.NAME`. Else empty. */
struct slice lint_input_name(const struct dw_node *node);

void lint_literals(struct lint *l); /* Values that no event carries. */
void lint_history(struct lint *l);  /* Counts that miss or add events. */
void lint_obligations(struct lint *l);
