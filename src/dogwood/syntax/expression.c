/* expression.c: Cedar expressions. */
#include "dogwood/extension.h"
#include "dogwood/syntax/grammar.h"

static const struct method {
    const char *name;
    enum dw_op op;
    size_t arguments;
} methods[] = {
    { "contains", DW_OP_CONTAINS, 1 },        { "containsAll", DW_OP_CONTAINS_ALL, 1 },
    { "containsAny", DW_OP_CONTAINS_ANY, 1 }, { "isEmpty", DW_OP_IS_EMPTY, 0 },
    { "hasTag", DW_OP_HAS_TAG, 1 },           { "getTag", DW_OP_GET_TAG, 1 },
};

/* list = [ expression { "," expression } [ "," ] ] closer */
static struct dw_node *list(struct dw_parser *p, struct dw_node *node, const char *closer) {
    for (size_t n = 0; dw_list_next(p, n, closer, true); n++)
        dw_adopt(p, node, dw_parse_expression(p));
    return dw_close(p, node);
}

static struct dw_node *arguments(struct dw_parser *p, struct dw_node *node, size_t wanted) {
    size_t before = node->count;
    dw_expect(p, "(");
    if (list(p, node, ")")->count - before != wanted)
        dw_fail(p, node->focus, NULL, "`%.*s` takes %s", SLICE_ARG(node->name),
                wanted ? "one argument" : "no argument");
    return node;
}

/* record = "{" [ key ":" expression { "," key ":" expression } [ "," ] ] "}" */
static struct dw_node *record(struct dw_parser *p, struct span start) {
    struct dw_node *node = dw_make(p, DW_OP_RECORD, start);
    while (dw_list_next(p, node->count, "}", true) &&
           dw_has_room(p, node->count, DW_MAX_MEMBERS, "members")) {
        struct span at = dw_here(p);
        struct slice name = dw_parse_key(p, "a member's name");
        for (size_t i = 0; i < node->count; i++)
            if (slice_eq(node->kids[i]->name, name))
                dw_fail(p, at, NULL, "`%.*s` is given twice; remove one", SLICE_ARG(name));
        dw_expect(p, ":");
        struct dw_node *member = dw_wrap(p, DW_OP_MEMBER, at, dw_parse_expression(p));
        member->name = name;
        dw_adopt(p, node, member);
    }
    return dw_close(p, node);
}

/* call = NAME "(" list */
static struct dw_node *call(struct dw_parser *p) {
    struct dw_node *node = dw_parse_reference(p);
    node->function = dw_function_find(node->name, false);
    node->op = node->function ? DW_OP_EXTENSION : DW_OP_CALL;
    if (node->function)
        return arguments(p, node, 1);
    dw_expect(p, "(");
    return list(p, node, ")");
}

static struct dw_node *primary(struct dw_parser *p) {
    struct span start = dw_here(p);
    struct dw_node *node = dw_parse_literal(p);
    if (!node)
        node = dw_parse_request_part(p);
    if (node)
        return node;
    if (dw_accept(p, "action"))
        return dw_make(p, DW_OP_ACTION, start);
    if (dw_accept(p, "(")) {
        node = dw_parse_expression(p);
        dw_expect(p, ")");
        return node;
    }
    if (dw_accept(p, "["))
        return list(p, dw_make(p, DW_OP_SET, start), "]");
    if (dw_accept(p, "{"))
        return record(p, start);
    if (p->token.kind == DW_TOKEN_PARAMETER)
        return dw_parse_reference(p);
    if (dw_at(p, "temporal") && dw_ahead(p, 1, "{"))
        return dw_parse_block(p);
    if (dw_at(p, "if"))
        dw_fail(p, start, NULL, "put parentheses around an `if` that is an operand");
    else if (dw_word_among(p->token.text, "formerly previous") && dw_ahead(p, 1, "within"))
        dw_fail(p, start, NULL, "`%.*s` belongs inside `temporal { }`", SLICE_ARG(p->token.text));
    else if (p->token.kind == DW_TOKEN_NAME && dw_ahead(p, 1, "("))
        return call(p);
    dw_expected(p, "an expression", "principal action resource context true false temporal");
    return dw_make(p, DW_OP_LITERAL, start);
}

/* Turns the attribute that was just parsed into a call of the method by that name. */
static struct dw_node *method_call(struct dw_parser *p, struct dw_node *node) {
    struct suggestion hint = { .typed = node->name };
    for (size_t i = 0; i < COUNT(methods); i++)
        if (slice_is(node->name, methods[i].name)) {
            node->op = methods[i].op;
            return arguments(p, node, methods[i].arguments);
        }
    node->op = DW_OP_EXTENSION;
    node->function = dw_function_find(node->name, true);
    if (node->function)
        return arguments(p, node, dw_function_arity(node->function) - 1);
    for (size_t i = 0; i < COUNT(methods); i++)
        suggestion_offer(&hint, slice_of(methods[i].name));
    dw_function_offer(&hint, true);
    if (dw_word_among(node->name, "startsWith endsWith matches"))
        dw_fail(p, node->focus, NULL, "strings have no methods; match with `like \"prefix*\"`");
    dw_fail(p, node->focus, &hint, "unknown method `%.*s`", SLICE_ARG(node->name));
    return node;
}

