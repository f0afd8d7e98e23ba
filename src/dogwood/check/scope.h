/* scope.h: which requests a rule's scope admits, as far as the schema can tell. */
#pragma once

#include "dogwood/program.h"

/* The type of a request. */
struct dw_target {
    const struct dw_declaration *action, *principal, *resource;
};

/* Exact. The action need not be declared. */
bool dw_scope_admits_action(const struct dw_schema *schema, const struct dw_rule *rule,
                            struct dw_uid action);

/* Whether some entity of the type could pass a principal's or resource's test, which may be null.
 */
bool dw_scope_admits_type(const struct dw_schema *schema, const struct dw_node *test,
                          const struct dw_declaration *type);

/* Whether the test admits more than one of the types. */
bool dw_scope_admits_several(const struct dw_schema *schema, const struct dw_node *test,
                             const struct dw_reference *types, size_t count);

bool dw_scope_reaches(const struct dw_schema *schema, const struct dw_rule *rule,
                      const struct dw_declaration *action);

/* Whether `action` is `group` or in it, `group` being an entity or a set of them. */
bool dw_action_in(const struct dw_schema *schema, struct dw_uid action,
                  const struct dw_value *group);
