/* resolve.c: ties each name in a parsed schema to its declaration, and closes the hierarchies. */
#include "dogwood/limits.h"
#include "dogwood/schema/schema.h"

/* Of a type, with its common types written out. Whatever walks a type relies on these limits. */
struct bulk {
    size_t parts, depth;
};

struct resolver {
    struct dw_schema *schema;
    struct arena *arena;
    struct dw_report *report;
    struct progress {
        bool begun, done;
        struct bulk bulk;
    } * commons;
};

static const struct {
    const char *name;
    enum dw_kind kind;
} builtins[] = {
    { "Bool", DW_BOOL },       { "Long", DW_LONG },         { "String", DW_STRING },
    { "decimal", DW_DECIMAL }, { "datetime", DW_DATETIME }, { "duration", DW_DURATION },
    { "ipaddr", DW_IP },
};

/* Looks in `space` alone. A qualified name is never relative. */
static const struct dw_declaration *find_in(const struct dw_table *table, struct slice space,
                                            struct dw_uid uid) {
    if (space.len == 0 || slice_has(uid.type, ':'))
        return dw_table_find(table, uid);
    SCOPED(drop_str) char *full = xformat("%.*s::%.*s", SLICE_ARG(space), SLICE_ARG(uid.type));
    return dw_table_find(table, (struct dw_uid){ slice_of(full), uid.id });
}

static struct bulk resolve_type(struct resolver *r, struct slice space, struct dw_type *t,
                                size_t level);

static struct bulk resolve_common(struct resolver *r, const struct dw_declaration *common,
                                  struct span used_at, size_t level) {
    struct progress *progress = &r->commons[common - r->schema->commons.items];
    if (!progress->begun) {
        progress->begun = true;
        progress->bulk = resolve_type(r, common->space, common->type, level + 1);
        progress->done = true;
    }
    if (!progress->done)
        dw_report_add(r->report, used_at, NULL, "`%.*s` is defined in terms of itself",
                      SLICE_ARG(common->uid.type));
    return progress->bulk;
}

static void report_unknown_type(struct resolver *r, const struct dw_type *t) {
    if (dw_report_unseen(r->report, t->span))
        return;
    struct suggestion hint = { .typed = t->name };
    const struct dw_table *tables[] = { &r->schema->commons, &r->schema->entities };
    for (size_t i = 0; i < COUNT(builtins); i++)
        suggestion_offer(&hint, slice_of(builtins[i].name));
    for (size_t k = 0; k < COUNT(tables); k++)
        for (size_t i = 0; i < tables[k]->count; i++) {
            suggestion_offer(&hint, tables[k]->items[i].uid.type);
            if (!slice_eq(dw_name_tail(tables[k]->items[i].uid.type), t->name))
                suggestion_offer(&hint, dw_name_tail(tables[k]->items[i].uid.type));
        }
    dw_report_add(r->report, t->span, &hint, "unknown type `%.*s`", SLICE_ARG(t->name));
}

static struct bulk resolve_name(struct resolver *r, struct slice space, struct dw_type *t,
                                size_t level) {
    const struct slice spaces[] = { space, SLICE("") };
    struct dw_uid uid = { .type = t->name };
    struct span span = t->span;
    for (size_t i = 0; i < COUNT(spaces); i++) {
        const struct dw_declaration *found = find_in(&r->schema->commons, spaces[i], uid);
        if (found) {
            struct bulk bulk = resolve_common(r, found, span, level);
            *t = bulk.parts ? *found->type : (struct dw_type){ 0 };
            t->span = span;
            return bulk;
        }
        found = find_in(&r->schema->entities, spaces[i], uid);
        if (found) {
            *t = (struct dw_type){ .kind = DW_ENTITY, .name = found->uid.type, .span = span };
            return (struct bulk){ 1, 1 };
        }
    }
    if (slice_is(uid.type, "__unknown")) {
        *t = (struct dw_type){ .open = true, .span = span };
        return (struct bulk){ 1, 1 };
    }
    slice_skip(&uid.type, SLICE("__cedar::"));
    for (size_t i = 0; i < COUNT(builtins); i++)
        if (slice_is(uid.type, builtins[i].name)) {
            *t = (struct dw_type){ .kind = builtins[i].kind, .span = span };
            return (struct bulk){ 1, 1 };
        }
    report_unknown_type(r, t);
    return (struct bulk){ 0 };
}

