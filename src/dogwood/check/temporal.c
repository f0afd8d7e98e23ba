/* temporal.c: checks a block against the schemas. */
#include "dogwood/check/checker.h"
#include "dogwood/check/structure.h"
#include "dogwood/syntax/parser.h"

static const struct dw_type timepoint = { .kind = DW_LONG, .name = { "Timepoint", 9 } };

struct walk {
    struct dw_checker *c;
    const struct dw_block *block;
    const struct dw_target *first;
};

static const struct dw_declaration *action_of(const struct dw_checker *c,
                                              const struct dw_node *predicate) {
    return dw_table_find(&c->policy->schema.actions, predicate->value.entity);
}

static void report_no_field(struct dw_checker *c, const struct dw_node *predicate,
                            const struct dw_node *field, const struct dw_type *group, size_t i) {
    if (dw_report_unseen(&c->report, field->focus))
        return;
    struct slice name = field->path.names[i];
    struct suggestion hint = { .typed = name };
    const struct dw_type *context = action_of(c, predicate)->type;
    const char *advice = "";
    dw_type_offer(group, &hint);
    for (size_t k = 0; i == 0 && k < group->count; k++) {
        struct slice outer = group->attributes[k].name;
        if (dw_type_attribute(dw_events_field(group, outer, context), name))
            hint.best =
                slice_of(arena_format(&c->scratch, "%.*s.%.*s", SLICE_ARG(outer), SLICE_ARG(name)));
    }
    const struct dw_event_schema *events = &c->policy->events;
    for (size_t k = 0; i == 0 && k < events->kind_count; k++)
        if (dw_type_attribute(events->kinds[k].fields, name))
            advice = arena_format(&c->scratch, "; `::%.*s` has `%.*s`",
                                  SLICE_ARG(events->kinds[k].name), SLICE_ARG(name));
    dw_report_add(&c->report, field->focus, *advice ? NULL : &hint,
                  "the `::%.*s` of `%.*s` has no field `%.*s`%s", SLICE_ARG(predicate->name),
                  SLICE_ARG(predicate->value.entity.id), SLICE_ARG(dw_span_text(field->focus)),
                  advice);
}

static void check_field(struct dw_checker *c, const struct dw_node *predicate,
                        const struct dw_event_kind *kind, const struct dw_node *field) {
    const struct dw_type *type = kind->fields, *context = action_of(c, predicate)->type;
    for (size_t i = 0; i < field->path.count; i++) {
        if (type->open)
            return;
        const struct dw_type *inner = dw_events_field(type, field->path.names[i], context);
        if (!inner) {
            report_no_field(c, predicate, field, type, i);
            return;
        }
        type = inner;
    }
    if (type->kind == DW_RECORD || type->open)
        dw_report_add(&c->report, field->focus, NULL, "this is a group; name one of its fields");
}

static void check_predicate(struct dw_checker *c, const struct dw_node *node) {
    const struct dw_event_schema *events = &c->policy->events;
    const struct dw_event_kind *kind = dw_events_kind(events, node->name);
    if (!kind && !dw_report_unseen(&c->report, node->focus)) {
        struct suggestion hint = { .typed = node->name };
        for (size_t i = 0; i < events->kind_count; i++)
            suggestion_offer(&hint, events->kinds[i].name);
        dw_report_add(&c->report, node->focus, &hint, "unknown kind of event `%.*s`",
                      SLICE_ARG(node->name));
    }
    if (!action_of(c, node) &&
        dw_schema_check_uid(&c->policy->schema, node->value.entity, node->span, &c->report))
        dw_report_add(&c->report, node->span, NULL,
                      "a predicate names an action, and this is none");
    for (size_t i = 0; kind && action_of(c, node) && i < node->count; i++)
        check_field(c, node, kind, node->kids[i]);
}

static void check_window(struct dw_checker *c, const struct dw_node *node) {
    int64_t most = c->policy->events.max_window;
    bool in_hours = most % 3600 == 0;
    if (node->value.number <= 0)
        dw_report_add(&c->report, node->span, NULL, "a window must be longer than 0");
    else if (node->value.number > most)
        dw_report_add(&c->report, node->span, NULL, "this window passes the limit of %lld%s",
                      (long long)(in_hours ? most / 3600 : most), in_hours ? "h" : "s");
}

static bool check_names(const struct dw_node *node, void *checker) {
    struct dw_checker *c = checker;
    if (node->op == DW_OP_PREDICATE)
        check_predicate(c, node);
    else if (node->op == DW_OP_WINDOW)
        check_window(c, node);
    else if (node->value.kind == DW_ENTITY && !dw_is_action_type(node->value.entity.type))
        dw_schema_check_uid(&c->policy->schema, node->value.entity, node->span, &c->report);
    return false;
}

