#include "dogwood/check/scope.h"

bool dw_action_in(const struct dw_schema *schema, struct dw_uid action,
                  const struct dw_value *group) {
    const struct dw_table *actions = &schema->actions;
    if (group->kind == DW_ENTITY)
        return dw_uid_eq(action, group->entity) ||
               dw_table_below(actions, dw_table_find(actions, action),
                              dw_table_find(actions, group->entity));
    for (size_t i = 0; group->kind == DW_SET && i < group->set.count; i++)
        if (dw_action_in(schema, action, &group->set.items[i]))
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

static bool admits_any(const struct dw_schema *schema, const struct dw_node *test,
                       const struct dw_reference *types, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (dw_scope_admits_type(schema, test, types[i].target))
            return true;
    return false;
}

bool dw_scope_reaches(const struct dw_schema *schema, const struct dw_rule *rule,
                      const struct dw_declaration *action) {
    return dw_scope_admits_action(schema, rule, action->uid) &&
           admits_any(schema, rule->principal, action->principals, action->principal_count) &&
           admits_any(schema, rule->resource, action->resources, action->resource_count);
}
