#include "dogwood/value.h"

#include "base/mem.h"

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

/* Compares each pair once. Testing inclusion both ways would double the work at every level of
 * nesting. */
static bool sets_equal(const struct dw_value *a, const struct dw_value *b) {
    SCOPED(drop_str) char *matched = xcalloc(b->set.count + 1, 1);
    for (size_t i = 0; i < a->set.count; i++) {
        bool found = false;
        for (size_t j = 0; j < b->set.count; j++)
            if (dw_value_equal(&a->set.items[i], &b->set.items[j])) {
                found = true;
                matched[j] = 1;
            }
        if (!found)
            return false;
    }
    return strlen(matched) == b->set.count;
}

static bool arrays_same(const struct dw_value *a, const struct dw_value *b) {
    if (a->set.count != b->set.count)
        return false;
    for (size_t i = 0; i < a->set.count; i++)
        if (!dw_value_same(&a->set.items[i], &b->set.items[i]))
            return false;
    return true;
}

static bool compare(const struct dw_value *a, const struct dw_value *b, bool by_position) {
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case DW_NULL:
        return true;
    case DW_BOOL:
        return a->truth == b->truth;
    case DW_STRING:
    case DW_RAW_DECIMAL:
        return slice_eq(a->string, b->string);
    case DW_ENTITY:
        return dw_uid_eq(a->entity, b->entity);
    case DW_IP:
        return a->ip.v6 == b->ip.v6 && a->ip.prefix == b->ip.prefix &&
               memcmp(a->ip.bytes, b->ip.bytes, sizeof a->ip.bytes) == 0;
    case DW_SET:
        return by_position ? arrays_same(a, b) : sets_equal(a, b);
    case DW_RECORD:
        for (size_t i = 0; i < a->record.count; i++) {
            const struct dw_field *field = &a->record.fields[i];
            const struct dw_value *other = dw_value_member(b, field->name);
            if (!other || !compare(&field->value, other, by_position))
                return false;
        }
        return a->record.count == b->record.count;
    default:
        return a->number == b->number;
    }
}

bool dw_value_equal(const struct dw_value *a, const struct dw_value *b) {
    return compare(a, b, false);
}

bool dw_value_same(const struct dw_value *a, const struct dw_value *b) {
    return compare(a, b, true);
}

static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 32);
}

static uint64_t mix_bytes(uint64_t hash, struct slice s) {
    for (size_t i = 0; i < s.len; i++)
        hash = mix(hash, (unsigned char)s.ptr[i]);
    return hash;
}

uint64_t dw_value_hash(const struct dw_value *v) {
    uint64_t hash = mix(1, v->kind);
    switch (v->kind) {
    case DW_NULL:
        return hash;
    case DW_BOOL:
        return mix(hash, v->truth);
    case DW_STRING:
    case DW_RAW_DECIMAL:
        return mix_bytes(hash, v->string);
    case DW_ENTITY:
        return mix_bytes(hash, v->entity.id);
    case DW_IP:
        return mix_bytes(hash, (struct slice){ (const char *)v->ip.bytes, sizeof v->ip.bytes });
    case DW_SET:
        for (size_t i = 0; i < v->set.count; i++)
            hash = mix(hash, dw_value_hash(&v->set.items[i]));
        return hash;
    case DW_RECORD: /* A sum, because the order of members means nothing. */
        for (size_t i = 0; i < v->record.count; i++)
            hash += mix_bytes(dw_value_hash(&v->record.fields[i].value), v->record.fields[i].name);
        return hash;
    default:
        return mix(hash, (uint64_t)v->number);
    }
}

/* A clone is its arrays, then its text, so that nothing needs padding. */
struct extent {
    size_t arrays, text;
};

static void measure(const struct dw_value *v, struct extent *e) {
    if (v->kind == DW_STRING || v->kind == DW_RAW_DECIMAL)
        e->text += v->string.len;
    if (v->kind == DW_ENTITY)
        e->text += v->entity.type.len + v->entity.id.len;
    for (size_t i = 0; v->kind == DW_SET && i < v->set.count; i++) {
        e->arrays += sizeof(struct dw_value);
        measure(&v->set.items[i], e);
    }
    for (size_t i = 0; v->kind == DW_RECORD && i < v->record.count; i++) {
        e->arrays += sizeof(struct dw_field);
        e->text += v->record.fields[i].name.len;
        measure(&v->record.fields[i].value, e);
    }
}

static void *move_bytes(char **room, const void *bytes, size_t n) {
    char *start = *room;
    if (n)
        memcpy(start, bytes, n);
    *room += n;
    return start;
}

static void move_text(struct slice *s, char **text) {
    s->ptr = move_bytes(text, s->ptr, s->len);
}

/* Repoints all that *v borrows at copies. */
static void move_value(struct dw_value *v, char **arrays, char **text) {
    if (v->kind == DW_STRING || v->kind == DW_RAW_DECIMAL) {
        move_text(&v->string, text);
    } else if (v->kind == DW_ENTITY) {
        move_text(&v->entity.type, text);
        move_text(&v->entity.id, text);
    } else if (v->kind == DW_SET) {
        struct dw_value *items = move_bytes(arrays, v->set.items, v->set.count * sizeof *items);
        for (size_t i = 0; i < v->set.count; i++)
            move_value(&items[i], arrays, text);
        v->set.items = items;
    } else if (v->kind == DW_RECORD) {
        struct dw_field *fields =
            move_bytes(arrays, v->record.fields, v->record.count * sizeof *fields);
        for (size_t i = 0; i < v->record.count; i++) {
            move_text(&fields[i].name, text);
            move_value(&fields[i].value, arrays, text);
        }
        v->record.fields = fields;
    }
}

struct dw_value *dw_value_clone(const struct dw_value *v) {
    struct extent extent = { .arrays = sizeof *v };
    measure(v, &extent);
    struct dw_value *clone = xreallocarray(NULL, 1, extent.arrays + extent.text);
    char *arrays = (char *)(clone + 1), *text = (char *)clone + extent.arrays;
    *clone = *v;
    move_value(clone, &arrays, &text);
    return clone;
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
