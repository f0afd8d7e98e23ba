/* file.c: rules, their scopes, obligations and macro definitions. */
#include "dogwood/syntax/grammar.h"

static struct dw_node *in_parentheses(struct dw_parser *p, dw_production *inner) {
    size_t open = 0;
    while (dw_accept(p, "("))
        open++;
    struct dw_node *node = inner(p);
    for (; open > 0; open--)
        dw_expect(p, ")");
    return node;
}

static struct dw_node *entity(struct dw_parser *p) {
    struct dw_node *node = dw_make(p, DW_OP_LITERAL, dw_here(p));
    if (p->token.kind == DW_TOKEN_PARAMETER)
        dw_fail(p, dw_here(p), NULL, "templates are not supported; name the entity");
    node->value = (struct dw_value){ .kind = DW_ENTITY, .entity = dw_parse_uid(p) };
    return dw_close(p, node);
}

static struct dw_node *action(struct dw_parser *p) {
    struct dw_node *node = entity(p);
    struct slice type = node->value.entity.type;
    if (!slice_is(type, "Action") && !slice_ends(type, SLICE("::Action")))
        dw_fail(p, node->span, NULL, "an action's type is `Action`, or ends in `::Action`");
    return node;
}

/* actions = uid | "[" [ uid { "," uid } [ "," ] ] "]" */
static struct dw_node *actions(struct dw_parser *p) {
    struct span start = dw_here(p);
    if (!dw_accept(p, "["))
        return action(p);
    struct dw_node *set = dw_make(p, DW_OP_SET, start);
    while (dw_list_next(p, set->count, "]", true))
        dw_adopt(p, set, in_parentheses(p, action));
    return dw_close(p, set);
}

/* action-test = "==" uid | "in" actions */
static struct dw_node *action_test(struct dw_parser *p, struct dw_node *subject) {
    bool equals = dw_accept(p, "==");
    if (!equals && !dw_accept(p, "in"))
        return NULL;
    struct dw_node *test = dw_wrap(p, equals ? DW_OP_EQ : DW_OP_IN, subject->span, subject);
    struct dw_node *named = in_parentheses(p, actions);
    if (equals && named->op == DW_OP_SET)
        dw_fail(p, named->span, NULL, "`==` takes one action; write `action in [...]`");
    return dw_adopt(p, test, named);
}

/* entity-test = "==" uid | "in" uid | "is" qualified [ "in" uid ] */
static struct dw_node *entity_test(struct dw_parser *p, struct dw_node *subject) {
    struct span start = subject->span;
    struct dw_node *is = NULL;
    if (dw_accept(p, "is"))
        is = dw_parse_type_name(p, dw_wrap(p, DW_OP_IS, start, subject));
    bool equals = !is && dw_accept(p, "==");
    if (!equals && !dw_accept(p, "in"))
        return is;
    struct dw_node *test = dw_wrap(p, equals ? DW_OP_EQ : DW_OP_IN, start, subject);
    dw_adopt(p, test, in_parentheses(p, entity));
    return is ? dw_adopt(p, dw_wrap(p, DW_OP_AND, start, is), test) : test;
}

/* Any of the three may be left out, and they may come in any order. */
static void scope(struct dw_parser *p, struct dw_rule *rule) {
    struct {
        const char *name;
        enum dw_op op;
        struct dw_node *(*parse)(struct dw_parser *p, struct dw_node *subject);
        struct dw_node **test;
        bool seen;
    } parts[] = {
        { "principal", DW_OP_PRINCIPAL, entity_test, &rule->principal, false },
        { "action", DW_OP_ACTION, action_test, &rule->action, false },
        { "resource", DW_OP_RESOURCE, entity_test, &rule->resource, false },
    };
    dw_expect(p, "(");
    for (size_t n = 0; dw_list_next(p, n, ")", true); n++) {
        struct span start = dw_here(p);
        size_t i = 0;
        while (i < COUNT(parts) && !dw_accept(p, parts[i].name))
            i++;
        if (i == COUNT(parts)) {
            dw_expected(p, "`principal`, `action` or `resource`", "principal action resource");
            return;
        }
        if (parts[i].seen)
            dw_fail(p, start, NULL, "`%s` is in the scope twice; remove one", parts[i].name);
        parts[i].seen = true;
        *parts[i].test = parts[i].parse(p, dw_make(p, parts[i].op, start));
    }
}

