#include "policy/tools/arguments.h"

#include "base/text.h"
#include "policy/fields.h"
#include "policy/request.h"

enum { SHOWN_NAME_MAX = 128 };

/* Stands for a value of which only the presence is known. */
#define PRESENT value_entity((struct dw_uid){ SLICE("Box::Opaque"), SLICE("") })

/* Leaves out the members that are null. */
/* Unless `exactly`, as rules see it. */
static struct dw_value copy_as(struct arena *a, const struct dw_value *v, bool exactly) {
    if (v->kind == DW_SET) {
        struct dw_value *items = arena_alloc(a, v->set.count, sizeof *items);
        for (size_t i = 0; i < v->set.count; i++)
            items[i] = copy_as(a, &v->set.items[i], exactly);
        return value_set(items, v->set.count);
    }
    if (v->kind == DW_RECORD) {
        struct dw_field *fields = arena_alloc(a, v->record.count, sizeof *fields);
        size_t count = 0;
        for (size_t i = 0; i < v->record.count; i++) {
            const struct dw_field *f = &v->record.fields[i];
            if (exactly || f->value.kind != DW_NULL)
                fields[count++] =
                    (struct dw_field){ arena_copy(a, f->name), copy_as(a, &f->value, exactly) };
        }
        return value_record(fields, count);
    }
    if (v->kind == DW_STRING)
        return value_string(arena_copy(a, v->string));
    return exactly || v->kind == DW_BOOL || v->kind == DW_LONG ? *v : PRESENT;
}

static struct dw_value copy(struct arena *a, const struct dw_value *v) {
    return copy_as(a, v, false);
}

struct dw_value arguments_copy(struct arena *a, const struct dw_value *given) {
    return copy_as(a, given, true);
}

/* Where a value lies. The arguments as a whole are a null one. */
struct place {
    const struct place *outer;
    struct slice name;
};

struct check {
    struct arena *arena;
    const char *problem;
};

static void add_place(struct buf *out, const struct place *at) {
    if (!at)
        return;
    add_place(out, at->outer);
    if (at->outer)
        buf_add_char(out, '.');
    text_add_inert(out, at->name, SHOWN_NAME_MAX);
}

static bool complain(struct check *c, const struct place *at, const char *complaint) {
    SCOPED(buf_free) struct buf name = { 0 };
    add_place(&name, at);
    c->problem = arena_format(c->arena, "The argument `%s` %s.", buf_str(&name), complaint);
    return false;
}

static bool has_kind(struct check *c, const struct place *at, const struct shape *shape,
                     const struct dw_value *v) {
    static const struct {
        enum dw_kind kind;
        const char *wanted;
    } kinds[SHAPE_KINDS] = {
        [SHAPE_STRING] = { DW_STRING, "a string" },
        [SHAPE_BOOL] = { DW_BOOL, "true or false" },
        [SHAPE_LONG] = { DW_LONG, "a whole number of at most 64 bits" },
        [SHAPE_SET] = { DW_SET, "an array" },
        [SHAPE_RECORD] = { DW_RECORD, "an object" },
    };
    if (shape->kind == SHAPE_OPAQUE)
        return complain(c, at, "is read by a rule, but its schema gives it no single type");
    if (v->kind == kinds[shape->kind].kind)
        return true;
    bool may_be_large =
        v->kind == ARGUMENT_OPAQUE && shape->kind != SHAPE_LONG && shape->kind != SHAPE_BOOL;
    return complain(c, at,
                    arena_format(c->arena, "is read by a rule, so it must be %s%s%s",
                                 kinds[shape->kind].wanted,
                                 may_be_large ? " that fits in 1 MiB with the other arguments" : "",
                                 shape->name[0] || !at ? "" : " in each element"));
}

/* *out is null for a member that is absent and may be. */
static bool find_member(struct check *c, const struct place *at, const struct shape *member,
                        const struct dw_value *record, const struct dw_value **out) {
    *out = dw_value_member(record, at->name);
    if (*out && (*out)->kind == DW_NULL)
        *out = NULL;
    return *out || member->optional || complain(c, at, "is required, and a rule reads it");
}

static bool conforms(struct check *c, const struct place *at, const struct shape *shape,
                     const struct dw_value *v);