/* Whether the node's value can depend on the history. `live` holds the variables that do. */
static bool varies(const struct dw_node *node, uint64_t live) {
    if (node->op == DW_OP_PREDICATE || node->op == DW_OP_TP || node->op == DW_OP_EXISTS ||
        dw_op_looks_back(node->op) || dw_op_aggregates(node->op) || (node->free & live))
        return true;
    for (size_t i = 0; i < node->count; i++)
        if (varies(node->kids[i], live))
            return true;
    return false;
}

static void require_variation(struct dw_checker *c, const struct dw_node *node, uint64_t live) {
    if (!varies(node, live))
        dw_report_add(&c->report, node->span, NULL,
                      "this does not depend on the history; move it to a plain `when { }`");
}

static void check_variation(struct dw_checker *c, const struct dw_node *node, uint64_t live,
                            bool top) {
    if (top && node->op != DW_OP_AND)
        require_variation(c, node, live);
    if (node->op == DW_OP_EXISTS || node->op == DW_OP_SUM)
        live |= node->kids[0]->free;
    if (node->op == DW_OP_EXISTS || dw_op_looks_back(node->op) || dw_op_aggregates(node->op))
        require_variation(c, dw_node_last(node), live);
    if (node->op == DW_OP_SINCE)
        require_variation(c, node->kids[1], live);
    for (size_t i = 0; i < node->count; i++)
        check_variation(c, node->kids[i], live, top && node->op == DW_OP_AND);
}

void dw_check_block(struct dw_checker *c, const struct dw_node *block) {
    dw_node_find(block->kids[0], check_names, c);
    if (block->index != DW_BROKEN_BLOCK)
        check_variation(c, block->kids[0], 0, true);
}

static const struct dw_type *declared_type(const struct walk *w, const struct dw_node *variable) {
    static const struct {
        const char *names;
        enum dw_kind kind;
    } known[] = {
        { "Long", DW_LONG },
        { "String", DW_STRING },
        { "Bool Boolean", DW_BOOL },
        { "decimal Decimal", DW_DECIMAL },
    };
    struct slice name = w->block->binders[variable->index]->name;
    if (slice_eq(name, timepoint.name))
        return &timepoint;
    for (size_t i = 0; i < COUNT(known); i++)
        if (dw_word_among(dw_name_tail(name), known[i].names))
            return dw_type_plain(known[i].kind);
    return dw_type_new(w->c, (struct dw_type){ .kind = DW_ENTITY, .name = name });
}

/* A path goes through records, but not from one entity to another. */
static const struct dw_type *path_type(const struct walk *w, const struct dw_target *target,
                                       const struct dw_node *node) {
    if (node->op != DW_OP_ATTRIBUTE)
        return dw_type_of_request(w->c, target, node->op);
    const struct dw_type *owner = path_type(w, target, node->kids[0]);
    bool scoped = owner->kind == DW_ENTITY && node->kids[0]->op != DW_OP_ATTRIBUTE;
    const struct dw_attribute *found =
        dw_type_attribute(scoped ? dw_attributes_of(w->c, owner) : owner, node->name);
    if (found)
        return found->type;
    if (scoped && dw_word_among(node->name, "id type"))
        return dw_type_plain(DW_STRING);
    if (owner->kind == DW_ENTITY && !scoped)
        dw_report_add(&w->c->report, node->focus, NULL,
                      "a temporal block cannot follow a reference to another entity");
    else if (owner->kind != DW_NULL)
        dw_report_no_attribute(w->c, node, owner);
    return dw_type_plain(DW_NULL);
}

/* As a field's pattern, an entity must be of the field's type, unless its own type is left open.
 * A comparison takes any two. Records are not looked into. */
static bool comparable(struct dw_checker *c, const struct dw_type *a, const struct dw_type *b,
                       bool as_pattern) {
    if (a->kind == DW_ENTITY && b->kind == DW_ENTITY)
        return !as_pattern || !a->name.len || !b->name.len ||
               slice_eq(dw_name_tail(a->name), dw_name_tail(b->name));
    if (a->kind == DW_RECORD && b->kind == DW_RECORD)
        return true;
    if (a->kind == DW_SET && b->kind == DW_SET)
        return comparable(c, a->element, b->element, as_pattern);
    return dw_types_agree(c, a, b);
}

static const struct dw_type *type_of(const struct walk *w, const struct dw_node *node);

static const struct dw_type *array_type(const struct walk *w, const struct dw_node *node) {
    static const struct dw_type mixed = { .kind = DW_RAW_DECIMAL, .name = { "mixed types", 11 } };
    const struct dw_type *element = dw_type_plain(DW_NULL);
    for (size_t i = 0; i < node->count; i++) {
        const struct dw_type *next = type_of(w, node->kids[i]);
        if (element->kind == DW_NULL)
            element = next;
        else if (!comparable(w->c, element, next, true))
            element = &mixed;
    }
    return dw_type_new(w->c,
                       (struct dw_type){ .kind = DW_SET, .element = dw_type_new(w->c, *element) });
}