/* clause = ( "when" | "unless" ) ( block | [ "guardrails" ] "{" expression "}" ) */
static struct dw_node *clause(struct dw_parser *p, struct dw_rule *rule) {
    struct span start = dw_here(p);
    bool negated = slice_is(dw_advance(p).text, "unless");
    struct dw_node *node;
    if (dw_at(p, "guardrails") && dw_ahead(p, 1, "{")) {
        rule->guardrails = dw_here(p);
        dw_advance(p);
    }
    if (dw_at(p, "temporal")) {
        node = dw_parse_block(p);
    } else {
        if (!dw_accept(p, "{"))
            dw_expected(p, "`{` or `temporal`", "temporal");
        node = dw_parse_expression(p);
        dw_expect(p, "}");
    }
    return negated ? dw_wrap(p, DW_OP_NOT, start, node) : node;
}

static bool begins_item(const struct dw_parser *p) {
    return dw_at(p, "@") ||
           (dw_word_among(p->token.text, "permit forbid") && dw_ahead(p, 1, "(")) ||
           (dw_at(p, "expect") && dw_ahead(p, 1, "within")) ||
           (dw_at(p, "def") && dw_peek(p, 1).kind == DW_TOKEN_NAME);
}

/* False if what came before the semicolon has an error. */
static bool end_statement(struct dw_parser *p, struct dw_rule *r) {
    bool checkable = !p->failed; /* Even if the semicolon is missing. */
    dw_expect(p, ";");
    r->span = dw_since(p, r->span);
    return checkable;
}

static void obligation(struct dw_parser *p, struct dw_file *file, struct dw_rule *r) {
    r->obliges = true;
    r->condition = dw_parse_obligation(p);
    r->head = r->condition->focus;
    if (dw_at(p, "when") || dw_at(p, "unless"))
        dw_fail(p, dw_here(p), NULL,
                "an obligation takes no `%.*s`; narrow its predicates with field patterns",
                SLICE_ARG(p->token.text));
    if (end_statement(p, r))
        *ARENA_PUSH(p->arena, file->obligations, file->obligation_count) = *r;
}

/* statement = { annotation } ( ( "permit" | "forbid" ) scope { clause } | obligation ) ";" */
static void statement(struct dw_parser *p, struct dw_file *file) {
    struct dw_rule r = { .span = dw_here(p) };
    r.annotation_count = dw_parse_annotations(p, &r.annotations);
    if (dw_at(p, "expect")) {
        obligation(p, file, &r);
        return;
    }
    r.head = dw_here(p);
    r.forbids = dw_accept(p, "forbid");
    if (!r.forbids && !dw_accept(p, "permit"))
        dw_expected(p, "`permit` or `forbid`", "permit forbid expect def");
    scope(p, &r);
    r.head = dw_since(p, r.head);
    r.condition = dw_make(p, DW_OP_AND, dw_here(p));
    while (dw_at(p, "when") || dw_at(p, "unless"))
        dw_adopt(p, r.condition, clause(p, &r));
    if (p->token.kind == DW_TOKEN_NAME && !begins_item(p))
        dw_expected(p, "`when`, `unless` or `;`", "when unless");
    if (end_statement(p, &r))
        *ARENA_PUSH(p->arena, file->rules, file->rule_count) = r;
}

struct body_check {
    const struct dw_macro *macro;
    struct dw_report *report;
};

