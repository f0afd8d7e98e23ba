#include "dogwood/check/structure.h"

#include "dogwood/syntax/grammar.h"

struct checker {
    struct dw_block block;
    struct arena *arena;
    struct dw_report *report;
};

static uint64_t bit(unsigned index) {
    return UINT64_C(1) << index;
}

struct slice dw_variable_name(const struct dw_node *variable) {
    struct slice name = variable->name, head;
    return slice_cut(&name, '#', &head) ? head : name;
}

static const struct dw_node *declared(const struct checker *c, size_t index) {
    return c->block.binders[index]->kids[0];
}

/* The innermost binder has the highest index. Returns -1 if none is visible. */
static int look_up(const struct checker *c, struct slice name, uint64_t visible) {
    for (size_t i = c->block.variable_count; i-- > 0;)
        if ((visible & bit(i)) && slice_eq(declared(c, i)->name, name))
            return (int)i;
    return -1;
}

static uint64_t bound_by(const struct dw_node *node) {
    uint64_t bound = 0;
    for (size_t i = 0; i < node->count; i++)
        if (node->kids[i]->op == DW_OP_BINDER)
            bound |= bit(node->kids[i]->kids[0]->index);
    return bound;
}

/* Gives each of the node's binders an index, and adds them to *visible. */
static bool declare(struct checker *c, struct dw_node *node, uint64_t *visible) {
    uint64_t own = 0;
    for (size_t i = 0; i < node->count; i++) {
        if (node->kids[i]->op != DW_OP_BINDER)
            continue;
        struct dw_node *variable = node->kids[i]->kids[0];
        if (dw_word_among(variable->name, "principal action resource context"))
            return dw_error(c->report, variable->span, "`%.*s` is reserved; choose another name",
                            SLICE_ARG(variable->name));
        if (look_up(c, variable->name, own) >= 0)
            continue;
        if (c->block.variable_count == DW_MAX_VARIABLES)
            return dw_error(c->report, variable->span,
                            "this passes the limit of %d variables in one block", DW_MAX_VARIABLES);
        own |= bit(c->block.variable_count);
        *ARENA_PUSH(c->arena, c->block.binders, c->block.variable_count) = node->kids[i];
    }
    *visible |= own;
    if (node->op == DW_OP_SUM && look_up(c, node->kids[0]->name, own) < 0)
        return dw_error(c->report, node->kids[0]->span,
                        "`sum` adds up one of its own variables; list `(%.*s: Long)` after `for`",
                        SLICE_ARG(dw_variable_name(node->kids[0])));
    return true;
}

static bool use(struct checker *c, struct dw_node *variable, uint64_t visible) {
    int index = look_up(c, variable->name, visible);
    if (index >= 0) {
        variable->index = (unsigned)index;
        variable->free = bit(variable->index);
        return true;
    }
    struct suggestion hint = { .typed = dw_variable_name(variable) };
    for (size_t i = 0; i < c->block.variable_count; i++)
        if ((visible & bit(i)) && !slice_has(declared(c, i)->name, '#'))
            suggestion_offer(&hint, declared(c, i)->name);
    dw_words_offer(&hint, "principal resource true false");
    return dw_unknown(c->report, variable->span, &hint, "unknown variable `%.*s`%s",
                      SLICE_ARG(hint.typed),
                      hint.best.len ? ""
                                    : "; declare it with `exists`, put a string in quotes, or "
                                      "write `*` for any value");
}

/* The side of an `==` that it can bind, or null. */
static const struct dw_node *binding_side(const struct dw_node *node) {
    if (node->op != DW_OP_EQ)
        return NULL;
    for (size_t i = 0; i < 2; i++) {
        enum dw_op other = node->kids[1 - i]->op;
        if (node->kids[i]->op == DW_OP_VARIABLE && other != DW_OP_VARIABLE &&
            other != DW_OP_WILDCARD)
            return node->kids[i];
    }
    return NULL;
}

