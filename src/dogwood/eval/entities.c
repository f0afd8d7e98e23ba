#include "dogwood/eval/entities.h"

static bool is_supplied_below(const struct dw_event *event, struct dw_uid member,
                              struct dw_uid group) {
    const struct dw_entity *start = dw_entity_find(event->entities, event->entity_count, member);
    if (!start)
        return false;
    /* Breadth first, each entity once. */
    SCOPED(arena_free) struct arena scratch = { 0 };
    const struct dw_entity **queue = arena_alloc(&scratch, event->entity_count, sizeof *queue);
    bool *queued = arena_alloc(&scratch, event->entity_count, sizeof *queued);
    size_t length = 0;
    queue[length++] = start;
    queued[start - event->entities] = true;
    for (size_t next = 0; next < length; next++)
        for (size_t i = 0; i < queue[next]->parent_count; i++) {
            struct dw_uid uid = queue[next]->parents[i];
            if (dw_uid_eq(uid, group))
                return true;
            const struct dw_entity *parent =
                dw_entity_find(event->entities, event->entity_count, uid);
            if (parent && !queued[parent - event->entities]) {
                queued[parent - event->entities] = true;
                queue[length++] = parent;
            }
        }
    return false;
}

bool dw_entities_within(const struct dw_schema *schema, const struct dw_event *event,
                        struct dw_uid member, struct dw_uid group) {
    if (dw_uid_eq(member, group))
        return true;
    if (dw_is_action_type(member.type))
        return dw_table_below(&schema->actions, dw_table_find(&schema->actions, member),
                              dw_table_find(&schema->actions, group));
    return is_supplied_below(event, member, group);
}

static bool is_declared(const struct dw_schema *schema, struct dw_uid uid) {
    const struct dw_declaration *type = dw_schema_entity(schema, uid.type);
    if (dw_is_action_type(uid.type))
        return dw_table_find(&schema->actions, uid) != NULL;
    return type && dw_entity_admits(type, uid.id);
}

static bool fits(const struct dw_schema *schema, const struct dw_value *v,
                 const struct dw_type *type);

/* Gives the first member that is undeclared, ill-typed or missing. Null counts as missing. */
static const struct slice *misfit(const struct dw_schema *schema, const struct dw_value *record,
                                  const struct dw_type *type) {
    for (size_t i = 0; record->kind == DW_RECORD && i < record->record.count; i++) {
        const struct dw_field *field = &record->record.fields[i];
        const struct dw_attribute *declared = dw_type_attribute(type, field->name);
        if (field->value.kind != DW_NULL &&
            (!declared || !fits(schema, &field->value, declared->type)))
            return &field->name;
    }
    for (size_t i = 0; i < type->count; i++) {
        const struct dw_value *given = dw_value_member(record, type->attributes[i].name);
        if (!type->attributes[i].optional && (!given || given->kind == DW_NULL))
            return &type->attributes[i].name;
    }
    return NULL;
}

static bool fits(const struct dw_schema *schema, const struct dw_value *v,
                 const struct dw_type *type) {
    if (v->kind != type->kind)
        return false;
    if (v->kind == DW_ENTITY)
        return slice_eq(v->entity.type, type->name) && is_declared(schema, v->entity);
    for (size_t i = 0; v->kind == DW_SET && i < v->set.count; i++)
        if (!fits(schema, &v->set.items[i], type->element))
            return false;
    return v->kind != DW_RECORD || !misfit(schema, v, type);
}

/* An action may be supplied, but only in the groups that the schema puts it in. */
static bool has_its_groups(const struct dw_schema *schema, const struct dw_event *event,
                           const struct dw_entity *action) {
    const struct dw_table *actions = &schema->actions;
    const struct dw_declaration *declared = dw_table_find(actions, action->uid);
    for (size_t i = 0; i < actions->count; i++)
        if (is_supplied_below(event, action->uid, actions->items[i].uid) !=
            dw_table_below(actions, declared, &actions->items[i]))
            return false;
    return true;
}

