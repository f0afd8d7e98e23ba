/* The sense of a node is what its being true, or larger, leads to. `!`, `<` and subtraction reverse
 * it. An `==` between numbers is read as `>=`, or as `<=` against 0; one that names a total, as in
 * `count ... == n && n > 5`, takes the sense of that name's uses. Any other operator passes its own
 * sense down. */
#include "dogwood/temporal/wary.h"

#include "dogwood/limits.h"

enum { TO_DENIAL = 1, TO_PERMISSION = 2 };

struct senses {
    unsigned of_variable[DW_MAX_VARIABLES];
    bool changed;
};

static unsigned reversed(unsigned sense) {
    return (sense & TO_DENIAL ? TO_PERMISSION : 0) | (sense & TO_PERMISSION ? TO_DENIAL : 0);
}

static bool varies(const struct dw_node *node, void *unused) {
    (void)unused;
    return node->op == DW_OP_VARIABLE || dw_op_aggregates(node->op);
}

static bool is_long(const struct dw_node *node, int64_t least, int64_t most) {
    return node->op == DW_OP_LITERAL && node->value.kind == DW_LONG &&
           node->value.number >= least && node->value.number <= most;
}

/* The sense of kid `i`, or 0 if it has none of its own. */
static unsigned sense_of_kid(const struct senses *all, const struct dw_node *node, size_t i,
                             unsigned sense) {
    const struct dw_node *other = node->count == 2 ? node->kids[1 - i] : node;
    switch (node->op) {
    case DW_OP_NOT:
        return reversed(sense);
    case DW_OP_FIELD:
    case DW_OP_TP:
    case DW_OP_BINDER:
        return 0;
    case DW_OP_SUM:
        return i ? sense : 0;
    case DW_OP_LT:
    case DW_OP_LE:
        return i ? sense : reversed(sense);
    case DW_OP_GT:
    case DW_OP_GE:
    case DW_OP_SUBTRACT:
        return i ? reversed(sense) : sense;
    case DW_OP_MULTIPLY:
        return is_long(other, INT64_MIN, -1) ? reversed(sense) : sense;
    case DW_OP_NE:
        return is_long(other, 0, 0) ? sense : reversed(sense);
    case DW_OP_EQ:
        if (other->op == DW_OP_VARIABLE)
            return all->of_variable[other->index];
        if (node->kids[i]->op == DW_OP_VARIABLE && dw_node_find(other, varies, NULL))
            return 0;
        return is_long(other, 0, 0) ? reversed(sense) : sense;
    default:
        return sense;
    }
}

static void mark(struct senses *all, struct dw_node *node, unsigned sense) {
    if (node->op == DW_OP_PREDICATE)
        node->wary = sense & TO_DENIAL;
    if (node->op == DW_OP_VARIABLE) {
        all->changed |= (sense & ~all->of_variable[node->index]) != 0;
        all->of_variable[node->index] |= sense;
    }
    for (size_t i = 0; i < node->count; i++)
        mark(all, node->kids[i], sense_of_kid(all, node, i, sense));
}

static void mark_blocks(struct dw_node *node, unsigned sense) {
    if (node->op == DW_OP_BLOCK) {
        for (struct senses all = { .changed = true }; all.changed;) {
            all.changed = false;
            mark(&all, node->kids[0], sense);
        }
        return;
    }
    for (size_t i = 0; i < node->count; i++)
        mark_blocks(node->kids[i], node->op == DW_OP_NOT ? reversed(sense) : sense);
}

void dw_mark_wary(struct dw_rule *rule) {
    mark_blocks(rule->condition, rule->forbids ? TO_DENIAL : TO_PERMISSION);
}
