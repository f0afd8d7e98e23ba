/* checker.c: what the typing of Cedar expressions and of formulas have in common. */
#include "dogwood/check/checker.h"

struct dw_type *dw_type_new(struct dw_checker *c, struct dw_type type) {
    struct dw_type *fresh = arena_alloc(&c->scratch, 1, sizeof *fresh);
    *fresh = type;
    return fresh;
}

static const struct dw_type *entity_type(struct dw_checker *c, struct slice name) {
    return dw_type_new(c, (struct dw_type){ .kind = DW_ENTITY, .name = name });
}

const struct dw_type *dw_type_of_literal(struct dw_checker *c, const struct dw_value *v) {
    if (v->kind != DW_ENTITY)
        return dw_type_plain(v->kind);
    return dw_schema_entity(&c->policy->schema, v->entity.type) ? entity_type(c, v->entity.type)
                                                                : dw_type_plain(DW_NULL);
}

const struct dw_type *dw_type_of_request(struct dw_checker *c, const struct dw_target *target,
                                         enum dw_op part) {
    if (part == DW_OP_CONTEXT)
        return target->action->type;
    const struct dw_declaration *d = part == DW_OP_PRINCIPAL  ? target->principal
                                     : part == DW_OP_RESOURCE ? target->resource
                                                              : target->action;
    return entity_type(c, d->uid.type);
}

const struct dw_type *dw_attributes_of(const struct dw_checker *c, const struct dw_type *owner) {
    return owner->kind == DW_ENTITY ? dw_schema_entity(&c->policy->schema, owner->name)->type
                                    : owner;
}

static bool is_below_context(const struct dw_node *node) {
    while (node->op == DW_OP_ATTRIBUTE)
        node = node->kids[0];
    return node->op == DW_OP_CONTEXT;
}

/* The type of a path from `context` for another action, or null. */
static const struct dw_type *context_type(const struct dw_declaration *action,
                                          const struct dw_node *path) {
    if (path->op == DW_OP_CONTEXT)
        return action->type;
    const struct dw_attribute *found =
        dw_type_attribute(context_type(action, path->kids[0]), path->name);
    return found ? found->type : NULL;
}

void dw_report_no_attribute(struct dw_checker *c, const struct dw_node *access,
                            const struct dw_type *owner) {
    struct suggestion hint = { .typed = access->name };
    dw_type_offer(dw_attributes_of(c, owner), &hint);
    if (owner->kind == DW_ENTITY || !is_below_context(access)) {
        dw_report_add(&c->report, access->focus, &hint, "`%s` has no attribute `%.*s`",
                      dw_describe(c, owner), SLICE_ARG(access->name));
        return;
    }
    /* The target at hand is only the first of several, and another may be the one that was meant.
     */
    const struct dw_table *actions = &c->policy->schema.actions;
    const char *advice = "";
    bool close = hint.best.len > 0;
    for (size_t i = 0; !close && !*advice && i < actions->count; i++) {
        c->steps++;
        dw_type_offer(context_type(&actions->items[i], access->kids[0]), &hint);
        if (context_type(&actions->items[i], access))
            advice = arena_format(&c->scratch, "; `%.*s` has one, so check the rule's `action`",
                                  SLICE_ARG(actions->items[i].uid.id));
    }
    dw_report_add(&c->report, access->focus, *advice ? NULL : &hint,
                  "`%.*s` has no field `%.*s` for action `%.*s`%s",
                  SLICE_ARG(dw_span_text(access->kids[0]->span)), SLICE_ARG(access->name),
                  SLICE_ARG(c->target.action->uid.id), advice);
}

void dw_report_mismatch(struct dw_checker *c, const struct dw_node *node,
                        const struct dw_type *found, const struct dw_type *wanted) {
    const char *advice = "";
    if (wanted->kind == DW_ENTITY && node->value.kind == DW_STRING)
        advice = arena_format(&c->scratch, "; write `%.*s::\"%.*s\"`", SLICE_ARG(wanted->name),
                              SLICE_ARG(node->value.string));
    dw_report_add(&c->report, node->span, NULL, "expected `%s`, but this is `%s`%s",
                  dw_describe(c, wanted), dw_describe(c, found), advice);
}