static const char *entity_fault(const struct dw_schema *schema, const struct dw_event *event,
                                const struct dw_entity *entity, struct arena *a) {
    if (!is_declared(schema, entity->uid))
        return "it is not declared";
    if (dw_is_action_type(entity->uid.type) && !has_its_groups(schema, event, entity))
        return "its groups differ; leave the action out";
    const struct dw_declaration *type = dw_schema_entity(schema, entity->uid.type);
    const struct slice *name = misfit(schema, &entity->attributes, type->type);
    if (name)
        return arena_format(a, "attribute `%.*s` is missing, undeclared or of the wrong type",
                            SLICE_ARG(*name));
    for (size_t i = 0; entity->tags.kind == DW_RECORD && i < entity->tags.record.count; i++) {
        const struct dw_field *tag = &entity->tags.record.fields[i];
        if (!type->tags || !fits(schema, &tag->value, type->tags))
            return arena_format(a, "tag `%.*s` is undeclared or of the wrong type",
                                SLICE_ARG(tag->name));
    }
    for (size_t i = 0; i < entity->parent_count; i++) {
        struct dw_uid parent = entity->parents[i];
        if (!is_declared(schema, parent) ||
            !dw_table_below(&schema->entities, type, dw_schema_entity(schema, parent.type)))
            return arena_format(a, "it cannot be in `" DW_UID_FORMAT "`", DW_UID_ARG(parent));
    }
    return NULL;
}

struct visit {
    const struct dw_entity *entity;
    struct visit *from; /* The child that the search came from. */
    size_t next_parent;
    bool begun, done;
};

static int by_uid(const void *left, const void *right) {
    return dw_uid_cmp(((const struct visit *)left)->entity->uid,
                      ((const struct visit *)right)->entity->uid);
}

/* Depth first. Gives an entity above `at` that is its own ancestor, or null. */
static const struct visit *find_cycle(struct visit *all, size_t count, struct visit *at) {
    while (at && !at->done) {
        at->begun = true;
        if (at->next_parent == at->entity->parent_count) {
            at->done = true;
            at = at->from;
            continue;
        }
        struct dw_entity wanted = { .uid = at->entity->parents[at->next_parent++] };
        struct visit *parent =
            bsearch(&(struct visit){ .entity = &wanted }, all, count, sizeof *all, by_uid);
        if (!parent || parent->done)
            continue;
        if (parent->begun)
            return parent;
        parent->from = at;
        at = parent;
    }
    return NULL;
}

static const char *hierarchy_fault(const struct dw_event *event, struct arena *a) {
    size_t count = event->entity_count;
    struct visit *all = arena_alloc(a, count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i].entity = &event->entities[i];
    qsort(all, count, sizeof *all, by_uid);
    for (size_t i = 0; i < count; i++) {
        bool repeated = i > 0 && by_uid(&all[i - 1], &all[i]) == 0;
        const struct visit *faulty = repeated ? &all[i] : find_cycle(all, count, &all[i]);
        if (faulty)
            return arena_format(a, "entity `" DW_UID_FORMAT "` is %s",
                                DW_UID_ARG(faulty->entity->uid),
                                repeated ? "given twice" : "its own ancestor");
    }
    return NULL;
}

static bool holds_raw_decimal(const struct dw_value *v) {
    for (size_t i = 0; v->kind == DW_SET && i < v->set.count; i++)
        if (holds_raw_decimal(&v->set.items[i]))
            return true;
    for (size_t i = 0; v->kind == DW_RECORD && i < v->record.count; i++)
        if (holds_raw_decimal(&v->record.fields[i].value))
            return true;
    return v->kind == DW_RAW_DECIMAL;
}

const char *dw_entities_fault(const struct dw_schema *schema, const struct dw_event *event,
                              struct arena *a) {
    if (holds_raw_decimal(&event->context))
        return "the context holds a decimal that is too large or has more than 4 places";
    for (size_t i = 0; i < event->entity_count; i++) {
        const char *fault = entity_fault(schema, event, &event->entities[i], a);
        if (fault)
            return arena_format(a, "entity `" DW_UID_FORMAT "` does not fit the schema: %s",
                                DW_UID_ARG(event->entities[i].uid), fault);
    }
    return event->entity_count ? hierarchy_fault(event, a) : NULL;
}
