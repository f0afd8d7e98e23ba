/* lint.h: finds rules that are well-typed, but cannot do in a box what they appear to do. It
 * refuses only what Strands Box refuses, so that its policies load; the rest are warnings. */
#pragma once

#include "config/config.h"
#include "dogwood/policy.h"

/* `home` may be null. A `cwd` that spells it out is rewritten with `~`, using memory from `a`, so
 * call this before an engine borrows the policy. False if it refused something. */
MUST_USE bool lint_policy(struct dw_policy *p, const char *home, struct arena *a, struct diags *d);

/* Refuses each mention of a field that `gateway` does not declare, and warns of such a server. It
 * is null without a config. */
MUST_USE bool lint_fields(const struct dw_policy *p, const struct gateway_config *gateway,
                          struct diags *d);

/* Gives how long the rule's `@ask` waits, or 0 if it has none. False if it refused the annotation.
 */
MUST_USE bool lint_ask(const struct dw_rule *rule, int64_t *seconds, struct diags *d);

bool lint_is_temporal(const struct dw_rule *rule);