/* member = primary { "." NAME [ "(" list ] | "[" STRING "]" } */
static struct dw_node *member(struct dw_parser *p) {
    struct span start = dw_here(p);
    struct dw_node *node = primary(p);
    for (;;) {
        if (dw_accept(p, ".")) {
            node = dw_parse_attribute(p, start, node);
            if (dw_at(p, "("))
                node = method_call(p, node);
        } else if (dw_accept(p, "[")) {
            node = dw_wrap(p, DW_OP_ATTRIBUTE, start, node);
            node->focus = dw_here(p);
            node->name = dw_parse_string(p);
            dw_expect(p, "]");
            dw_close(p, node);
        } else {
            return node;
        }
    }
}

/* unary = ( { "!" } | { "-" } ) member. The sign just before a number is part of it. */
static struct dw_node *unary(struct dw_parser *p) {
    struct span start = dw_here(p);
    bool negates = dw_at(p, "-");
    size_t run = 0;
    for (; dw_at(p, negates ? "-" : "!"); run++) {
        if (negates && dw_peek(p, 1).kind == DW_TOKEN_NUMBER)
            break;
        dw_advance(p);
    }
    if (run && dw_at(p, negates ? "!" : "-"))
        dw_fail(p, dw_here(p), NULL, "`!` and `-` do not mix; add parentheses");
    struct dw_node *node = member(p);
    for (; run > 0 && !p->failed; run--)
        node = dw_wrap(p, negates ? DW_OP_NEGATE : DW_OP_NOT, start, node);
    return node;
}

static struct dw_node *sum(struct dw_parser *p) {
    struct span start = dw_here(p);
    return dw_parse_arithmetic(p, start, unary(p), unary);
}

/* `has` and `is` repeat their left operand, which took `weight` nodes. Each repeat is counted, or
 * nesting them would make a small file into a vast tree.
 *
 * has = "has" ( STRING | NAME { "." NAME } ) */
static struct dw_node *has(struct dw_parser *p, struct span start, struct dw_node *owner,
                           size_t weight) {
    bool quoted = p->token.kind == DW_TOKEN_STRING;
    struct dw_node *all = dw_make(p, DW_OP_AND, start);
    for (;;) {
        struct dw_node *test = dw_wrap(p, DW_OP_HAS, start, owner);
        test->focus = dw_here(p);
        test->name = quoted ? dw_parse_string(p) : dw_parse_name(p, "a field's name");
        dw_adopt(p, all, dw_close(p, test));
        if (quoted || !dw_accept(p, "."))
            return all->count == 1 ? test : all;
        p->nodes += weight++;
        owner = dw_make(p, DW_OP_ATTRIBUTE, start);
        *owner = *test;
        owner->op = DW_OP_ATTRIBUTE;
    }
}

/* is = "is" qualified [ "in" sum ] */
static struct dw_node *is(struct dw_parser *p, struct span start, struct dw_node *entity,
                          size_t weight) {
    struct dw_node *test = dw_parse_type_name(p, dw_wrap(p, DW_OP_IS, start, entity));
    if (!dw_accept(p, "in"))
        return test;
    p->nodes += weight;
    struct dw_node *in = dw_wrap(p, DW_OP_IN, start, entity);
    dw_adopt(p, in, sum(p));
    return dw_adopt(p, dw_wrap(p, DW_OP_AND, start, test), in);
}

/* relation = sum ( has | is | "like" STRING | { ( comparison | "in" ) sum } ) */
static struct dw_node *relation(struct dw_parser *p) {
    struct span start = dw_here(p);
    size_t before = p->nodes;
    struct dw_node *node = sum(p);
    if (dw_accept(p, "has")) {
        node = has(p, start, node, p->nodes - before);
    } else if (dw_accept(p, "is")) {
        node = is(p, start, node, p->nodes - before);
    } else if (dw_accept(p, "like")) {
        node = dw_wrap(p, DW_OP_LIKE, start, node);
        node->focus = dw_here(p);
        dw_parse_like(p, node);
    } else {
        for (enum dw_op op = DW_OP_IN; dw_accept_comparison(p, &op) || dw_accept(p, "in");
             op = DW_OP_IN) {
            node = dw_wrap(p, op, start, node);
            dw_adopt(p, node, sum(p));
        }
    }
    if (dw_word_among(p->token.text, "has is like in == != < <= > >="))
        dw_fail(p, dw_here(p), NULL, "`%.*s` cannot follow this test; add `&&`, or parentheses",
                SLICE_ARG(p->token.text));
    if (p->token.kind == DW_TOKEN_NAME && !dw_word_among(p->token.text, "then else"))
        dw_expected(p, "an operator or a closing bracket", "like has in is then else");
    return node;
}

static struct dw_node *conjunction(struct dw_parser *p) {
    return dw_parse_chain(p, DW_OP_AND, "&&", relation);
}

/* expression = "if" expression "then" expression "else" expression
 *            | conjunction { "||" conjunction } */
struct dw_node *dw_parse_expression(struct dw_parser *p) {
    struct span start = dw_here(p);
    if (p->failed || !dw_enter(p))
        return dw_make(p, DW_OP_LITERAL, start);
    struct dw_node *node;
    if (dw_accept(p, "if")) {
        node = dw_wrap(p, DW_OP_IF, start, dw_parse_expression(p));
        dw_expect(p, "then");
        dw_adopt(p, node, dw_parse_expression(p));
        dw_expect(p, "else");
        dw_adopt(p, node, dw_parse_expression(p));
    } else {
        node = dw_parse_chain(p, DW_OP_OR, "||", conjunction);
    }
    dw_leave(p);
    return node;
}
