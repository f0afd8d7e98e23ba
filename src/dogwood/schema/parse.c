/* parse.c: the grammar of Cedar schemas. */
#include "dogwood/schema/schema.h"
#include "dogwood/syntax/parser.h"

struct reader {
    struct dw_parser p;
    struct dw_schema *schema;
    struct slice space;
    struct slice *spaces; /* All that have been opened. */
    size_t space_count;
};

static void skip_annotations(struct dw_parser *p) {
    struct dw_annotation *ignored;
    dw_parse_annotations(p, &ignored);
}

static struct dw_type *new_type(struct dw_parser *p, enum dw_kind kind) {
    struct dw_type *t = arena_alloc(p->arena, 1, sizeof *t);
    *t = (struct dw_type){ .kind = kind, .span = dw_here(p) };
    return t;
}

static struct slice key(struct dw_parser *p, const char *what) {
    if (dw_is_keyword(p->token.text))
        dw_fail(p, dw_here(p), NULL, "`%.*s` is reserved; put it in quotes",
                SLICE_ARG(p->token.text));
    return dw_parse_key(p, what);
}

static struct dw_type *type(struct dw_parser *p);

/* attributes = [ attribute { "," attribute } [ "," ] ] "}"
 * attribute = { annotation } key [ "?" ] ":" type */
static void attributes(struct dw_parser *p, struct dw_type *record) {
    while (dw_list_next(p, record->count, "}", true) &&
           dw_has_room(p, record->count, DW_MAX_MEMBERS, "attributes")) {
        skip_annotations(p);
        struct span at = dw_here(p);
        struct dw_attribute fresh = { .name = key(p, "an attribute's name") };
        fresh.optional = dw_accept(p, "?");
        dw_expect(p, ":");
        fresh.type = type(p);
        const struct dw_attribute *earlier = dw_type_attribute(record, fresh.name);
        if (!earlier) {
            *ARENA_PUSH(p->arena, record->attributes, record->count) = fresh;
        } else if (!p->failed) {
            diag_warn(p->report->diags, at, "`%.*s` is declared twice, and only the last counts",
                      SLICE_ARG(fresh.name));
            record->attributes[earlier - record->attributes] = fresh;
        }
    }
}

/* type = "Set" "<" type ">" | "{" attributes | qualified */
static struct dw_type *type(struct dw_parser *p) {
    struct dw_type *t = new_type(p, DW_NULL);
    if (!dw_enter(p))
        return t;
    if (dw_accept(p, "{")) {
        t->kind = DW_RECORD;
        attributes(p, t);
    } else if (dw_ahead(p, 1, "<") && dw_accept(p, "Set")) {
        t->kind = DW_SET;
        dw_advance(p);
        t->element = type(p);
        dw_expect(p, ">");
    } else {
        t->name = dw_parse_value_type(p);
    }
    t->span = dw_since(p, t->span);
    dw_leave(p);
    return t;
}

static struct dw_uid entity_type_name(struct dw_parser *p) {
    return (struct dw_uid){ .type = dw_parse_qualified(p, "an entity type") };
}

static struct dw_uid action_name(struct dw_parser *p) {
    if (dw_ahead(p, 1, "::"))
        return dw_parse_uid(p);
    return (struct dw_uid){ SLICE("Action"), key(p, "an action") };
}

/* references = name | "[" [ name { "," name } ] "]" */
static size_t references(struct dw_parser *p, struct dw_uid (*name)(struct dw_parser *p),
                         struct dw_reference **out) {
    size_t count = 0;
    bool listed = dw_accept(p, "[");
    while ((listed ? dw_list_next(p, count, "]", false) : count == 0) &&
           dw_has_room(p, count, DW_MAX_MEMBERS, "names in one list")) {
        struct dw_reference *fresh = ARENA_PUSH(p->arena, *out, count);
        struct span start = dw_here(p);
        fresh->written = name(p);
        fresh->span = dw_since(p, start);
    }
    return count;
}