static bool is_barred_from_body(const struct dw_node *node, void *context) {
    const struct body_check *check = context;
    if (node->op == DW_OP_CALL)
        return !dw_error(check->report, node->focus,
                         "a macro's body cannot call `%.*s`; pass the call in as an argument",
                         SLICE_ARG(node->name));
    if (node->op == DW_OP_BLOCK)
        return !dw_error(check->report, node->span,
                         "a `def cedar` cannot hold a temporal block; use `def temporal`");
    if (node->op != DW_OP_PARAMETER)
        return false;
    struct suggestion hint = { .typed = node->name };
    for (size_t i = 0; i < check->macro->parameter_count; i++) {
        if (slice_eq(check->macro->parameters[i], node->name))
            return false;
        suggestion_offer(&hint, check->macro->parameters[i]);
    }
    return !dw_unknown(check->report, node->focus, &hint, "`%.*s` has no parameter `%.*s`",
                       SLICE_ARG(check->macro->name), SLICE_ARG(node->name));
}

static void parameters(struct dw_parser *p, struct dw_macro *m) {
    dw_expect(p, "(");
    while (dw_list_next(p, m->parameter_count, ")", false) &&
           dw_has_room(p, m->parameter_count, DW_MAX_VARIABLES, "parameters")) {
        if (p->token.kind != DW_TOKEN_PARAMETER)
            dw_expected(p, "a parameter, as in `?name`", NULL);
        for (size_t i = 0; i < m->parameter_count; i++)
            if (slice_eq(m->parameters[i], p->token.text))
                dw_fail(p, dw_here(p), NULL, "this parameter is given twice; rename one");
        *ARENA_PUSH(p->arena, m->parameters, m->parameter_count) = dw_take_name(p);
    }
}

/* macro = "def" ( "cedar" | "temporal" ) NAME parameters "{" body "}" ";" */
static void macro(struct dw_parser *p, struct dw_file *file) {
    struct dw_macro m = { .temporal = dw_accept(p, "temporal") };
    if (!m.temporal && !dw_accept(p, "cedar")) {
        /* Kept without a body, so that its calls draw no complaint. */
        m.name = dw_peek(p, !dw_ahead(p, 1, "(")).text;
        dw_expected(p, "`cedar` or `temporal`", "cedar temporal");
        if (file->macro_count < DW_MAX_MACROS)
            *ARENA_PUSH(p->arena, file->macros, file->macro_count) = m;
        return;
    }
    m.span = dw_here(p);
    m.name = dw_parse_name(p, "the macro's name");
    if (dw_word_among(m.name, "decimal datetime duration ip let in where for sum count tp "
                              "formerly previous since true false"))
        dw_fail(p, m.span, NULL, "`%.*s` is reserved; choose another name", SLICE_ARG(m.name));
    for (size_t i = 0; i < file->macro_count; i++)
        if (slice_eq(file->macros[i].name, m.name))
            dw_fail(p, m.span, NULL, "`%.*s` is defined twice; rename one", SLICE_ARG(m.name));
    if (p->failed || !dw_has_room(p, file->macro_count, DW_MAX_MACROS, "macros"))
        return;
    parameters(p, &m);
    dw_expect(p, "{");
    struct dw_node *body = m.temporal ? dw_parse_formula(p) : dw_parse_expression(p);
    dw_expect(p, "}");
    dw_expect(p, ";");
    struct body_check check = { &m, p->report };
    if (!p->failed && !dw_node_find(body, is_barred_from_body, &check) &&
        (!m.temporal || dw_shape_check_body(body, p->report)))
        m.body = body;
    *ARENA_PUSH(p->arena, file->macros, file->macro_count) = m;
}

void dw_parse_file(const struct source *source, struct arena *a, struct dw_report *report,
                   struct dw_file *out) {
    struct dw_parser p;
    *out = (struct dw_file){ 0 };
    if (!dw_parser_open(&p, source, a, report))
        return;
    while (p.token.kind != DW_TOKEN_END) {
        struct span start = dw_here(&p);
        if (dw_accept(&p, "def"))
            macro(&p, out);
        else
            statement(&p, out);
        dw_parser_settle(&p, start, begins_item);
    }
}
