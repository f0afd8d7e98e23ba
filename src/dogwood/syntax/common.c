/* common.c: the productions that Cedar expressions and temporal formulas share. */
#include "dogwood/syntax/grammar.h"

struct spelling {
    const char *text;
    enum dw_op op;
};

static bool accept_one(struct dw_parser *p, const struct spelling *table, size_t count,
                       enum dw_op *op) {
    for (size_t i = 0; i < count; i++)
        if (dw_accept(p, table[i].text)) {
            *op = table[i].op;
            return true;
        }
    return false;
}

bool dw_accept_comparison(struct dw_parser *p, enum dw_op *op) {
    static const struct spelling table[] = {
        { "==", DW_OP_EQ }, { "!=", DW_OP_NE }, { "<", DW_OP_LT },
        { "<=", DW_OP_LE }, { ">", DW_OP_GT },  { ">=", DW_OP_GE },
    };
    return accept_one(p, table, COUNT(table), op);
}

struct dw_node *dw_parse_request_part(struct dw_parser *p) {
    static const struct spelling table[] = {
        { "principal", DW_OP_PRINCIPAL },
        { "resource", DW_OP_RESOURCE },
        { "context", DW_OP_CONTEXT },
    };
    struct span start = dw_here(p);
    enum dw_op op;
    return accept_one(p, table, COUNT(table), &op) ? dw_make(p, op, start) : NULL;
}

struct dw_node *dw_parse_literal(struct dw_parser *p) {
    struct span start = dw_here(p);
    struct dw_value v;
    if (p->token.kind == DW_TOKEN_NAME && dw_ahead(p, 1, "::"))
        v = (struct dw_value){ .kind = DW_ENTITY, .entity = dw_parse_uid(p) };
    else if (p->token.kind == DW_TOKEN_STRING)
        v = (struct dw_value){ .kind = DW_STRING, .string = dw_parse_string(p) };
    else if (dw_peek(p, dw_at(p, "-")).kind == DW_TOKEN_NUMBER)
        v = (struct dw_value){ .kind = DW_LONG, .number = dw_parse_integer(p) };
    else if (dw_at(p, "true") || dw_at(p, "false"))
        v = (struct dw_value){ .kind = DW_BOOL, .truth = slice_is(dw_advance(p).text, "true") };
    else
        return NULL;
    struct dw_node *node = dw_make(p, DW_OP_LITERAL, start);
    node->value = v;
    return node;
}

struct dw_node *dw_parse_reference(struct dw_parser *p) {
    struct span start = dw_here(p);
    enum dw_op op = p->token.kind == DW_TOKEN_PARAMETER ? DW_OP_PARAMETER
                    : p->token.kind == DW_TOKEN_FRESH   ? DW_OP_FRESH
                                                        : DW_OP_VARIABLE;
    struct slice name = op == DW_OP_VARIABLE ? dw_parse_name(p, "a variable") : dw_take_name(p);
    struct dw_node *node = dw_make(p, op, start);
    node->name = name;
    return node;
}

struct dw_node *dw_parse_attribute(struct dw_parser *p, struct span start, struct dw_node *owner) {
    struct span focus = dw_here(p);
    struct slice name = dw_parse_name(p, "a field's name");
    struct dw_node *node = dw_wrap(p, DW_OP_ATTRIBUTE, start, owner);
    node->name = name;
    node->focus = focus;
    return node;
}

struct dw_node *dw_parse_type_name(struct dw_parser *p, struct dw_node *node) {
    struct span start = dw_here(p);
    node->name = node->op == DW_OP_IS ? dw_parse_qualified(p, "a type") : dw_parse_value_type(p);
    node->focus = dw_since(p, start);
    return dw_close(p, node);
}

void dw_parse_like(struct dw_parser *p, struct dw_node *node) {
    node->pattern = dw_parse_runs(p, true);
    dw_close(p, node);
}

struct dw_node *dw_parse_chain(struct dw_parser *p, enum dw_op op, const char *symbol,
                               dw_production *operand) {
    struct span start = dw_here(p);
    struct dw_node *node = operand(p);
    if (dw_at(p, symbol))
        node = dw_wrap(p, op, start, node);
    while (dw_accept(p, symbol))
        dw_adopt(p, node, operand(p));
    return node;
}

static struct dw_node *product(struct dw_parser *p, struct span start, struct dw_node *node,
                               dw_production *operand) {
    while (dw_accept(p, "*")) {
        node = dw_wrap(p, DW_OP_MULTIPLY, start, node);
        dw_adopt(p, node, operand(p));
    }
    return node;
}

struct dw_node *dw_parse_arithmetic(struct dw_parser *p, struct span start, struct dw_node *first,
                                    dw_production *operand) {
    static const struct spelling table[] = { { "+", DW_OP_ADD }, { "-", DW_OP_SUBTRACT } };
    struct dw_node *node = product(p, start, first, operand);
    for (enum dw_op op; accept_one(p, table, COUNT(table), &op);) {
        struct span right = dw_here(p);
        node = dw_wrap(p, op, start, node);
        dw_adopt(p, node, product(p, right, operand(p), operand));
    }
    return node;
}