static void require(const struct walk *w, const struct dw_node *node, const struct dw_type *found,
                    const struct dw_type *wanted, bool as_pattern) {
    if (comparable(w->c, found, wanted, as_pattern))
        return;
    if (node->op != DW_OP_VARIABLE) {
        dw_report_mismatch(w->c, node, found, wanted);
        return;
    }
    /* At the declaration, so that a wrong one is reported once however often it is used. */
    dw_report_add(&w->c->report, w->block->binders[node->index]->focus, NULL,
                  "`%.*s` is declared `%s`, but is used as `%s`", SLICE_ARG(dw_variable_name(node)),
                  dw_describe(w->c, found), dw_describe(w->c, wanted));
}

static void check_patterns(const struct walk *w, const struct dw_node *predicate) {
    const struct dw_declaration *action = action_of(w->c, predicate);
    for (size_t i = 0; i < predicate->count; i++) {
        const struct dw_node *field = predicate->kids[i];
        const struct dw_type *wanted = action ? action->type : NULL;
        for (size_t k = 0; wanted && k < field->path.count; k++) {
            const struct dw_attribute *inner = dw_type_attribute(wanted, field->path.names[k]);
            wanted = inner ? inner->type : NULL;
        }
        if (!wanted || wanted->kind == DW_RECORD)
            wanted = dw_type_plain(DW_NULL);
        if (field->op == DW_OP_FIELD)
            require(w, field->kids[0], type_of(w, field->kids[0]), wanted, true);
        else if (wanted->kind != DW_STRING && wanted->kind != DW_NULL)
            dw_report_add(&w->c->report, field->focus, NULL,
                          "`like` matches a `String`, but this is `%s`", dw_describe(w->c, wanted));
    }
}

static void check_operands(const struct walk *w, const struct dw_node *node) {
    const struct dw_type *left = type_of(w, node->kids[0]), *right = type_of(w, node->kids[1]);
    const struct dw_type *whole = dw_type_plain(DW_LONG);
    if (node->op == DW_OP_EQ || node->op == DW_OP_NE)
        require(w, node->kids[1], right, left, false);
    else if (!dw_types_agree(w->c, left, whole) || !dw_types_agree(w->c, right, whole))
        dw_report_add(&w->c->report, node->span, NULL,
                      "in a temporal block this operator takes `Long`, not `%s`",
                      dw_describe(w->c, dw_types_agree(w->c, left, whole) ? right : left));
}

/* Checks a formula or a term. A formula's type is of no interest. */
static const struct dw_type *type_of(const struct walk *w, const struct dw_node *node) {
    const struct dw_type *type = dw_type_plain(DW_NULL);
    if (!dw_checker_step(w->c))
        return type;
    switch (node->op) {
    case DW_OP_LITERAL:
        return dw_type_of_literal(w->c, &node->value);
    case DW_OP_VARIABLE:
        return declared_type(w, node);
    case DW_OP_SET:
        return array_type(w, node);
    case DW_OP_PRINCIPAL:
    case DW_OP_RESOURCE:
        if (node->op == DW_OP_PRINCIPAL ? w->c->several_principals : w->c->several_resources)
            return dw_type_new(w->c, (struct dw_type){ .kind = DW_ENTITY });
        return path_type(w, &w->c->target, node);
    case DW_OP_ATTRIBUTE:
        dw_checker_note_read(w->c, node, true);
        type = path_type(w, &w->c->target, node);
        if (dw_types_agree(w->c, type, path_type(w, w->first, node)))
            return type;
        dw_report_add(&w->c->report, node->focus, NULL,
                      "this has several types; narrow the rule's scope with `is`");
        return dw_type_plain(DW_NULL);
    case DW_OP_PREDICATE:
        check_patterns(w, node);
        return type;
    case DW_OP_TP:
    case DW_OP_SUM:
        require(w, node->kids[0], declared_type(w, node->kids[0]),
                node->op == DW_OP_TP ? &timepoint : dw_type_plain(DW_LONG), false);
        break;
    default:
        break;
    }
    if (dw_op_compares(node->op) || dw_op_computes(node->op))
        check_operands(w, node);
    else
        for (size_t i = 0; i < node->count; i++)
            type_of(w, node->kids[i]);
    return dw_op_computes(node->op) || dw_op_aggregates(node->op) ? dw_type_plain(DW_LONG) : type;
}

void dw_check_block_types(struct dw_checker *c, const struct dw_block *block,
                          const struct dw_target *first) {
    type_of(&(struct walk){ c, block, first }, block->formula);
}

void dw_check_obligation(struct dw_checker *c, const struct dw_node *obligation) {
    dw_node_find(obligation, check_names, c);
    static const struct dw_block no_variables; /* The parser lets an obligation have none. */
    type_of(&(struct walk){ .c = c, .block = &no_variables }, obligation);
}