static struct slice qualify(const struct reader *r, struct slice name) {
    if (r->space.len == 0)
        return name;
    return slice_of(arena_format(r->p.arena, "%.*s::%.*s", SLICE_ARG(r->space), SLICE_ARG(name)));
}

static void declare(struct reader *r, struct dw_table *table, struct dw_uid uid, struct span at) {
    if (!r->p.failed && dw_has_room(&r->p, table->count, DW_MAX_DECLARATIONS, "declarations"))
        *ARENA_PUSH(r->p.arena, table->items, table->count) = (struct dw_declaration){
            .uid = { qualify(r, uid.type), uid.id },
            .space = r->space,
            .span = at,
        };
}

/* Gives one body to all the names that were declared together. */
static void define(struct dw_table *table, size_t first, struct dw_declaration body) {
    for (size_t i = first; i < table->count; i++) {
        body.uid = table->items[i].uid;
        body.space = table->items[i].space;
        body.span = table->items[i].span;
        table->items[i] = body;
    }
}

/* entity = NAME { "," NAME } ( "enum" "[" STRING { "," STRING } "]"
 *        | [ "in" references ] [ [ "=" ] "{" attributes ] [ "tags" type ] ) */
static void entity(struct reader *r) {
    struct dw_parser *p = &r->p;
    size_t first = r->schema->entities.count;
    do {
        struct span at = dw_here(p);
        if (dw_at(p, "Action"))
            dw_fail(p, at, NULL, "`Action` is reserved; declare actions with `action`");
        declare(r, &r->schema->entities, (struct dw_uid){ .type = dw_parse_type_word(p, "a name") },
                at);
    } while (dw_accept(p, ","));
    struct dw_declaration body = { .type = new_type(p, DW_RECORD) };
    if (dw_accept(p, "enum")) {
        dw_expect(p, "[");
        if (dw_at(p, "]"))
            dw_expected(p, "at least one id", NULL);
        while (dw_list_next(p, body.choice_count, "]", false))
            *ARENA_PUSH(p->arena, body.choices, body.choice_count) = dw_parse_string(p);
        dw_choices_sort(&body);
    } else {
        if (dw_accept(p, "in"))
            body.parent_count = references(p, entity_type_name, &body.parents);
        if (dw_accept(p, "=") || dw_at(p, "{")) {
            dw_expect(p, "{");
            attributes(p, body.type);
        }
        if (dw_accept(p, "tags"))
            body.tags = type(p);
    }
    define(&r->schema->entities, first, body);
}

/* applies-to = "{" part { "," part } [ "," ] "}"
 * part = ( "principal" | "resource" ) ":" references | "context" ":" type */
static void applies_to(struct dw_parser *p, struct dw_declaration *body) {
    struct span start = dw_here(p);
    dw_expect(p, "{");
    for (size_t n = 0; dw_list_next(p, n, "}", true); n++) {
        bool principal = dw_at(p, "principal"), resource = dw_at(p, "resource");
        if (!principal && !resource && !dw_at(p, "context"))
            dw_expected(p, "`principal`, `resource` or `context`", "principal resource context");
        if (principal ? body->principal_count : resource ? body->resource_count : !!body->type)
            dw_fail(p, dw_here(p), NULL, "this is given twice; remove one");
        dw_advance(p);
        dw_expect(p, ":");
        if (principal)
            body->principal_count = references(p, entity_type_name, &body->principals);
        else if (resource)
            body->resource_count = references(p, entity_type_name, &body->resources);
        else
            body->type = type(p);
    }
    if (!body->principal_count || !body->resource_count)
        dw_fail(p, start, NULL,
                "`appliesTo` needs at least one `principal` and one `resource` type");
}

/* action = key { "," key } [ "in" references ] [ "appliesTo" applies-to ]
 *          [ "attributes" "{" "}" ] */
