/* shape.c: which kind of node may stand where, within a temporal block. */
#include "dogwood/syntax/grammar.h"

enum place {
    PLACE_FORMULA = 1 << 0,
    PLACE_SIDE = 1 << 1,  /* Of a comparison, or of arithmetic. */
    PLACE_VALUE = 1 << 2, /* A field's pattern, or an array's element. */
    PLACE_VARIABLE = 1 << 3,
    PLACE_WINDOW = 1 << 4,
    PLACE_PART = 1 << 5, /* Only the parser puts anything here. */
};

static unsigned places_for(const struct dw_node *node) {
    switch (node->op) {
    case DW_OP_CALL:
    case DW_OP_PARAMETER:
        return ~0U;
    case DW_OP_VARIABLE:
    case DW_OP_FRESH:
        return PLACE_SIDE | PLACE_VALUE | PLACE_VARIABLE;
    case DW_OP_LITERAL:
    case DW_OP_PRINCIPAL:
    case DW_OP_RESOURCE:
    case DW_OP_CONTEXT:
    case DW_OP_ATTRIBUTE:
    case DW_OP_SET:
    case DW_OP_WILDCARD:
        return PLACE_SIDE | PLACE_VALUE;
    case DW_OP_WINDOW:
        return PLACE_WINDOW;
    case DW_OP_BINDER:
    case DW_OP_FIELD:
    case DW_OP_FIELD_LIKE:
        return PLACE_PART;
    default:
        return dw_op_computes(node->op) || dw_op_aggregates(node->op) ? PLACE_SIDE : PLACE_FORMULA;
    }
}

static enum place place_of_kid(const struct dw_node *node, size_t i) {
    enum dw_op op = node->op;
    if (places_for(node->kids[i]) == PLACE_PART)
        return PLACE_PART;
    if (op == DW_OP_TP || op == DW_OP_BINDER || (op == DW_OP_SUM && i == 0))
        return PLACE_VARIABLE;
    if (dw_op_looks_back(op) && i == 0)
        return PLACE_WINDOW;
    if (dw_op_compares(op) || dw_op_computes(op))
        return PLACE_SIDE;
    bool holds_values = op == DW_OP_FIELD || op == DW_OP_SET || op == DW_OP_ATTRIBUTE;
    return holds_values ? PLACE_VALUE : PLACE_FORMULA;
}

static const char *complaint(const struct dw_node *node, enum place place) {
    if (place == PLACE_WINDOW)
        return "expected a span of time, as in `10m`";
    if (place == PLACE_VARIABLE)
        return "expected a variable's name";
    if (node->op == DW_OP_WINDOW)
        return "a span of time can only be a window";
    if (place == PLACE_FORMULA)
        return "expected a condition, but this is a value; compare it with something";
    if (places_for(node) == PLACE_SIDE)
        return "an aggregate or arithmetic can only be a side of a comparison";
    return "expected a value, but this is a condition";
}

static bool fits(const struct dw_node *node, unsigned places, struct dw_report *report) {
    if (!(places_for(node) & places))
        return dw_error(report, node->span, "%s", complaint(node, (enum place)places));
    bool sound = true;
    for (size_t i = 0; node->op != DW_OP_CALL && i < node->count; i++)
        sound = fits(node->kids[i], place_of_kid(node, i), report) && sound;
    return sound;
}

bool dw_shape_check(const struct dw_node *formula, struct dw_report *report) {
    return fits(formula, PLACE_FORMULA, report);
}

bool dw_shape_check_body(const struct dw_node *body, struct dw_report *report) {
    return fits(body, dw_op_aggregates(body->op) ? PLACE_SIDE : PLACE_FORMULA, report);
}
