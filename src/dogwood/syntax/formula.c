/* formula.c: temporal formulas and their terms. A parenthesis may open either, so both are parsed
 * by one grammar, which never backtracks. */
#include "dogwood/extension.h"
#include "dogwood/syntax/grammar.h"

static struct dw_node *primary(struct dw_parser *p);

static bool is_formula(const struct dw_node *node) {
    enum dw_op op = node->op;
    return op == DW_OP_NOT || op == DW_OP_AND || op == DW_OP_EXISTS || op == DW_OP_TP ||
           op == DW_OP_PREDICATE || dw_op_compares(op) || dw_op_looks_back(op) ||
           (op == DW_OP_PARAMETER && node->count > 0);
}

static struct dw_node *time_span(struct dw_parser *p) {
    struct dw_node *node = dw_make(p, DW_OP_WINDOW, dw_here(p));
    node->value = (struct dw_value){ .kind = DW_LONG, .number = dw_parse_seconds(p) };
    return dw_close(p, node);
}

/* window = "within" ( PARAMETER | span ) */
static struct dw_node *window(struct dw_parser *p) {
    if (!dw_accept(p, "within"))
        dw_expected(p, "a window, as in `within 10m`", "within");
    return p->token.kind == DW_TOKEN_PARAMETER ? dw_parse_reference(p) : time_span(p);
}

/* binder = "(" variable ":" qualified ")" */
static struct dw_node *binder(struct dw_parser *p) {
    struct span start = dw_here(p);
    if (!dw_accept(p, "("))
        dw_expected(p, "a variable and its type, as in `(t: Timepoint)`", NULL);
    struct dw_node *node = dw_wrap(p, DW_OP_BINDER, start, dw_parse_reference(p));
    dw_expect(p, ":");
    dw_parse_type_name(p, node);
    dw_expect(p, ")");
    return dw_close(p, node);
}

/* field = path ( ":" primary | "like" STRING ) */
static struct dw_node *field(struct dw_parser *p) {
    struct dw_node *node = dw_make(p, DW_OP_FIELD, dw_here(p));
    node->path = dw_parse_path(p);
    node->focus = dw_since(p, node->span);
    if (dw_accept(p, "like")) {
        node->op = DW_OP_FIELD_LIKE;
        dw_parse_like(p, node);
        return node;
    }
    if (dw_at(p, "=") || dw_at(p, "=="))
        dw_fail(p, dw_here(p), NULL, "a predicate matches a field with `:`, as in `input.n: 1`");
    if (!dw_accept(p, ":"))
        dw_expected(p, "`:` or `like`", "like");
    return dw_adopt(p, node, primary(p));
}

/* fields = { "{" [ field { "," field } ] "}" } */
static struct dw_node *fields(struct dw_parser *p, struct dw_node *node) {
    while (dw_accept(p, "{"))
        for (size_t n = 0; dw_list_next(p, n, "}", false); n++)
            dw_adopt(p, node, field(p));
    return dw_close(p, node);
}

/* predicate = uid "::" NAME fields. Turns the uid's node into the predicate's. */
static struct dw_node *predicate(struct dw_parser *p, struct dw_node *node) {
    if (!dw_accept(p, "::"))
        dw_expected(p, "the event's kind, as in `::response`", NULL);
    node->op = DW_OP_PREDICATE;
    node->focus = dw_here(p);
    node->name = dw_parse_name(p, "the event's kind");
    if (!dw_at(p, "{"))
        dw_fail(p, node->focus, NULL, "a predicate ends in braces, even if empty; add `{}`");
    return fields(p, node);
}

/* aggregate = ( "count" | "sum" variable ) "for" binder { "," binder } "." "where" formula */
static struct dw_node *aggregate(struct dw_parser *p) {
    struct dw_node *node = dw_make(p, dw_at(p, "sum") ? DW_OP_SUM : DW_OP_COUNT, dw_here(p));
    dw_advance(p);
    if (node->op == DW_OP_SUM)
        dw_adopt(p, node, dw_parse_reference(p));
    dw_expect(p, "for");
    do
        dw_adopt(p, node, binder(p));
    while (dw_accept(p, ","));
    dw_expect(p, ".");
    dw_expect(p, "where");
    return dw_adopt(p, node, dw_parse_formula(p));
}

/* call = "tp" "(" variable ")" | "decimal" "(" STRING ")"
 *      | NAME "(" [ argument { "," argument } ] ")", an argument being a span or a formula */