static void action(struct reader *r) {
    struct dw_parser *p = &r->p;
    size_t first = r->schema->actions.count;
    do {
        struct span at = dw_here(p);
        declare(r, &r->schema->actions,
                (struct dw_uid){ SLICE("Action"), key(p, "the action's name") }, at);
    } while (dw_accept(p, ","));
    struct dw_declaration body = { 0 };
    if (dw_accept(p, "in")) {
        if (dw_at(p, "[") && dw_ahead(p, 1, "]"))
            dw_fail(p, dw_here(p), NULL, "this list is empty; name a group, or leave out `in`");
        body.parent_count = references(p, action_name, &body.parents);
    }
    if (dw_accept(p, "appliesTo"))
        applies_to(p, &body);
    else if (!dw_word_among(p->token.text, "; attributes") && !p->token.starts_line)
        dw_expected(p, "`appliesTo` or `;`", "appliesTo");
    if (dw_accept(p, "attributes")) {
        dw_expect(p, "{");
        dw_expect(p, "}");
    }
    if (!body.type)
        body.type = new_type(p, DW_RECORD);
    define(&r->schema->actions, first, body);
}

/* common = NAME "=" type */
static void common(struct reader *r) {
    struct dw_parser *p = &r->p;
    size_t first = r->schema->commons.count;
    struct span at = dw_here(p);
    if (dw_word_among(p->token.text, "Bool Boolean Entity Extension Long Record Set String"))
        dw_fail(p, at, NULL, "`%.*s` is reserved; choose another name", SLICE_ARG(p->token.text));
    declare(r, &r->schema->commons, (struct dw_uid){ .type = dw_parse_type_word(p, "a name") }, at);
    dw_expect(p, "=");
    define(&r->schema->commons, first, (struct dw_declaration){ .type = type(p) });
}

static void declaration(struct reader *r) {
    struct dw_parser *p = &r->p;
    if (dw_accept(p, "entity"))
        entity(r);
    else if (dw_accept(p, "action"))
        action(r);
    else if (dw_accept(p, "type"))
        common(r);
    else
        dw_expected(p, "`entity`, `action` or `type`", "entity action type namespace");
    dw_expect(p, ";");
}

static void open_namespace(struct reader *r) {
    struct dw_parser *p = &r->p;
    struct span start = dw_here(p);
    r->space = dw_parse_qualified(p, "the namespace's name");
    for (size_t i = 0; i < r->space_count; i++)
        if (slice_eq(r->spaces[i], r->space))
            dw_fail(p, dw_since(p, start), NULL, "this namespace is opened twice; merge the two");
    if (!p->failed && dw_has_room(p, r->space_count, DW_MAX_DECLARATIONS, "namespaces"))
        *ARENA_PUSH(p->arena, r->spaces, r->space_count) = r->space;
    dw_expect(p, "{");
}

static bool begins_declaration(const struct dw_parser *p) {
    enum dw_token_kind next = dw_peek(p, 1).kind;
    return dw_word_among(p->token.text, "entity action type namespace") &&
           (next == DW_TOKEN_NAME || next == DW_TOKEN_STRING);
}

/* schema = { declaration | "namespace" qualified "{" { declaration } "}" } */
bool dw_schema_parse(const struct source *source, struct arena *a, struct dw_report *report,
                     struct dw_schema *out) {
    struct reader r = { .schema = out };
    struct dw_parser *p = &r.p;
    if (!dw_parser_open(p, source, a, report))
        return false;
    bool sound = true; /* After an error, skipping may have passed a namespace's brace. */
    while (p->token.kind != DW_TOKEN_END) {
        struct span start = dw_here(p);
        if ((r.space.len || !sound) && dw_accept(p, "}")) {
            r.space = SLICE("");
            continue;
        }
        skip_annotations(p);
        if ((!r.space.len || !sound) && dw_accept(p, "namespace")) {
            open_namespace(&r);
        } else {
            declaration(&r);
        }
        sound = dw_parser_settle(p, start, begins_declaration) && sound;
    }
    if (sound && r.space.len)
        dw_expect(p, "}");
    return sound && !p->failed;
}
