#include "dogwood/check/structure.h"

#include "dogwood/syntax/grammar.h"

struct checker {
    struct dw_block block;
    struct arena *arena;
    struct dw_report *report;
    uint64_t excused;      /* Variables that an error already reported may account for. */
    struct slice *unknown; /* Names that have been reported. */
    size_t unknown_count;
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

/* Whether this is the block's first complaint about the name. */
static bool is_news(struct checker *c, struct slice name) {
    for (size_t i = 0; i < c->unknown_count; i++)
        if (slice_eq(c->unknown[i], name))
            return false;
    if (c->unknown_count < DW_MAX_VARIABLES)
        *ARENA_PUSH(c->arena, c->unknown, c->unknown_count) = name;
    return true;
}

/* Gives each of the node's binders an index, and adds them to *visible. False if there are too
 * many. */
static bool declare(struct checker *c, struct dw_node *node, uint64_t *visible) {
    uint64_t own = 0;
    for (size_t i = 0; i < node->count; i++) {
        if (node->kids[i]->op != DW_OP_BINDER)
            continue;
        struct dw_node *variable = node->kids[i]->kids[0];
        if (look_up(c, variable->name, own) >= 0)
            continue;
        if (c->block.variable_count == DW_MAX_VARIABLES)
            return dw_error(c->report, variable->span,
                            "this passes the limit of %d variables in one block", DW_MAX_VARIABLES);
        if (dw_word_among(variable->name, "principal action resource context")) {
            dw_report_add(c->report, variable->span, NULL,
                          "`%.*s` is reserved; choose another name", SLICE_ARG(variable->name));
            c->excused |= bit(c->block.variable_count);
        }
        own |= bit(c->block.variable_count);
        *ARENA_PUSH(c->arena, c->block.binders, c->block.variable_count) = node->kids[i];
    }
    *visible |= own;
    if (node->op == DW_OP_SUM && look_up(c, node->kids[0]->name, own) < 0 &&
        is_news(c, node->kids[0]->name))
        dw_report_add(c->report, node->kids[0]->span, NULL,
                      "`sum` adds up one of its own variables; list `(%.*s: Long)` after `for`",
                      SLICE_ARG(dw_variable_name(node->kids[0])));
    return true;
}

static void use(struct checker *c, struct dw_node *variable, uint64_t visible) {
    int index = look_up(c, variable->name, visible);
    if (index >= 0) {
        variable->index = (unsigned)index;
        variable->free = bit(variable->index);
        return;
    }
    c->excused |= visible; /* Any of them may have been meant. */
    if (!is_news(c, variable->name))
        return;
    struct suggestion hint = { .typed = dw_variable_name(variable) };
    for (size_t i = 0; i < c->block.variable_count; i++)
        if ((visible & bit(i)) && !slice_has(declared(c, i)->name, '#'))
            suggestion_offer(&hint, declared(c, i)->name);
    dw_words_offer(&hint, "principal resource true false");
    dw_report_add(c->report, variable->span, &hint, "unknown variable `%.*s`%s",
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

/* False if there are too many variables to go on. */
static bool resolve(struct checker *c, struct dw_node *node, uint64_t visible) {
    if (node->op == DW_OP_VARIABLE) {
        use(c, node, visible);
        return true;
    }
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
    uint64_t idle = bound ? bound & ~dw_node_last(node)->gives & ~c->excused : 0;
    for (c->excused |= idle; idle; idle &= idle - 1) {
        const struct dw_node *binder = c->block.binders[__builtin_ctzll(idle)];
        dw_report_add(c->report, binder->kids[0]->span, NULL,
                      "nothing gives `%.*s` a value; %s, outside any `!`",
                      SLICE_ARG(dw_variable_name(binder->kids[0])),
                      slice_is(binder->name, "Timepoint") ? "name it in a `tp` beside the predicate"
                                                          : "match it to a predicate's field");
    }
    return true;
}

static bool is_among(const struct dw_node *node, void *variables) {
    return node->op == DW_OP_VARIABLE && (node->free & *(uint64_t *)variables);
}

static void require_known(struct checker *c, const struct dw_node *node, uint64_t known) {
    for (uint64_t unknown; (unknown = node->free & ~known & ~c->excused);) {
        const struct dw_node *variable = dw_node_find(node, is_among, &unknown);
        c->excused |= variable->free;
        dw_report_add(c->report, variable->span, NULL,
                      "`%.*s` has no value yet; put what gives it one first, before an `&&`",
                      SLICE_ARG(dw_variable_name(variable)));
    }
}

/* Each variable must have a value by the time it is tested. */
static void check_order(struct checker *c, const struct dw_node *node, uint64_t known) {
    if (node->op == DW_OP_SINCE) {
        uint64_t anchored = known | node->kids[2]->gives;
        require_known(c, node->kids[1], anchored);
        check_order(c, node->kids[1], anchored);
        check_order(c, node->kids[2], known);
        return;
    }
    if (node->op == DW_OP_NOT)
        require_known(c, node, known);
    for (size_t i = 0; i < node->count; i++) {
        const struct dw_node *kid = node->kids[i];
        bool is_bound_here = kid->op == DW_OP_VARIABLE && kid == binding_side(node);
        if (dw_op_compares(node->op) && !is_bound_here)
            require_known(c, kid, known);
        check_order(c, kid, known);
        if (node->op == DW_OP_AND)
            known |= kid->gives;
    }
}

void dw_structure_check(struct dw_policy *p, struct dw_node *expression, struct dw_report *report) {
    if (expression->op != DW_OP_BLOCK) {
        for (size_t i = 0; i < expression->count; i++)
            dw_structure_check(p, expression->kids[i], report);
        return;
    }
    size_t errors = report->errors;
    struct dw_node *formula = expression->kids[0];
    struct checker c = { .block.formula = formula, .arena = &p->arena, .report = report };
    if (dw_shape_check(formula, report) && resolve(&c, formula, 0))
        check_order(&c, formula, 0);
    expression->index = report->errors == errors ? (unsigned)p->block_count : DW_BROKEN_BLOCK;
    if (report->errors == errors)
        *ARENA_PUSH(&p->arena, p->blocks, p->block_count) = c.block;
}
