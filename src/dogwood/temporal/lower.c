#include "dogwood/temporal/steps.h"

#include "dogwood/limits.h"

_Static_assert(DW_MAX_VARIABLES + DW_MAX_REQUEST_VALUES <= DW_ENV_SIZE, "a mask holds them all");

struct lowering {
    const struct dw_policy *policy;
    struct arena *arena;
    struct dw_routine *routine;
    unsigned added; /* Variables, beyond the block's own. */
};

static void lower(struct lowering *l, const struct dw_node *f, uint64_t known,
                  struct dw_steps *out);

/* Past the limit it goes on counting, but gives the same variable. */
static unsigned add_variable(struct lowering *l) {
    return ++l->added < DW_MAX_REQUEST_VALUES ? DW_MAX_VARIABLES + l->added - 1 : DW_ENV_SIZE - 1;
}

static unsigned request_variable(struct lowering *l, const struct dw_node *path) {
    struct dw_routine *r = l->routine;
    for (size_t i = 0; i < r->input_count; i++)
        if (dw_node_alike(r->inputs[i].path, path))
            return r->inputs[i].variable;
    unsigned variable = add_variable(l);
    if (l->added <= DW_MAX_REQUEST_VALUES)
        *ARENA_PUSH(l->arena, r->inputs, r->input_count) =
            (struct dw_request_value){ path, variable };
    r->given |= dw_bit(variable);
    return variable;
}

/* Of the variables in a node's lists, those that are not local to it. */
static dw_mask seen_outside(const struct lowering *l, const struct dw_node *node, dw_mask uses) {
    return uses & (node->free | l->routine->given);
}

static struct dw_term variable_term(unsigned variable) {
    return (struct dw_term){ DW_TERM_VARIABLE, .uses = dw_bit(variable), .variable = variable };
}

static struct dw_term tally_term(struct lowering *l, const struct dw_node *node, uint64_t known) {
    struct dw_term t = { DW_TERM_TALLY, node, .has_tally = true };
    if (node->op == DW_OP_SUM)
        t.variable = node->kids[0]->index;
    for (size_t i = 0; i < node->count; i++)
        if (node->kids[i]->op == DW_OP_BINDER)
            t.tuple |= node->kids[i]->kids[0]->free;
    lower(l, dw_node_last(node), known, &t.body);
    t.uses = seen_outside(l, node, dw_steps_use(t.body));
    return t;
}

static struct dw_term lower_term(struct lowering *l, const struct dw_node *node, uint64_t known) {
    if (node->op == DW_OP_LITERAL || (node->op == DW_OP_SET && node->value.kind == DW_SET))
        return (struct dw_term){ DW_TERM_CONSTANT, .node = node };
    if (node->op == DW_OP_WILDCARD)
        return (struct dw_term){ .kind = DW_TERM_UNDEFINED };
    if (node->op == DW_OP_VARIABLE)
        return variable_term(node->index);
    if (dw_op_aggregates(node->op))
        return tally_term(l, node, known);
    if (node->op != DW_OP_SET && !dw_op_computes(node->op))
        return variable_term(request_variable(l, node));

    struct dw_term t = { node->op == DW_OP_SET ? DW_TERM_ARRAY : DW_TERM_ARITHMETIC, node,
                         .count = node->count };
    t.kids = arena_alloc(l->arena, t.count, sizeof *t.kids);
    for (size_t i = 0; i < t.count; i++) {
        t.kids[i] = lower_term(l, node->kids[i], known);
        t.uses |= t.kids[i].uses;
        t.has_tally |= t.kids[i].has_tally;
    }
    return t;
}

static struct dw_step *add_step(struct lowering *l, struct dw_steps *list, enum dw_step_kind kind,
                                const struct dw_node *node) {
    struct dw_step *step = arena_alloc(l->arena, 1, sizeof *step);
    *step = (struct dw_step){ .kind = kind, .node = node };
    dw_steps_add(l->arena, list, step);
    return step;
}

static void add_comparison(struct lowering *l, struct dw_steps *list, enum dw_op op,
                           struct dw_term left, struct dw_term right) {
    struct dw_step *step = add_step(l, list, DW_STEP_COMPARE, NULL);
    step->comparison = op;
    step->sides[0] = left;
    step->sides[1] = right;
    step->uses = left.uses | right.uses;
}