/* Gives no parts after an error. */
static struct bulk resolve_type(struct resolver *r, struct slice space, struct dw_type *t,
                                size_t level) {
    struct bulk bulk = { 1, level > DW_MAX_DEPTH ? level : 1 };
    if (t->kind == DW_NULL && level <= DW_MAX_DEPTH)
        return resolve_name(r, space, t, level);
    for (size_t i = 0; level <= DW_MAX_DEPTH && i < (t->kind == DW_SET ? 1 : t->count); i++) {
        struct dw_type *part = t->kind == DW_SET ? t->element : t->attributes[i].type;
        struct bulk inner = resolve_type(r, space, part, level + 1);
        bulk.parts = bulk.parts && inner.parts ? bulk.parts + inner.parts : 0;
        if (inner.depth >= bulk.depth)
            bulk.depth = inner.depth + 1;
    }
    if (bulk.parts && bulk.parts <= DW_MAX_TYPE_PARTS && bulk.depth <= DW_MAX_DEPTH)
        return bulk;
    if (bulk.parts)
        dw_report_add(r->report, t->span, NULL,
                      "this type passes the limit of %d parts or %d levels of nesting",
                      DW_MAX_TYPE_PARTS, DW_MAX_DEPTH);
    return (struct bulk){ 0 };
}

/* The `Action` types are implied, and so have no place in the source. */
static bool is_written(const struct dw_declaration *d) {
    return d && d->span.source;
}

static void resolve_references(struct resolver *r, const struct dw_table *table, struct slice space,
                               struct dw_reference *list, size_t count) {
    for (struct dw_reference *each = list; count > 0; each++, count--) {
        each->target = find_in(table, space, each->written);
        if (!each->target)
            each->target = dw_table_find(table, each->written);
        if (each->target && !is_written(each->target))
            dw_report_add(r->report, each->span, NULL,
                          "an entity type is needed here, not `Action`");
        if (each->target)
            continue;
        if (table == &r->schema->entities)
            dw_schema_check_type(r->schema, each->written.type, each->span, r->report);
        else
            dw_report_add(r->report, each->span, NULL, "unknown action `%.*s`",
                          SLICE_ARG(each->written.id));
    }
}

/* Names that were declared together share a body, which must be resolved only once. So this runs
 * over a copy of the table from before it was sorted, in which they are still neighbours. */
static void resolve_bodies(struct resolver *r, const struct dw_table *table,
                           struct dw_declaration *in_source_order, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct dw_declaration *d = &in_source_order[i];
        if (i > 0 && d->type == in_source_order[i - 1].type)
            continue;
        resolve_references(r, table, d->space, d->parents, d->parent_count);
        resolve_references(r, &r->schema->entities, d->space, d->principals, d->principal_count);
        resolve_references(r, &r->schema->entities, d->space, d->resources, d->resource_count);
        if (d->tags)
            resolve_type(r, d->space, d->tags, 0);
        if (resolve_type(r, d->space, d->type, 0).parts && d->type->kind != DW_RECORD)
            dw_report_add(r->report, d->type->span, NULL, "a context must be a record");
    }
}

static void check_distinct(struct resolver *r, const struct dw_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        const struct dw_declaration *d = &table->items[i];
        struct dw_uid bare = { dw_name_tail(d->uid.type), d->uid.id };
        if (!is_written(d))
            continue;
        if (i > 0 && dw_uid_eq(d->uid, table->items[i - 1].uid))
            dw_report_add(r->report, d->span, NULL, "this name is declared twice; remove one");
        else if (d->space.len && (table == &r->schema->actions
                                      ? dw_table_find(table, bare) != NULL
                                      : is_written(dw_table_find(&r->schema->entities, bare)) ||
                                            dw_table_find(&r->schema->commons, bare)))
            dw_report_add(r->report, d->span, NULL,
                          "this hides a declaration outside any namespace; rename one");
    }
}

