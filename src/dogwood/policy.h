/* policy.h: loads a Dogwood policy against its schemas. Performs no I/O. Every source is
 * untrusted. */
#pragma once

#include "base/diag.h"
#include "dogwood/syntax/tree.h"

struct dw_policy; /* Read-only once loaded. */

/* A null event schema or macro library stands for the default one. The sources must outlive the
 * policy. */
struct dw_sources {
    const struct source *policy, *action_schema, *event_schema, *macros;
};

/* Parses, expands macros, applies the structural rules and adds pins. Null if any of that fails. */
MUST_USE struct dw_policy *dw_policy_load(const struct dw_sources *sources, struct diags *d);

/* For when loading has failed: validates the rules that could be read, so that one run reports
 * every error in the file. */
void dw_policy_validate_remains(const struct dw_sources *sources, struct diags *d);

/* Strict Cedar validation and the temporal schema rules. False if it found an error. */
MUST_USE bool dw_policy_validate(const struct dw_policy *p, struct diags *d);
void dw_policy_free(struct dw_policy *p);

/* Hears of each whole path from `context`, and each `has` on one, that evaluation can reach.
 * `declared` is false for a `has` of something that the type lacks. */
struct dw_reader {
    void (*reads)(void *context, const struct dw_node *node, bool declared);
    void *context;
};

/* Validates one rule's names and, if it reaches `action`, its types for that action alone. `reader`
 * may be null. */
bool dw_rule_check(const struct dw_policy *p, size_t rule, struct dw_uid action,
                   const struct dw_reader *reader, struct diags *d);

/* Offers `visit` each action that the rule names, anywhere, until that gives true. */
typedef bool dw_action_visitor(struct dw_uid action, void *context);
bool dw_rule_find_action(const struct dw_rule *rule, dw_action_visitor *visit, void *context);

/* The same for each rule that can be read, in a policy that need not load. */
void dw_sources_find_action(const struct dw_sources *sources, dw_action_visitor *visit,
                            void *context);

/* Rules are numbered from 0, in source order. */
size_t dw_policy_rule_count(const struct dw_policy *p);

/* Rules and obligations together. Wherever this file takes a rule's number, those from
 * dw_policy_rule_count on stand for the obligations, which reach no action. */
size_t dw_policy_statement_count(const struct dw_policy *p);

bool dw_rule_forbids(const struct dw_policy *p, size_t rule);
struct span dw_rule_span(const struct dw_policy *p, size_t rule);
bool dw_rule_annotation(const struct dw_policy *p, size_t rule, const char *name,
                        struct slice *value);

/* How many seconds back any rule can look. */
int64_t dw_policy_horizon(const struct dw_policy *p);

/* Whether events of this kind get a verdict. */
bool dw_policy_decides(const struct dw_policy *p, struct slice kind);

/* A rule's syntax tree, with macros expanded and pins added. */
const struct dw_rule *dw_policy_rule(const struct dw_policy *p, size_t rule);

/* The schema's actions, groups included, in order of name. */
size_t dw_policy_action_count(const struct dw_policy *p);
struct dw_uid dw_policy_action(const struct dw_policy *p, size_t index);

/* Whether the rule's scope admits some request for `action` that the schema allows. */
bool dw_rule_reaches(const struct dw_policy *p, size_t rule, struct dw_uid action);

/* Whether a verdict or an obligation can depend on the field at `path` ("input.size", say) of
 * `action`: a rule that reaches the action reads it from the context, or a predicate on the action
 * matches it. */
bool dw_policy_reads(const struct dw_policy *p, struct dw_uid action, const char *path);
