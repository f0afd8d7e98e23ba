#include "dogwood/check/scope.h"

bool dw_action_in(const struct dw_schema *schema, struct dw_uid action,
                  const struct dw_value *group) {
    const struct dw_table *actions = &schema->actions;
    const struct dw_declaration *member = dw_table_find(actions, action);
    const struct dw_value *groups = group->kind == DW_SET ? group->set.items : group;
    for (size_t i = 0; i < (group->kind == DW_SET ? group->set.count : 1); i++)
        if (groups[i].kind == DW_ENTITY &&
            (dw_uid_eq(action, groups[i].entity) ||
             (member && member->parent_count &&
              dw_table_below(actions, member, dw_table_find(actions, groups[i].entity)))))
            return true;
    return false;
}

bool dw_scope_admits_action(const struct dw_schema *schema, const struct dw_rule *rule,
                            struct dw_uid action) {
    if (!rule->action)
        return true;
    const struct dw_value *named = &rule->action->kids[1]->value;
    return rule->action->op == DW_OP_EQ ? dw_uid_eq(action, named->entity)
                                        : dw_action_in(schema, action, named);
}

bool dw_scope_admits_type(const struct dw_schema *schema, const struct dw_node *test,
                          const struct dw_declaration *type) {
    if (!test)
        return true;
    if (test->op == DW_OP_AND)
        return dw_scope_admits_type(schema, test->kids[0], type) &&
               dw_scope_admits_type(schema, test->kids[1], type);
    struct slice named = test->op == DW_OP_IS ? test->name : test->kids[1]->value.entity.type;
    if (test->op == DW_OP_IN)
        return dw_table_within(&schema->entities, type, dw_schema_entity(schema, named));
    return slice_eq(type->uid.type, named);
}

/* The first of the types that the test admits, other than `except`. */
static const struct dw_declaration *admitted(const struct dw_schema *schema,
                                             const struct dw_node *test,
                                             const struct dw_reference *types, size_t count,
                                             const struct dw_declaration *except) {
    for (size_t i = 0; i < count; i++)
        if (types[i].target != except && dw_scope_admits_type(schema, test, types[i].target))
            return types[i].target;
    return NULL;
}

bool dw_scope_admits_several(const struct dw_schema *schema, const struct dw_node *test,
                             const struct dw_reference *types, size_t count) {
    return admitted(schema, test, types, count, admitted(schema, test, types, count, NULL));
}

bool dw_scope_reaches(const struct dw_schema *schema, const struct dw_rule *rule,
                      const struct dw_declaration *action) {
    return dw_scope_admits_action(schema, rule, action->uid) &&
           admitted(schema, rule->principal, action->principals, action->principal_count, NULL) &&
           admitted(schema, rule->resource, action->resources, action->resource_count, NULL);
}