static void add_ancestor(const struct dw_table *table, const struct dw_declaration *member,
                         const struct dw_declaration *group) {
    size_t bit = (size_t)(group - table->items);
    member->ancestors[bit / 64] |= UINT64_C(1) << (bit % 64);
}

static void link_parents(struct arena *a, const struct dw_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        struct dw_declaration *d = &table->items[i];
        d->ancestors = arena_alloc(a, table->count / 64 + 1, sizeof *d->ancestors);
        for (size_t k = 0; k < d->parent_count; k++)
            add_ancestor(table, d, d->parents[k].target);
    }
}

/* Warshall's transitive closure. */
static void close_hierarchy(const struct dw_table *table) {
    for (size_t via = 0; via < table->count; via++)
        for (size_t i = 0; i < table->count; i++)
            if (dw_table_below(table, &table->items[i], &table->items[via]))
                for (size_t word = 0; word <= table->count / 64; word++)
                    table->items[i].ancestors[word] |= table->items[via].ancestors[word];
}

static bool build_hierarchies(struct resolver *r) {
    const struct dw_schema *s = r->schema;
    link_parents(r->arena, &s->entities);
    link_parents(r->arena, &s->actions);
    for (size_t i = 0; i < s->actions.count; i++) {
        const struct dw_declaration *action = &s->actions.items[i];
        for (size_t k = 0; k < action->parent_count; k++)
            add_ancestor(&s->entities, dw_schema_entity(s, action->uid.type),
                         dw_schema_entity(s, action->parents[k].target->uid.type));
    }
    close_hierarchy(&s->entities);
    close_hierarchy(&s->actions);
    for (size_t i = 0; i < s->actions.count; i++)
        if (dw_table_below(&s->actions, &s->actions.items[i], &s->actions.items[i]))
            return dw_error(r->report, s->actions.items[i].span, "this action is in its own group");
    return true;
}

static void declare_action_types(struct arena *a, struct dw_schema *s) {
    size_t first = s->entities.count;
    for (size_t i = 0; i < s->actions.count; i++) {
        struct slice name = s->actions.items[i].uid.type;
        size_t k = first;
        while (k < s->entities.count && !slice_eq(s->entities.items[k].uid.type, name))
            k++;
        if (k < s->entities.count)
            continue;
        struct dw_type *no_attributes = arena_alloc(a, 1, sizeof *no_attributes);
        no_attributes->kind = DW_RECORD;
        *ARENA_PUSH(a, s->entities.items, s->entities.count) =
            (struct dw_declaration){ .uid.type = name, .type = no_attributes };
    }
}

static struct dw_declaration *snapshot(struct arena *a, const struct dw_table *table) {
    struct dw_declaration *copy = arena_alloc(a, table->count, sizeof *copy);
    return table->count ? memcpy(copy, table->items, table->count * sizeof *copy) : copy;
}

bool dw_schema_load(const struct source *source, struct arena *a, struct dw_report *report,
                    struct dw_schema *out) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    size_t errors = report->errors;
    *out = (struct dw_schema){ 0 };
    if (!dw_schema_parse(source, a, report, out))
        return false;
    declare_action_types(a, out);
    struct dw_declaration *entities = snapshot(&scratch, &out->entities);
    struct dw_declaration *actions = snapshot(&scratch, &out->actions);
    struct resolver r = { out, a, report,
                          arena_alloc(&scratch, out->commons.count, sizeof *r.commons) };
    struct dw_table *tables[] = { &out->entities, &out->actions, &out->commons };
    for (size_t i = 0; i < COUNT(tables); i++)
        dw_table_sort(tables[i]);
    for (size_t i = 0; i < COUNT(tables); i++)
        check_distinct(&r, tables[i]);
    for (size_t i = 0; i < out->commons.count; i++)
        resolve_common(&r, &out->commons.items[i], out->commons.items[i].span, 0);
    resolve_bodies(&r, &out->entities, entities, out->entities.count);
    resolve_bodies(&r, &out->actions, actions, out->actions.count);
    return report->errors == errors && build_hierarchies(&r);
}