static bool is_key_pin(const struct dw_event_schema *events, const struct dw_node *field) {
    for (size_t k = 0; field->pinned && k < events->key_count; k++) {
        struct dw_path key = events->keys[k]->path;
        bool same = key.count == field->path.count;
        for (size_t i = 0; same && i < key.count; i++)
            same = slice_eq(key.names[i], field->path.names[i]);
        if (same)
            return true;
    }
    return false;
}

/* An array that is not constant is matched in two steps: a new variable takes the field's value,
 * and is then compared. A variable inside an array does not bind, so an unknown one fails it. */
static void lower_predicate(struct lowering *l, const struct dw_node *f, uint64_t known,
                            struct dw_steps *out) {
    struct dw_step *step = add_step(l, out, DW_STEP_MATCH, f);
    step->action = dw_table_find(&l->policy->schema.actions, f->value.entity);
    for (size_t i = 0; i < f->count; i++) {
        const struct dw_node *field = f->kids[i];
        if (is_key_pin(&l->policy->events, field)) {
            step->in_own_slice = true;
            continue;
        }
        struct dw_term term = { .kind = DW_TERM_CONSTANT };
        if (field->op == DW_OP_FIELD)
            term = lower_term(l, field->kids[0], known);
        if (term.kind == DW_TERM_CONSTANT || term.kind == DW_TERM_UNDEFINED) {
            *ARENA_PUSH(l->arena, step->filters, step->filter_count) = field;
            continue;
        }
        if (term.kind != DW_TERM_VARIABLE) {
            struct dw_term array = field->free & ~known ? (struct dw_term){ 0 } : term;
            term = variable_term(add_variable(l));
            add_comparison(l, out, DW_OP_EQ, term, array);
        }
        *ARENA_PUSH(l->arena, step->links, step->link_count) =
            (struct dw_link){ &field->path, term.variable, false };
        step->uses |= term.uses;
        known |= field->gives;
    }
}

/* Its variables are those that its lists use, which an array that can never match leaves out. */
static void lower_enclosing(struct lowering *l, const struct dw_node *f, uint64_t known,
                            struct dw_steps *out) {
    struct dw_step *step = add_step(l, out, f->op == DW_OP_NOT ? DW_STEP_NOT : DW_STEP_PAST, f);
    lower(l, dw_node_last(f), known, &step->operand.rest);
    if (f->op == DW_OP_SINCE)
        lower(l, f->kids[1], known | f->kids[2]->gives, &step->lasting.rest);
    step->uses =
        seen_outside(l, f, dw_steps_use(step->operand.rest) | dw_steps_use(step->lasting.rest));
}

static void lower(struct lowering *l, const struct dw_node *f, uint64_t known,
                  struct dw_steps *out) {
    if (f->op == DW_OP_AND) {
        for (size_t i = 0; i < f->count; known |= f->kids[i++]->gives)
            lower(l, f->kids[i], known, out);
    } else if (f->op == DW_OP_EXISTS) {
        lower(l, f->kids[1], known, out);
    } else if (f->op == DW_OP_PREDICATE) {
        lower_predicate(l, f, known, out);
    } else if (f->op == DW_OP_TP) {
        struct dw_step *step = add_step(l, out, DW_STEP_TP, f);
        step->sides[0] = variable_term(f->kids[0]->index);
        step->uses = step->sides[0].uses;
    } else if (dw_op_compares(f->op)) {
        struct dw_term left = lower_term(l, f->kids[0], known);
        add_comparison(l, out, f->op, left, lower_term(l, f->kids[1], known));
    } else {
        lower_enclosing(l, f, known, out);
    }
}

bool dw_lower(const struct dw_policy *p, const struct dw_node *formula, struct arena *a,
              struct dw_routine *out) {
    struct lowering l = { p, a, out, 0 };
    *out = (struct dw_routine){ 0 };
    lower(&l, formula, 0, &out->steps);
    return l.added <= DW_MAX_REQUEST_VALUES;
}
