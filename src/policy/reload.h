/* reload.h: swaps in the edited policy of a running box. Only the docket's thread may call this. */
#pragma once

#include "policy/policy.h"

struct docket;

enum reload_result { RELOAD_FAILED, RELOAD_REJECTED, RELOAD_DONE };

enum change { RULE_ADDED, RULE_CHANGED, RULE_REMOVED, CHANGES };

/* Start with { .arena = a }. The names live in `a`, or last as long as the policy. */
struct rule_changes {
    struct arena *arena;
    struct {
        struct slice *names;
        size_t count;
    } by[CHANGES];
};

/* Reads the config's policy file again. The new rules see the recorded past, and each permit that
 * is still relied on is decided again under them. Unless it is done, nothing has changed, and `d`
 * says why. */
MUST_USE enum reload_result policy_reload(struct policy *p, struct docket *docket,
                                          struct rule_changes *changes, struct diags *d);