static uint64_t gives(const struct dw_node *node) {
    uint64_t all = 0;
    switch (node->op) {
    case DW_OP_FIELD:
    case DW_OP_TP:
        return node->kids[0]->op == DW_OP_VARIABLE ? node->free : 0;
    case DW_OP_EQ:
        return binding_side(node) ? binding_side(node)->free : 0;
    case DW_OP_PREDICATE:
    case DW_OP_AND:
        for (size_t i = 0; i < node->count; i++)
            all |= node->kids[i]->gives;
        return all;
    case DW_OP_FORMERLY:
    case DW_OP_PREVIOUS:
    case DW_OP_SINCE:
    case DW_OP_EXISTS:
        return dw_node_last(node)->gives & ~bound_by(node);
    default:
        return 0;
    }
}

static bool resolve(struct checker *c, struct dw_node *node, uint64_t visible) {
    if (node->op == DW_OP_VARIABLE)
        return use(c, node, visible);
    if (!declare(c, node, &visible))
        return false;
    for (size_t i = 0; i < node->count; i++) {
        if (!resolve(c, node->kids[i], visible))
            return false;
        node->free |= node->kids[i]->free;
    }
    uint64_t bound = bound_by(node);
    node->free &= ~bound;
    node->gives = gives(node);
    uint64_t idle = bound ? bound & ~dw_node_last(node)->gives : 0;
    if (!idle)
        return true;
    const struct dw_node *binder = c->block.binders[__builtin_ctzll(idle)];
    return dw_error(c->report, binder->kids[0]->span,
                    "nothing gives `%.*s` a value; %s, outside any `!`",
                    SLICE_ARG(dw_variable_name(binder->kids[0])),
                    slice_is(binder->name, "Timepoint") ? "name it in a `tp` beside the predicate"
                                                        : "match it to a predicate's field");
}

static bool is_among(const struct dw_node *node, void *variables) {
    return node->op == DW_OP_VARIABLE && (node->free & *(uint64_t *)variables);
}

static bool all_known(struct checker *c, const struct dw_node *node, uint64_t known) {
    uint64_t unknown = node->free & ~known;
    if (!unknown)
        return true;
    const struct dw_node *variable = dw_node_find(node, is_among, &unknown);
    return dw_error(c->report, variable->span,
                    "`%.*s` has no value yet; put what gives it one first, before an `&&`",
                    SLICE_ARG(dw_variable_name(variable)));
}

/* Whether each variable has a value by the time it is tested. */
static bool in_order(struct checker *c, const struct dw_node *node, uint64_t known) {
    if (node->op == DW_OP_SINCE) {
        uint64_t anchored = known | node->kids[2]->gives;
        return all_known(c, node->kids[1], anchored) && in_order(c, node->kids[1], anchored) &&
               in_order(c, node->kids[2], known);
    }
    if (node->op == DW_OP_NOT && !all_known(c, node, known))
        return false;
    for (size_t i = 0; i < node->count; i++) {
        const struct dw_node *kid = node->kids[i];
        bool is_bound_here = kid->op == DW_OP_VARIABLE && kid == binding_side(node);
        if (dw_op_compares(node->op) && !is_bound_here && !all_known(c, kid, known))
            return false;
        if (!in_order(c, kid, known))
            return false;
        if (node->op == DW_OP_AND)
            known |= kid->gives;
    }
    return true;
}

void dw_structure_check(struct dw_policy *p, struct dw_node *expression, struct dw_report *report) {
    if (expression->op != DW_OP_BLOCK) {
        for (size_t i = 0; i < expression->count; i++)
            dw_structure_check(p, expression->kids[i], report);
        return;
    }
    struct dw_node *formula = expression->kids[0];
    struct checker c = { { .formula = formula }, &p->arena, report };
    if (!dw_shape_check(formula, report) || !resolve(&c, formula, 0) || !in_order(&c, formula, 0))
        return;
    expression->index = (unsigned)p->block_count;
    *ARENA_PUSH(&p->arena, p->blocks, p->block_count) = c.block;
}