static struct dw_node *call(struct dw_parser *p) {
    struct dw_node *node = dw_parse_reference(p);
    dw_expect(p, "(");
    if (slice_is(node->name, "tp")) {
        node->op = DW_OP_TP;
        dw_adopt(p, node, dw_parse_reference(p));
        dw_expect(p, ")");
    } else if (slice_is(node->name, "decimal")) {
        node->op = DW_OP_LITERAL;
        node->value = dw_decimal_of(dw_parse_string(p));
        dw_expect(p, ")");
    } else {
        if (dw_function_find(node->name, false))
            dw_fail(p, node->focus, NULL,
                    "a temporal block has no `%.*s`; use it outside the block",
                    SLICE_ARG(node->name));
        node->op = DW_OP_CALL;
        while (dw_list_next(p, node->count, ")", false)) {
            unsigned sign = dw_at(p, "-");
            bool timed = dw_peek(p, sign).kind == DW_TOKEN_NUMBER &&
                         dw_peek(p, sign + 1).kind == DW_TOKEN_NAME;
            dw_adopt(p, node, timed ? time_span(p) : dw_parse_formula(p));
        }
    }
    return dw_close(p, node);
}

/* A name that no operator follows is probably a keyword, mistyped or out of place. */
static struct dw_node *named(struct dw_parser *p) {
    if (dw_at(p, "count") ? dw_peek(p, 1).kind == DW_TOKEN_NAME && !dw_ahead(p, 1, "since")
                          : dw_at(p, "sum") && dw_ahead(p, 2, "for"))
        return aggregate(p);
    if (dw_ahead(p, 1, "(") && dw_ahead(p, 3, ":"))
        dw_expected(p, "a condition or a value", "exists");
    if (dw_ahead(p, 1, "("))
        return call(p);
    if (dw_word_among(dw_peek(p, 1).text, "within for .") || dw_ahead(p, 2, "for"))
        dw_expected(p, "a condition or a value",
                    "formerly previous count sum context principal resource");
    return dw_parse_reference(p);
}

static struct dw_node *bare_primary(struct dw_parser *p) {
    struct span start = dw_here(p);
    struct dw_node *node = dw_parse_literal(p);
    if (node) {
        bool is_event = node->value.kind == DW_ENTITY && (dw_at(p, "::") || dw_at(p, "{"));
        return is_event ? predicate(p, node) : node;
    }
    node = dw_parse_request_part(p);
    if (node) {
        if (node->op == DW_OP_CONTEXT && !dw_at(p, "."))
            dw_expected(p, "a field, as in `context.input`", NULL);
        while (dw_accept(p, "."))
            node = dw_parse_attribute(p, start, node);
        return node;
    }
    if (dw_accept(p, "(")) {
        node = dw_parse_formula(p);
        dw_expect(p, ")");
        return node;
    }
    if (dw_accept(p, "[")) {
        node = dw_make(p, DW_OP_SET, start);
        while (dw_list_next(p, node->count, "]", false))
            dw_adopt(p, node, primary(p));
        return dw_close(p, node);
    }
    if (dw_accept(p, "*") || dw_accept(p, "_"))
        return dw_make(p, DW_OP_WILDCARD, start);
    if (p->token.kind == DW_TOKEN_PARAMETER)
        return fields(p, dw_parse_reference(p));
    if (p->token.kind == DW_TOKEN_FRESH)
        return dw_parse_reference(p);
    if (p->token.kind != DW_TOKEN_NAME)
        dw_expected(p, "a condition or a value", NULL);
    return named(p);
}

static struct dw_node *primary(struct dw_parser *p) {
    if (p->failed || !dw_enter(p))
        return dw_make(p, DW_OP_LITERAL, dw_here(p));
    struct dw_node *node = bare_primary(p);
    dw_leave(p);
    return node;
}

/* comparison = arithmetic [ operator arithmetic ]. An operator after a formula is left alone: it
 * belongs to an aggregate that ends there. */
static struct dw_node *comparison(struct dw_parser *p, struct span start, struct dw_node *first) {
    if (is_formula(first))
        return first;
    struct dw_node *node = dw_parse_arithmetic(p, start, first, primary);
    enum dw_op op;
    if (!dw_accept_comparison(p, &op))
        return node;
    struct span right = dw_here(p);
    node = dw_wrap(p, op, start, node);
    return dw_adopt(p, node, dw_parse_arithmetic(p, right, primary(p), primary));
}

static bool at_past(const struct dw_parser *p) {
    struct dw_token next = dw_peek(p, 1);
    return dw_word_among(p->token.text, "formerly previous") &&
           (next.kind == DW_TOKEN_NAME || next.kind == DW_TOKEN_NUMBER || slice_is(next.text, "("));
}

static bool at_exists(const struct dw_parser *p) {
    return dw_at(p, "exists") &&
           (dw_ahead(p, 1, "(") ? dw_ahead(p, 3, ":") : dw_peek(p, 1).kind == DW_TOKEN_NAME);
}