static bool members_conform(struct check *c, const struct place *at, const struct shape *shape,
                            const struct dw_value *v) {
    for (size_t i = 0; i < v->record.count; i++)
        if (!shape_member(shape, v->record.fields[i].name))
            return complain(c, &(struct place){ at, v->record.fields[i].name },
                            "is not in the tool's schema, and a rule reads the object that holds "
                            "it; leave it out");
    for (size_t i = 0; i < shape->member_count; i++) {
        const struct place inner = { at, slice_of(shape->members[i].name) };
        const struct dw_value *member;
        if (!find_member(c, &inner, &shape->members[i], v, &member) ||
            (member && !conforms(c, &inner, &shape->members[i], member)))
            return false;
    }
    return true;
}

static bool conforms(struct check *c, const struct place *at, const struct shape *shape,
                     const struct dw_value *v) {
    if (!has_kind(c, at, shape, v))
        return false;
    for (size_t i = 0; v->kind == DW_SET && i < v->set.count; i++)
        if (!conforms(c, at, shape->members, &v->set.items[i]))
            return false;
    return v->kind != DW_RECORD || members_conform(c, at, shape, v);
}

/* A key that the schema declares is one that the server tells apart. */
static bool has_no_double(struct check *c, const struct place *at, const struct shape *shape,
                          const struct dw_value *record) {
    for (size_t i = 0; i < record->record.count; i++) {
        struct slice key = record->record.fields[i].name;
        if (text_resembles(key, at->name) && !shape_member(shape, key))
            return complain(c, &(struct place){ at->outer, key },
                            arena_format(c->arena,
                                         "could be taken for `%.*s`, which a rule reads; use that "
                                         "spelling alone",
                                         SLICE_ARG(at->name)));
    }
    return true;
}

static bool extract(struct check *c, const struct place *at, const struct use *use,
                    const struct dw_value *v, struct dw_value *out) {
    *out = PRESENT;
    if (use->whole) {
        *out = copy(c->arena, v);
        return conforms(c, at, use->shape, v);
    }
    if (!use->member_count)
        return true;
    if (!has_kind(c, at, use->shape, v))
        return false;
    struct dw_field *fields = arena_alloc(c->arena, use->member_count, sizeof *fields);
    size_t count = 0;
    for (const struct use *m = use->members; m < use->members + use->member_count; m++) {
        const struct place inner = { at, arena_copy(c->arena, slice_of(m->shape->name)) };
        const struct dw_value *member;
        if (!has_no_double(c, &inner, use->shape, v) ||
            !find_member(c, &inner, m->shape, v, &member) ||
            (member && !extract(c, &inner, m, member, &fields[count].value)))
            return false;
        if (member)
            fields[count++].name = inner.name;
    }
    *out = value_record(fields, count);
    return true;
}

const char *arguments_conform(struct arena *a, const struct use *input,
                              const struct dw_value *given, struct dw_value *read) {
    struct check c = { .arena = a };
    *read = value_record(NULL, 0);
    if (!input->whole && !input->member_count)
        return NULL;
    if (given->kind != DW_RECORD)
        return "A rule reads the arguments, and there are too many of them.";
    return extract(&c, NULL, input, given, read) ? NULL : c.problem;
}

/* Stops counting once it is past UNREAD_ARGUMENT_MAX. */
static size_t weigh(const struct dw_value *v) {
    size_t weight = ARGUMENT_WEIGHT + (v->kind == DW_STRING ? v->string.len : 0);
    size_t count = v->kind == DW_SET ? v->set.count : v->kind == DW_RECORD ? v->record.count : 0;
    for (size_t i = 0; i < count && weight <= UNREAD_ARGUMENT_MAX; i++)
        weight += v->kind == DW_SET
                      ? weigh(&v->set.items[i])
                      : v->record.fields[i].name.len + weigh(&v->record.fields[i].value);
    return weight;
}

struct dw_value arguments_to_keep(struct arena *a, const struct dw_value *given,
                                  const struct dw_value *read) {
    struct fields kept = { .arena = a };
    size_t room = UNREAD_ARGUMENTS_MAX;
    for (size_t i = 0; given->kind == DW_RECORD && i < given->record.count; i++) {
        const struct dw_field *f = &given->record.fields[i];
        size_t weight = f->name.len + weigh(&f->value);
        bool small = f->value.kind != DW_NULL && weight <= UNREAD_ARGUMENT_MAX && weight <= room;
        const struct dw_value *used = small ? NULL : dw_value_member(read, f->name);
        if (small || used)
            *ARENA_PUSH(a, kept.items, kept.count) =
                (struct dw_field){ arena_copy(a, f->name), small ? copy(a, &f->value) : *used };
        room -= small ? weight : 0;
    }
    return fields_record(&kept);
}
