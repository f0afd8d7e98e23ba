#include "dogwood/schema/events.h"

#include "dogwood/syntax/grammar.h"

#define ENVELOPE \
    "    pin callerPrincipal: principalType(A) = principal,\n" \
    "    callerResource: resourceType(A), requestId: String, sessionId: String,\n"

static const char default_events[] =
    "decision event <A>::request {\n    ...inputs(A),\n" ENVELOPE "}\n"
    "event <A>::response {\n    ...inputs(A), ...outputs(A),\n" ENVELOPE "}\n"
    "event <A>::error {\n    ...inputs(A),\n" ENVELOPE "}\n";

const struct source dw_default_events = { "the default event schema",
                                          { default_events, sizeof default_events - 1 } };

enum { DEFAULT_MAX_WINDOW = 24 * 3600 };

struct reader {
    struct dw_parser p;
    struct dw_event_kind kind;
    struct slice variable;            /* Stands for the action. */
    struct slice trail[DW_MAX_DEPTH]; /* The path to the member being read. */
};

/* selector = "(" NAME ")" */
static void selector(struct reader *r) {
    dw_expect(&r->p, "(");
    struct span at = dw_here(&r->p);
    if (!slice_eq(dw_parse_name(&r->p, "the action variable"), r->variable))
        dw_fail(&r->p, at, NULL, "this event's action variable is `%.*s`", SLICE_ARG(r->variable));
    dw_expect(&r->p, ")");
}

/* source = ( "principal" | "resource" ) [ "." path ] | "context" "." path */
static void pin(struct reader *r, struct span at) {
    struct dw_parser *p = &r->p;
    struct span start = dw_here(p);
    struct dw_node *source = dw_parse_request_part(p);
    if (!source || (source->op == DW_OP_CONTEXT && !dw_at(p, "."))) {
        dw_expected(p, "`principal`, `resource` or a field of `context`",
                    "principal resource context");
        return;
    }
    while (dw_accept(p, "."))
        source = dw_parse_attribute(p, start, source);
    struct dw_node *field = dw_wrap(p, DW_OP_FIELD, at, source);
    field->pinned = true;
    for (size_t i = 0; i < p->depth; i++)
        *ARENA_PUSH(p->arena, field->path.names, field->path.count) = r->trail[i];
    if (dw_has_room(p, r->kind.pin_count, DW_MAX_PINS, "pins"))
        *ARENA_PUSH(p->arena, r->kind.pins, r->kind.pin_count) = field;
}

static void members(struct reader *r, struct dw_type *group);

/* member = "..." ( "inputs" | "outputs" ) selector | [ "pin" ] NAME ":" type [ "=" source ]
 * type = ( "principalType" | "resourceType" ) selector | members | qualified */
static struct dw_attribute member(struct reader *r) {
    struct dw_parser *p = &r->p;
    struct dw_attribute m = { .type = arena_alloc(p->arena, 1, sizeof *m.type) };
    if (dw_accept(p, "...")) {
        if (!dw_word_among(p->token.text, "inputs outputs"))
            dw_expected(p, "`inputs` or `outputs`", "inputs outputs");
        m.name = m.type->name =
            slice_is(dw_advance(p).text, "inputs") ? SLICE("input") : SLICE("output");
        selector(r);
        return m;
    }
    bool pinned = dw_ahead(p, 2, ":") && dw_accept(p, "pin");
    struct span at = dw_here(p);
    m.name = r->trail[p->depth - 1] = dw_parse_name(p, "a field's name");
    dw_expect(p, ":");
    if (dw_at(p, "{")) {
        if (pinned)
            dw_fail(p, at, NULL, "a group cannot be pinned; pin the fields in it");
        members(r, m.type);
    } else if (dw_accept(p, "principalType") || dw_accept(p, "resourceType")) {
        selector(r);
    } else {
        dw_parse_value_type(p);
    }
    if (pinned != dw_accept(p, "="))
        dw_fail(p, at, NULL, "`pin` and a source go together, as in `pin f: String = context.f`");
    if (pinned)
        pin(r, at);
    return m;
}

/* members = "{" [ member { "," member } [ "," ] ] "}" */
static void members(struct reader *r, struct dw_type *group) {
    struct dw_parser *p = &r->p;
    if (!dw_enter(p))
        return;
    group->kind = DW_RECORD;
    dw_expect(p, "{");
    while (dw_list_next(p, group->count, "}", true) &&
           dw_has_room(p, group->count, DW_MAX_MEMBERS, "fields")) {
        struct span start = dw_here(p);
        struct dw_attribute m = member(r);
        if (dw_type_attribute(group, m.name))
            dw_fail(p, dw_since(p, start), NULL, "`%.*s` is declared twice; remove one",
                    SLICE_ARG(m.name));
        *ARENA_PUSH(p->arena, group->attributes, group->count) = m;
    }
    dw_leave(p);
}