/* What a past operator applies to. A macro's call or parameter is the whole of it. */
static struct dw_node *operand(struct dw_parser *p) {
    struct span start = dw_here(p);
    if (dw_at(p, "!") || at_past(p) || at_exists(p))
        dw_fail(p, start, NULL, "put parentheses around an operand that begins with `%.*s`",
                SLICE_ARG(p->token.text));
    struct dw_node *node = primary(p);
    bool whole = node->op == DW_OP_CALL || node->op == DW_OP_PARAMETER;
    return whole ? node : comparison(p, start, node);
}

/* core = ( "formerly" | "previous" ) window operand | "exists" binder "." formula | comparison */
static struct dw_node *core(struct dw_parser *p) {
    struct span start = dw_here(p);
    if (at_past(p)) {
        enum dw_op op = slice_is(dw_advance(p).text, "formerly") ? DW_OP_FORMERLY : DW_OP_PREVIOUS;
        struct dw_node *node = dw_wrap(p, op, start, window(p));
        return dw_adopt(p, node, operand(p));
    }
    if (at_exists(p) && dw_enter(p)) {
        dw_advance(p);
        struct dw_node *node = dw_wrap(p, DW_OP_EXISTS, start, binder(p));
        dw_expect(p, ".");
        dw_adopt(p, node, dw_parse_formula(p));
        dw_leave(p);
        return node;
    }
    return comparison(p, start, primary(p));
}

/* link = { "!" } core [ "since" window operand ] */
static struct dw_node *link_of_chain(struct dw_parser *p) {
    struct span start = dw_here(p);
    size_t negations = 0;
    while (dw_accept(p, "!"))
        negations++;
    struct dw_node *node = core(p);
    for (; negations > 0 && !p->failed; negations--)
        node = dw_wrap(p, DW_OP_NOT, start, node);
    if (!dw_accept(p, "since"))
        return node;
    node = dw_adopt(p, dw_wrap(p, DW_OP_SINCE, start, window(p)), node);
    dw_adopt(p, node, operand(p));
    if (dw_at(p, "since"))
        dw_fail(p, dw_here(p), NULL, "`since` does not chain; add parentheses");
    return node;
}

/* formula = link { "&&" link } */
struct dw_node *dw_parse_formula(struct dw_parser *p) {
    struct dw_node *node = dw_parse_chain(p, DW_OP_AND, "&&", link_of_chain);
    if (dw_at(p, "||"))
        dw_fail(p, dw_here(p), NULL,
                "a temporal block has no `||`; write `when { temporal { A } || temporal { B } }`");
    if (dw_word_among(p->token.text, "like has in is"))
        dw_fail(p, dw_here(p), NULL,
                "a temporal formula has no `%.*s`; move the test to a plain `when`",
                SLICE_ARG(p->token.text));
    if (p->token.kind == DW_TOKEN_NAME && !dw_at(p, "since"))
        dw_expected(p, "an operator or a closing bracket", "since");
    return node;
}

struct dw_node *dw_parse_block(struct dw_parser *p) {
    struct span start = dw_here(p);
    dw_expect(p, "temporal");
    dw_expect(p, "{");
    struct dw_node *node = dw_wrap(p, DW_OP_BLOCK, start, dw_parse_formula(p));
    dw_expect(p, "}");
    return dw_close(p, node);
}

/* Whether a macro's call stands for a predicate shows only once it is expanded. */
static struct dw_node *obligation_side(struct dw_parser *p) {
    if (dw_at(p, "!") || at_past(p) || at_exists(p) || dw_at(p, "temporal"))
        dw_fail(p, dw_here(p), NULL, DW_ONE_PREDICATE);
    bool is_named = p->token.kind == DW_TOKEN_NAME && (dw_ahead(p, 1, "::") || dw_ahead(p, 1, "("));
    if (!is_named && !dw_at(p, "("))
        dw_expected(p, "a predicate, as in `Action::\"name\"::response{}`", NULL);
    struct dw_node *node = primary(p);
    if (node->op == DW_OP_LITERAL && node->value.kind == DW_ENTITY)
        node = predicate(p, node);
    if (dw_word_among(p->token.text, "&& || since"))
        dw_fail(p, dw_here(p), NULL,
                "each side of an obligation is one predicate, with no `%.*s`; for several events, "
                "write several obligations",
                SLICE_ARG(p->token.text));
    return node;
}

/* obligation = "expect" window side "after" side, a side being a predicate or a macro's call */
struct dw_node *dw_parse_obligation(struct dw_parser *p) {
    struct span start = dw_here(p);
    dw_expect(p, "expect");
    struct dw_node *node = dw_wrap(p, DW_OP_OBLIGATION, start, window(p));
    node->focus = node->span;
    dw_adopt(p, node, obligation_side(p));
    if (!dw_accept(p, "after"))
        dw_expected(p, "`after` and the event that opens the obligation", "after");
    return dw_adopt(p, node, obligation_side(p));
}
