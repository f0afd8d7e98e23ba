/* policy.h: loads a Dogwood policy against its schemas. Performs no I/O. Every source is
 * untrusted. */
#pragma once

#include "base/diag.h"
#include "dogwood/value.h"

struct dw_policy; /* Read-only once loaded. */

/* A null event schema or macro library stands for the default one. The sources must outlive the
 * policy. */
struct dw_sources {
    const struct source *policy, *action_schema, *event_schema, *macros;
};

/* Parses, expands macros, applies the structural rules and adds pins. Null if any of that fails. */
MUST_USE struct dw_policy *dw_policy_load(const struct dw_sources *sources, struct diags *d);

/* Strict Cedar validation and the temporal schema rules. False if it found an error. */
MUST_USE bool dw_policy_validate(const struct dw_policy *p, struct diags *d);
void dw_policy_free(struct dw_policy *p);

/* Rules are numbered from 0, in source order. */
size_t dw_policy_rule_count(const struct dw_policy *p);
bool dw_rule_forbids(const struct dw_policy *p, size_t rule);
struct span dw_rule_span(const struct dw_policy *p, size_t rule);
bool dw_rule_annotation(const struct dw_policy *p, size_t rule, const char *name,
                        struct slice *value);

/* How many seconds back any rule can look. */
int64_t dw_policy_horizon(const struct dw_policy *p);
