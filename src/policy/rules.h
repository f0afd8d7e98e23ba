/* rules.h: a box's checked policy, and the names that people know its rules by. */
#pragma once

#include "config/config.h"
#include "dogwood/policy.h"

struct rule_label {
    struct slice name;        /* The @id, else "policy_N" or "obligation_N". */
    struct slice description; /* May be empty. */
    int64_t ask_seconds; /* How long a `forbid` with `@ask` waits for an answer. Otherwise 0. */
};

/* Zeroed memory may be freed. */
struct rules {
    struct arena arena;
    const struct source *source;
    const struct source *action_schema; /* Has the tools that rules name, with unchecked inputs. */
    struct dw_policy *policy;
    struct rule_label *labels;     /* The rules', and then the obligations'. */
    size_t count, statement_count; /* Of rules; of both. */
};

/* Borrows the source. A null one has no rules. `home` is the operator's, and the checks that need
 * it are left out if it is null. `gateway` declares the fields and servers, and is null if there is
 * no config. `d` must hold no error yet. On failure, out->policy is null if the source could not
 * even be parsed. */
MUST_USE bool rules_load(struct rules *out, const struct source *source, const char *home,
                         const struct gateway_config *gateway, struct diags *d);

/* Whether history can bear on a verdict for the action. */
bool rules_look_back(const struct rules *rules, struct dw_uid action);

void rules_free(struct rules *rules);
