#include "dogwood/eval/eval.h"

#include "dogwood/eval/entities.h"
#include "dogwood/extension.h"

/* Is false. */
#define FAIL(e, ...) ((e)->error = arena_format((e)->scratch, __VA_ARGS__), diag_false())

typedef bool operation(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out);
static operation evaluate;

static bool give_truth(struct dw_value *out, bool truth) {
    out->kind = DW_BOOL;
    out->truth = truth;
    return true;
}

static bool require(struct dw_evaluator *e, const struct dw_value *v, enum dw_kind kind) {
    return v->kind == kind ||
           FAIL(e, "type error: expected %s, got %s", dw_kind_name(kind), dw_kind_name(v->kind));
}

static bool evaluate_as(struct dw_evaluator *e, const struct dw_node *node, enum dw_kind kind,
                        struct dw_value *out) {
    return evaluate(e, node, out) && require(e, out, kind);
}

static bool evaluate_both(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *left,
                          struct dw_value *right) {
    return evaluate(e, node->kids[0], left) && evaluate(e, node->kids[1], right);
}

static bool leaf(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    const struct dw_event *event = e->event;
    if (node->op == DW_OP_LITERAL)
        *out = node->value;
    else if (node->op == DW_OP_CONTEXT)
        *out = event->context.kind == DW_NULL ? (struct dw_value){ .kind = DW_RECORD }
                                              : event->context;
    else if (node->op == DW_OP_ACTION)
        *out = (struct dw_value){ .kind = DW_ENTITY, .entity = event->action };
    else
        *out = node->op == DW_OP_PRINCIPAL ? event->principal : event->resource;
    return true;
}

static bool junction(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    bool decisive = node->op == DW_OP_OR;
    for (size_t i = 0; i < node->count; i++) {
        if (!evaluate_as(e, node->kids[i], DW_BOOL, out))
            return false;
        if (out->truth == decisive)
            return true;
    }
    return give_truth(out, !decisive);
}

static bool negation(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    return evaluate_as(e, node->kids[0], DW_BOOL, out) && give_truth(out, !out->truth);
}

static bool choice(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    return evaluate_as(e, node->kids[0], DW_BOOL, out) &&
           evaluate(e, node->kids[out->truth ? 1 : 2], out);
}

static bool equality(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value left, right;
    return evaluate_both(e, node, &left, &right) &&
           give_truth(out, dw_value_equal(&left, &right) == (node->op == DW_OP_EQ));
}

static bool ordering(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value left, right;
    if (!evaluate_both(e, node, &left, &right))
        return false;
    enum dw_kind kind = left.kind == DW_DATETIME || left.kind == DW_DURATION ? left.kind : DW_LONG;
    return require(e, &left, kind) && require(e, &right, kind) &&
           give_truth(out, dw_op_orders(node->op, left.number, right.number));
}

static bool arithmetic(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    bool negates = node->op == DW_OP_NEGATE;
    struct dw_value left = { .kind = DW_LONG };
    if ((!negates && !evaluate_as(e, node->kids[0], DW_LONG, &left)) ||
        !evaluate_as(e, dw_node_last(node), DW_LONG, out))
        return false;
    return dw_op_apply(negates ? DW_OP_SUBTRACT : node->op, left.number, out->number,
                       &out->number) ||
           FAIL(e, "integer overflow");
}

static bool membership(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value member, whole;
    if (!evaluate_both(e, node, &member, &whole) || !require(e, &member, DW_ENTITY))
        return false;
    const struct dw_value *groups = whole.kind == DW_SET ? whole.set.items : &whole;
    bool found = false;
    for (size_t i = 0; i < (whole.kind == DW_SET ? whole.set.count : 1); i++) {
        if (!require(e, &groups[i], DW_ENTITY))
            return false;
        found = found ||
                dw_entities_within(&e->policy->schema, e->event, member.entity, groups[i].entity);
    }
    return give_truth(out, found);
}

static bool type_test(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    return evaluate_as(e, node->kids[0], DW_ENTITY, out) &&
           give_truth(out, slice_eq(out->entity.type, node->name));
}

static bool like(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    return evaluate_as(e, node->kids[0], DW_STRING, out) &&
           give_truth(out, dw_pattern_matches(node->pattern, out->string));
}

/* An entity's attribute or tag. A null one counts as absent. */
static const struct dw_value *look_up(const struct dw_evaluator *e, struct dw_uid uid, bool is_tag,
                                      struct slice name) {
    const struct dw_entity *entity =
        dw_entity_find(e->event->entities, e->event->entity_count, uid);
    const struct dw_value *found =
        entity ? dw_value_member(is_tag ? &entity->tags : &entity->attributes, name) : NULL;
    return found && found->kind != DW_NULL ? found : NULL;
}

static bool attribute(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value owner;
    if (!evaluate(e, node->kids[0], &owner) ||
        (owner.kind != DW_ENTITY && !require(e, &owner, DW_RECORD)))
        return false;
    const struct dw_value *found = owner.kind == DW_ENTITY
                                       ? look_up(e, owner.entity, false, node->name)
                                       : dw_value_member(&owner, node->name);
    if (node->op == DW_OP_HAS)
        return give_truth(out, found != NULL);
    if (!found)
        return FAIL(e, "`%.*s` has no attribute `%.*s`",
                    SLICE_ARG(dw_span_text(node->kids[0]->span)), SLICE_ARG(node->name));
    /* Cedar has no null, and Dogwood hands it one as the empty string. */
    *out = found->kind == DW_NULL ? (struct dw_value){ .kind = DW_STRING } : *found;
    return true;
}

