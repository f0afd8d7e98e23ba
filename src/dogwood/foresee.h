/* foresee.h: what can be said of a rule before the history, and perhaps the context, is known. */
#pragma once

#include "dogwood/engine.h"
#include "dogwood/schema/type.h"

/* DW_ALWAYS if the rule holds or fails for every such request, and DW_NEVER if it holds for none.
 * DW_EITHER promises nothing. A null `context` in the request stands for any. */
enum dw_truth dw_rule_foresee(const struct dw_policy *p, size_t rule,
                              const struct dw_event *request);

/* Is offered each test that `&&`, `||`, `!` and `if` join. False leaves it to be evaluated. */
struct dw_guesser {
    bool (*guess)(const void *context, const struct dw_node *test, enum dw_truth *out);
    const void *context;
};

/* The same for all the requests that differ from this one only in what `guesser` answers for. */
enum dw_truth dw_rule_foresee_alike(const struct dw_policy *p, size_t rule,
                                    const struct dw_event *request,
                                    const struct dw_guesser *guesser);
