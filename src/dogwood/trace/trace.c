#include "base/text.h"
#include "dogwood/trace/line.h"

struct dw_trace dw_trace_open(const struct source *source) {
    struct dw_trace t = { .source = source, .rest = source->text };
    slice_skip(&t.rest, SLICE("\xef\xbb\xbf"));
    return t;
}

void dw_trace_close(struct dw_trace *t) {
    arena_free(&t->arena);
}

/* time = "@" INT BLANK */
static bool timestamp(struct dw_line *l, int64_t *out) {
    if (!dw_line_accept(l, "@"))
        return dw_line_expected(l, "`@` and a time; a trace holds only events, and no comments");
    struct slice digits = { l->rest.ptr, 0 };
    while (digits.len < l->rest.len && !slice_has(SLICE(" \t"), digits.ptr[digits.len]))
        digits.len++;
    slice_skip(&l->rest, digits);
    return dw_line_integer(digits, out) ||
           dw_line_error(l, digits, "the time must be a whole number of seconds, within 64 bits");
}

static struct dw_value entity_named(const struct dw_value *scope, const char *name) {
    const struct dw_value *found = dw_value_member(scope, slice_of(name));
    return found && found->kind == DW_ENTITY ? *found : (struct dw_value){ .kind = DW_NULL };
}

struct parents {
    struct dw_uid *items;
    size_t count;
};

static bool parent(struct dw_line *l, void *context) {
    struct parents *all = context;
    return dw_line_count(l) && dw_line_uid(l, "a parent, as in `Group::\"staff\"`",
                                           ARENA_PUSH(&l->trace->arena, all->items, all->count));
}

struct entities {
    struct dw_entity *items;
    size_t count;
};

/* entity = uid ":" record [ "in" "[" [ uid { "," uid } ] "]" ] */
static bool entity(struct dw_line *l, void *context) {
    struct entities *all = context;
    struct dw_entity fresh = { 0 };
    struct parents parents = { 0 };
    const char *start = l->rest.ptr;
    if (!dw_line_count(l) || !dw_line_uid(l, "an entity, as in `User::\"ann\": {}`", &fresh.uid))
        return false;
    if (dw_entity_find(all->items, all->count, fresh.uid))
        return dw_line_error(l, (struct slice){ start, (size_t)(l->rest.ptr - start) },
                             "this entity is given twice; remove one");
    if (!dw_line_accept(l, ":") || !dw_line_accept(l, "{"))
        return dw_line_expected(l, "`: {` and the entity's attributes");
    if (!dw_line_record(l, "}", &fresh.attributes))
        return false;
    if (dw_line_accept(l, "in") &&
        !(dw_line_accept(l, "[") ? dw_line_list(l, "]", parent, &parents)
                                 : dw_line_expected(l, "`[` and the entity's parents")))
        return false;
    fresh.parents = parents.items;
    fresh.parent_count = parents.count;
    *ARENA_PUSH(&l->trace->arena, all->items, all->count) = fresh;
    return true;
}

/* envelopes = [ "scope(" members ")" ] [ "entities(" entity { "," entity } ")" ]
 *             [ "request_context(" members ")" ] */
static bool envelopes(struct dw_line *l, struct dw_event *out) {
    struct dw_value scope = { 0 };
    struct entities entities = { 0 };
    if ((dw_line_accept(l, "scope(") && !dw_line_record(l, ")", &scope)) ||
        (dw_line_accept(l, "entities(") && !dw_line_list(l, ")", entity, &entities)))
        return false;
    out->principal = entity_named(&scope, "principal");
    out->resource = entity_named(&scope, "resource");
    out->entities = entities.items;
    out->entity_count = entities.count;
    out->context.kind = DW_RECORD;
    return !dw_line_accept(l, "request_context(") || dw_line_record(l, ")", &out->context);
}

/* event = time envelopes uid "::" NAME "(" members ")" */
static bool event(struct dw_line *l, struct dw_event *out) {
    if (!timestamp(l, &out->time) || !envelopes(l, out) ||
        !dw_line_uid(l,
                     "an action, as in `Action::\"pay\"`; only `scope(`, `entities(` and "
                     "`request_context(` may come before it, in that order",
                     &out->action))
        return false;
    if (dw_line_accept(l, "::"))
        out->kind = dw_line_name(l);
    if (out->kind.len == 0)
        return dw_line_expected(l, "the kind of event, as in `::request`");
    if (!dw_line_accept(l, "("))
        return dw_line_expected(l, "`(` and the event's fields");
    if (!dw_line_record(l, ")", &out->logged))
        return false;
    if (slice_starts(l->rest, SLICE("\r")))
        return dw_line_error(l, l->rest, "a lone CR ends it; save the file with LF or CRLF");
    return l->rest.len == 0 || dw_line_expected(l, "the end of the line");
}

static bool is_text(struct dw_line *l) {
    struct slice line = l->rest;
    if (line.len > DW_TRACE_MAX_LINE_BYTES)
        return dw_line_error(l, line, "it passes the limit of %d bytes in one line",
                             DW_TRACE_MAX_LINE_BYTES);
    /* UTF-16 without a byte order mark is well-formed UTF-8, but full of NULs. */
    size_t valid = strnlen(line.ptr, utf8_valid_prefix(line));
    return valid == line.len || dw_line_error(l, (struct slice){ line.ptr + valid, 1 },
                                              "this is not UTF-8; save the file in that encoding");
}

bool dw_trace_next(struct dw_trace *t, struct dw_event *out, struct diags *d) {
    struct dw_line l = { .trace = t, .diags = d };
    while (l.rest.len == 0) {
        if (t->failed || t->rest.len == 0)
            return false;
        if (!slice_cut(&t->rest, '\n', &l.rest)) {
            l.rest = t->rest;
            t->rest.len = 0;
        }
        t->line++;
        l.rest = dw_line_trim(l.rest);
    }
    arena_reset(&t->arena);
    *out = (struct dw_event){ 0 };
    t->failed = !is_text(&l) || !event(&l, out);
    return !t->failed;
}

bool dw_trace_check(const struct source *source, bool *ordered, struct diags *d) {
    SCOPED(dw_trace_close) struct dw_trace t = dw_trace_open(source);
    struct dw_event each;
    *ordered = true;
    for (int64_t last = INT64_MIN; dw_trace_next(&t, &each, d); last = each.time)
        *ordered = *ordered && each.time >= last;
    return !t.failed;
}
