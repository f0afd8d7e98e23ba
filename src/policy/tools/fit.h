/* fit.h: checks the rules against a server's tools, once those are known. */
#pragma once

#include "policy/rules.h"
#include "policy/tools/roster.h"

/* Sets the `misfit` of `r`, which is one of `all` and has just been filled, and what rules use of
 * each tool. Adds an error for each thing that a rule gets wrong about these tools, and a warning
 * for each `forbid` for every action that cannot read some tool's arguments. */
void fit_rules(const struct rules *rules, const struct gateway_config *gateway,
               const struct roster *all, struct roster *r, struct diags *d);

/* Whether the rule is for every action, reads the context, and does not name this tool. Such a rule
 * reads the tool's arguments only if it is a `forbid` and their types fit. */
bool fit_is_optional(const struct dw_rule *rule, struct dw_uid tool);
