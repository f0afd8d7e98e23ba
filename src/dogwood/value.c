#include "dogwood/value.h"

#include "base/arena.h"

const struct dw_value *dw_value_member(const struct dw_value *record, struct slice name) {
    if (!record || record->kind != DW_RECORD)
        return NULL;
    for (size_t i = 0; i < record->record.count; i++)
        if (slice_eq(record->record.fields[i].name, name))
            return &record->record.fields[i].value;
    return NULL;
}

const struct dw_value *dw_value_at(const struct dw_value *record, const struct slice *path,
                                   size_t length) {
    for (size_t i = 0; i < length; i++)
        record = dw_value_member(record, path[i]);
    return record;
}

const struct dw_entity *dw_entity_find(const struct dw_entity *entities, size_t count,
                                       struct dw_uid uid) {
    for (size_t i = 0; i < count; i++)
        if (dw_uid_eq(entities[i].uid, uid))
            return &entities[i];
    return NULL;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* A total order. Sets and records go by position, so it is Cedar's only among normal forms. */
static int order_values(const void *left, const void *right) {
    const struct dw_value *a = left, *b = right;
    int order = ORDER(a->kind, b->kind);
    if (order)
        return order;
    switch (a->kind) {
    case DW_NULL:
        return 0;
    case DW_BOOL:
        return ORDER(a->truth, b->truth);
    case DW_STRING:
    case DW_RAW_DECIMAL:
        return slice_cmp(a->string, b->string);
    case DW_ENTITY:
        return dw_uid_cmp(a->entity, b->entity);
    case DW_IP:
        return memcmp(&a->ip, &b->ip, sizeof a->ip);
    case DW_SET:
        order = ORDER(a->set.count, b->set.count);
        for (size_t i = 0; !order && i < a->set.count; i++)
            order = order_values(&a->set.items[i], &b->set.items[i]);
        return order;
    case DW_RECORD:
        order = ORDER(a->record.count, b->record.count);
        for (size_t i = 0; !order && i < a->record.count; i++) {
            const struct dw_field *x = &a->record.fields[i], *y = &b->record.fields[i];
            order = slice_cmp(x->name, y->name) ?: order_values(&x->value, &y->value);
        }
        return order;
    default:
        return ORDER(a->number, b->number);
    }
}

static int order_names(const void *left, const void *right) {
    return slice_cmp(((const struct dw_field *)left)->name, ((const struct dw_field *)right)->name);
}

/* The same value with its sets and records sorted, and nothing repeated. */
static struct dw_value normal_form(struct arena *a, struct dw_value v) {
    if (v.kind == DW_RECORD) {
        struct dw_field *fields = arena_alloc(a, v.record.count, sizeof *fields);
        for (size_t i = 0; i < v.record.count; i++)
            fields[i] = (struct dw_field){ v.record.fields[i].name,
                                           normal_form(a, v.record.fields[i].value) };
        qsort(fields, v.record.count, sizeof *fields, order_names);
        v.record.fields = fields;
    } else if (v.kind == DW_SET) {
        struct dw_value *items = arena_alloc(a, v.set.count, sizeof *items);
        size_t distinct = 0;
        for (size_t i = 0; i < v.set.count; i++)
            items[i] = normal_form(a, v.set.items[i]);
        qsort(items, v.set.count, sizeof *items, order_values);
        for (size_t i = 0; i < v.set.count; i++)
            if (distinct == 0 || order_values(&items[distinct - 1], &items[i]))
                items[distinct++] = items[i];
        v.set.items = items;
        v.set.count = distinct;
    }
    return v;
}

static bool is_compound(const struct dw_value *v) {
    return v->kind == DW_SET || v->kind == DW_RECORD;
}

bool dw_value_equal(const struct dw_value *a, const struct dw_value *b) {
    if (a->kind != b->kind || !is_compound(a))
        return dw_value_same(a, b);
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct dw_value left = normal_form(&scratch, *a), right = normal_form(&scratch, *b);
    return order_values(&left, &right) == 0;
}

bool dw_value_same(const struct dw_value *a, const struct dw_value *b) {
    if (a->kind != b->kind)
        return false;
    if (a->kind == DW_STRING)
        return slice_eq(a->string, b->string);
    if (a->kind == DW_ENTITY)
        return dw_uid_eq(a->entity, b->entity);
    if (a->kind == DW_SET) {
        for (size_t i = 0; i < a->set.count && i < b->set.count; i++)
            if (!dw_value_same(&a->set.items[i], &b->set.items[i]))
                return false;
        return a->set.count == b->set.count;
    }
    if (a->kind != DW_RECORD)
        return order_values(a, b) == 0;
    for (size_t i = 0; i < a->record.count; i++) {
        const struct dw_value *other = dw_value_member(b, a->record.fields[i].name);
        if (!other || !dw_value_same(&a->record.fields[i].value, other))
            return false;
    }
    return a->record.count == b->record.count;
}

static bool holds_scalar(const struct dw_value *set, const struct dw_value *scalar) {
    for (size_t i = 0; i < set->set.count; i++)
        if (dw_value_same(&set->set.items[i], scalar))
            return true;
    return false;
}

/* A few scalars are looked for one by one, which allocates nothing. */
size_t dw_set_count_in(const struct dw_value *part, const struct dw_value *whole) {
    enum { FEW = 16 };
    SCOPED(arena_free) struct arena scratch = { 0 };
    bool few = part->set.count <= FEW || whole->set.count <= FEW;
    struct dw_value sorted = { 0 };
    size_t found = 0;
    for (size_t i = 0; i < part->set.count; i++) {
        if (few && !is_compound(&part->set.items[i])) {
            found += holds_scalar(whole, &part->set.items[i]);
            continue;
        }
        if (sorted.kind == DW_NULL)
            sorted = normal_form(&scratch, *whole);
        struct dw_value key = normal_form(&scratch, part->set.items[i]);
        found += !!bsearch(&key, sorted.set.items, sorted.set.count, sizeof key, order_values);
    }
    return found;
}

const char *dw_kind_name(enum dw_kind kind) {
    static const char *const names[] = {
        [DW_NULL] = "null",         [DW_BOOL] = "Bool",       [DW_LONG] = "Long",
        [DW_STRING] = "String",     [DW_ENTITY] = "entity",   [DW_SET] = "Set",
        [DW_RECORD] = "record",     [DW_DECIMAL] = "decimal", [DW_DATETIME] = "datetime",
        [DW_DURATION] = "duration", [DW_IP] = "ipaddr",       [DW_RAW_DECIMAL] = "invalid decimal",
    };
    return names[kind];
}