static bool tag(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value owner, key;
    if (!evaluate_both(e, node, &owner, &key) || !require(e, &owner, DW_ENTITY) ||
        !require(e, &key, DW_STRING))
        return false;
    const struct dw_value *found = look_up(e, owner.entity, true, key.string);
    if (node->op == DW_OP_HAS_TAG)
        return give_truth(out, found != NULL);
    if (!found)
        return FAIL(e, "`" DW_UID_FORMAT "` has no tag `%.*s`", DW_UID_ARG(owner.entity),
                    SLICE_ARG(key.string));
    *out = *found;
    return true;
}

static bool set(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    *out = node->value;
    if (out->kind == DW_SET)
        return true;
    struct dw_value *items = arena_alloc(e->scratch, node->count, sizeof *items);
    for (size_t i = 0; i < node->count; i++)
        if (!evaluate(e, node->kids[i], &items[i]))
            return false;
    *out = (struct dw_value){ .kind = DW_SET, .set = { items, node->count } };
    return true;
}

static bool record(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_field *fields = arena_alloc(e->scratch, node->count, sizeof *fields);
    for (size_t i = 0; i < node->count; i++) {
        fields[i].name = node->kids[i]->name;
        if (!evaluate(e, node->kids[i]->kids[0], &fields[i].value))
            return false;
    }
    *out = (struct dw_value){ .kind = DW_RECORD, .record = { fields, node->count } };
    return true;
}

static bool is_empty(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    return evaluate_as(e, node->kids[0], DW_SET, out) && give_truth(out, out->set.count == 0);
}

static bool contains(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    struct dw_value whole, part;
    if (!evaluate_both(e, node, &whole, &part) || !require(e, &whole, DW_SET))
        return false;
    struct dw_value single = { .kind = DW_SET, .set = { &part, 1 } };
    const struct dw_value *wanted = node->op == DW_OP_CONTAINS ? &single : &part;
    if (!require(e, wanted, DW_SET))
        return false;
    size_t found = dw_set_count_in(wanted, &whole);
    return give_truth(out, node->op == DW_OP_CONTAINS_ALL ? found == wanted->set.count : found > 0);
}

static bool extension(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    const struct dw_function *f = node->function;
    struct dw_value args[COUNT(f->takes)];
    for (size_t i = 0; i < node->count; i++)
        if (!evaluate_as(e, node->kids[i], f->takes[i], &args[i]))
            return false;
    out->kind = f->gives;
    return f->apply(f, args, out) ||
           FAIL(e, "`%s`: %s", f->name, f->example ? "the string is malformed" : "overflow");
}

static bool block(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    bool truth = dw_history_holds(e->history, node->index, e->event);
    if (dw_history_doubts(e->history, node->index, truth)) {
        truth = e->guesses & 1;
        e->guesses >>= 1;
        e->guessed++;
    }
    return give_truth(out, truth);
}

static bool evaluate(struct dw_evaluator *e, const struct dw_node *node, struct dw_value *out) {
    static operation *const operations[DW_OP_BLOCK + 1] = {
        [DW_OP_LITERAL] = leaf,
        [DW_OP_PRINCIPAL] = leaf,
        [DW_OP_ACTION] = leaf,
        [DW_OP_RESOURCE] = leaf,
        [DW_OP_CONTEXT] = leaf,
        [DW_OP_ATTRIBUTE] = attribute,
        [DW_OP_HAS] = attribute,
        [DW_OP_SET] = set,
        [DW_OP_RECORD] = record,
        [DW_OP_NOT] = negation,
        [DW_OP_AND] = junction,
        [DW_OP_OR] = junction,
        [DW_OP_IF] = choice,
        [DW_OP_EQ] = equality,
        [DW_OP_NE] = equality,
        [DW_OP_LT] = ordering,
        [DW_OP_LE] = ordering,
        [DW_OP_GT] = ordering,
        [DW_OP_GE] = ordering,
        [DW_OP_ADD] = arithmetic,
        [DW_OP_SUBTRACT] = arithmetic,
        [DW_OP_MULTIPLY] = arithmetic,
        [DW_OP_NEGATE] = arithmetic,
        [DW_OP_IN] = membership,
        [DW_OP_IS] = type_test,
        [DW_OP_LIKE] = like,
        [DW_OP_CONTAINS] = contains,
        [DW_OP_CONTAINS_ALL] = contains,
        [DW_OP_CONTAINS_ANY] = contains,
        [DW_OP_IS_EMPTY] = is_empty,
        [DW_OP_HAS_TAG] = tag,
        [DW_OP_GET_TAG] = tag,
        [DW_OP_EXTENSION] = extension,
        [DW_OP_BLOCK] = block,
    };
    return operations[node->op](e, node, out);
}

bool dw_eval_test(struct dw_evaluator *e, const struct dw_node *node, bool *truth) {
    struct dw_value v;
    if (!evaluate_as(e, node, DW_BOOL, &v))
        return false;
    *truth = v.truth;
    return true;
}
