/* foresee.h: what can be said of a rule before the history, and perhaps the context, is known. */
#pragma once

#include "dogwood/engine.h"
#include "dogwood/schema/type.h"

/* DW_ALWAYS if the rule holds or fails for every such request, and DW_NEVER if it holds for none.
 * DW_EITHER promises nothing. A null `context` in the request stands for any. */
enum dw_truth dw_rule_foresee(const struct dw_policy *p, size_t rule,
                              const struct dw_event *request);
