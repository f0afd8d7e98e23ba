/* wary.h: which predicates an unsure event matches: those whose matching leads towards denial. So
 * it counts against a limit and sets off a `forbid`, but meets no precondition. */
#pragma once

#include "dogwood/syntax/tree.h"

/* Sets `wary` on the rule's predicates. Its variables must have been resolved. */
void dw_mark_wary(struct dw_rule *rule);
