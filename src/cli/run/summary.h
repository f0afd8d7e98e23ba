/* summary.h: what the operator is told when a run ends. */
#pragma once

#include "policy/policy.h"

struct summary;

/* Before the agent starts. Borrows both. */
MUST_USE struct summary *summary_begin(const struct config *c, struct policy *p);

/* Once the box has stopped. Prints, and frees. */
void summary_end(struct summary *s, bool quiet);
