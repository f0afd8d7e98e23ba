/* checker.c: what the typing of Cedar expressions and of formulas have in common. */
#include "dogwood/check/checker.h"

struct dw_type *dw_type_new(struct dw_checker *c, struct dw_type type) {
    struct dw_type *fresh = arena_alloc(&c->scratch, 1, sizeof *fresh);
    *fresh = type;
    return fresh;
}

const struct dw_attribute *dw_counterpart(struct dw_checker *c, const struct dw_type *record,
                                          size_t i, const struct dw_type *other) {
    struct slice name = record->attributes[i].name;
    if (i < other->count && slice_eq(other->attributes[i].name, name))
        return &other->attributes[i];
    c->steps += other->count;
    return dw_type_attribute(other, name);
}

bool dw_types_agree(struct dw_checker *c, const struct dw_type *a, const struct dw_type *b) {
    if (a == b || a->kind == DW_NULL || b->kind == DW_NULL || !dw_checker_step(c))
        return true;
    if (a->kind != b->kind || a->count != b->count || !slice_eq(a->name, b->name))
        return false;
    for (size_t i = 0; a->attributes != b->attributes && i < a->count; i++) {
        const struct dw_attribute *mine = &a->attributes[i], *other = dw_counterpart(c, a, i, b);
        if (!other || other->optional != mine->optional ||
            !dw_types_agree(c, mine->type, other->type))
            return false;
    }
    return a->kind != DW_SET || dw_types_agree(c, a->element, b->element);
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

void dw_checker_note_read(const struct dw_checker *c, const struct dw_node *node, bool declared) {
    if (c->reader && is_below_context(node->op == DW_OP_HAS ? node->kids[0] : node))
        c->reader->reads(c->reader->context, node, declared);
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
    if (dw_report_unseen(&c->report, access->focus))
        return;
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
    size_t offered = 0;
    for (size_t i = 0; !close && !*advice && i < actions->count; i++) {
        const struct dw_type *other = context_type(&actions->items[i], access->kids[0]);
        offered += other ? other->count : 0;
        if (offered <= DW_MAX_DECLARATIONS)
            dw_type_offer(other, &hint);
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
    if (wanted->kind == DW_ENTITY && wanted->name.len && node->value.kind == DW_STRING)
        advice = arena_format(&c->scratch, "; write `%.*s::\"%.*s\"`", SLICE_ARG(wanted->name),
                              SLICE_ARG(node->value.string));
    dw_report_add(&c->report, node->span, NULL, "expected `%s`, but this is `%s`%s",
                  dw_describe(c, wanted), dw_describe(c, found), advice);
}