/* kind = [ "decision" ] "event" "<" NAME ">" "::" NAME members */
static void kind(struct reader *r, struct dw_event_schema *out) {
    struct dw_parser *p = &r->p;
    r->kind = (struct dw_event_kind){ .decides = dw_accept(p, "decision") };
    if (!dw_accept(p, "event"))
        dw_expected(p, "`event`", "event decision max_window");
    dw_expect(p, "<");
    r->variable = dw_parse_name(p, "an action variable");
    dw_expect(p, ">");
    dw_expect(p, "::");
    if (dw_events_kind(out, p->token.text))
        dw_fail(p, dw_here(p), NULL, "this kind is declared twice; remove one");
    r->kind.name = dw_parse_name(p, "the kind's name");
    r->kind.fields = arena_alloc(p->arena, 1, sizeof *r->kind.fields);
    members(r, r->kind.fields);
    if (!p->failed && dw_has_room(p, out->kind_count, DW_MAX_DECLARATIONS, "kinds"))
        *ARENA_PUSH(p->arena, out->kinds, out->kind_count) = r->kind;
}

static bool begins_kind(const struct dw_parser *p) {
    return dw_at(p, "decision") ? dw_ahead(p, 1, "event")
                                : dw_at(p, "event") && dw_ahead(p, 1, "<");
}

/* Whether an event logs this field as the very thing that its own request would be matched by. */
static bool is_symmetric(const struct dw_node *pinned) {
    const struct dw_node *source = pinned->kids[0];
    if (source->op == DW_OP_PRINCIPAL)
        return dw_path_is(pinned->path, "callerPrincipal");
    if (source->op == DW_OP_RESOURCE)
        return dw_path_is(pinned->path, "callerResource");
    size_t left = pinned->path.count;
    for (; left > 0 && source->op == DW_OP_ATTRIBUTE; source = source->kids[0])
        if (!slice_eq(source->name, pinned->path.names[--left]))
            return false;
    return left == 0 && source->op == DW_OP_CONTEXT;
}

static bool is_on_every_kind(const struct dw_event_schema *events, const struct dw_node *pinned) {
    for (size_t k = 0; k < events->kind_count; k++) {
        size_t i = 0;
        while (i < events->kinds[k].pin_count && !dw_node_alike(events->kinds[k].pins[i], pinned))
            i++;
        if (i == events->kinds[k].pin_count)
            return false;
    }
    return true;
}

/* schema = [ "max_window" "=" span ] kind { kind } */
bool dw_events_load(const struct source *source, struct arena *a, struct dw_report *report,
                    struct dw_event_schema *out) {
    struct reader r = { 0 };
    struct dw_parser *p = &r.p;
    *out = (struct dw_event_schema){ .max_window = DEFAULT_MAX_WINDOW };
    if (!dw_parser_open(p, source, a, report))
        return false;
    struct span start = dw_here(p);
    if (dw_accept(p, "max_window")) {
        dw_expect(p, "=");
        out->max_window = dw_parse_seconds(p);
        if (out->max_window <= 0 || out->max_window == INT64_MAX)
            dw_fail(p, dw_since(p, start), NULL, "`max_window` must be above 0, and fit 64 bits");
    }
    bool sound = dw_parser_settle(p, start, begins_kind);
    while (p->token.kind != DW_TOKEN_END || (sound && out->kind_count == 0)) {
        start = dw_here(p);
        kind(&r, out);
        sound = dw_parser_settle(p, start, begins_kind) && sound;
    }
    for (size_t i = 0; sound && i < out->kinds[0].pin_count; i++) {
        struct dw_node *pinned = out->kinds[0].pins[i];
        if (is_symmetric(pinned) && is_on_every_kind(out, pinned))
            *ARENA_PUSH(a, out->keys, out->key_count) = pinned;
    }
    return sound;
}

const struct dw_event_kind *dw_events_kind(const struct dw_event_schema *events,
                                           struct slice name) {
    for (size_t i = 0; i < events->kind_count; i++)
        if (slice_eq(events->kinds[i].name, name))
            return &events->kinds[i];
    return NULL;
}

const struct dw_type *dw_events_field(const struct dw_type *group, struct slice name,
                                      const struct dw_type *context) {
    const struct dw_attribute *field = dw_type_attribute(group, name);
    if (!field)
        return NULL;
    if (field->type->kind != DW_NULL || field->type->name.len == 0)
        return field->type;
    field = dw_type_attribute(context, field->type->name);
    return field && (field->type->kind == DW_RECORD || field->type->open)
               ? field->type
               : dw_type_plain(DW_RECORD);
}

void dw_events_pin(const struct dw_event_schema *events, struct arena *a, struct dw_node *node) {
    for (size_t i = 0; i < node->count; i++)
        dw_events_pin(events, a, node->kids[i]);
    const struct dw_event_kind *k =
        node->op == DW_OP_PREDICATE ? dw_events_kind(events, node->name) : NULL;
    for (size_t i = 0; k && i < k->pin_count; i++)
        *ARENA_PUSH(a, node->kids, node->count) = k->pins[i];
}
