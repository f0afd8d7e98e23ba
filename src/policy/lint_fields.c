/* The validator takes `has` of an unknown attribute for false, so a misspelt field would turn a
 * limit off. And it knows nothing of the config, where the remedy lies. */
#include "base/text.h"
#include "policy/lint.h"
#include "policy/schema.h"

struct search {
    const struct gateway_config *gateway;
    struct diags *diags;
    bool refused;
};

/* The NAME of `context.input.fields.NAME`, of a `has` for it, or of a pattern on it. Else empty. */
static struct slice field_named(const struct dw_node *node) {
    if ((node->op == DW_OP_ATTRIBUTE || node->op == DW_OP_HAS) &&
        dw_node_is_context(node->kids[0], "input.fields"))
        return node->name;
    const struct slice *names = node->path.names;
    bool is_pattern = node->op == DW_OP_FIELD || node->op == DW_OP_FIELD_LIKE;
    if (is_pattern && node->path.count >= 3 && slice_is(names[0], "input") &&
        slice_is(names[1], "fields"))
        return names[2];
    return SLICE("");
}

static void add_remedy(struct buf *out, const struct gateway_config *gateway, struct slice name) {
    struct suggestion near = { .typed = name };
    for (size_t i = 0; gateway && i < gateway->field_count; i++)
        suggestion_offer(&near, slice_of(gateway->fields[i].name));
    if (near.best.len)
        buf_printf(out, "did you mean `%.*s`?", SLICE_ARG(near.best));
    else if (gateway)
        buf_printf(out, "add [gateway.fields.%.*s] to the config", SLICE_ARG(name));
    else
        buf_add_str(out, "name the config that declares it, with --config FILE");
}

/* The literal that `node` compares the field `server` with, or null. */
static const struct dw_node *server_named(const struct dw_node *node) {
    if (node->op == DW_OP_FIELD && dw_path_is(node->path, "input.server"))
        return node->kids[0];
    for (size_t side = 0; (node->op == DW_OP_EQ || node->op == DW_OP_NE) && side < 2; side++)
        if (dw_node_is_context(node->kids[side], "input.server"))
            return node->kids[1 - side];
    return NULL;
}

static void check_server(struct search *s, const struct dw_node *named) {
    if (!named || named->value.kind != DW_STRING || !s->gateway || !s->gateway->server_count)
        return;
    struct suggestion near = { .typed = named->value.string };
    for (size_t i = 0; i < s->gateway->server_count; i++) {
        if (slice_is(near.typed, s->gateway->servers[i].name))
            return;
        suggestion_offer(&near, slice_of(s->gateway->servers[i].name));
    }
    diag_warn(s->diags, named->span, "the config declares no MCP server of this name%s%.*s%s",
              near.best.len ? "; did you mean \"" : "", SLICE_ARG(near.best),
              near.best.len ? "\"?" : "");
}

/* A tool may have an argument that is called `fields` or `server`. */
static void check_node(struct search *s, const struct dw_node *node, bool of_tool,
                       bool in_tool_predicate) {
    struct slice name = field_named(node);
    bool of_box = !(node->path.count ? in_tool_predicate : of_tool);
    if (of_box)
        check_server(s, server_named(node));
    if (of_box && name.len && !schema_find_field(s->gateway, name)) {
        SCOPED(buf_free) struct buf remedy = { 0 };
        add_remedy(&remedy, s->gateway, name);
        diag_add(s->diags, SEVERITY_ERROR, node->focus.len ? node->focus : node->span,
                 "the field `%.*s` is not declared; %s", SLICE_ARG(name), buf_str(&remedy));
        s->refused = true;
    }
    for (size_t i = 0; i < node->count; i++)
        check_node(s, node->kids[i], of_tool,
                   node->op == DW_OP_PREDICATE && !schema_is_of_box(node->value.entity));
}

static bool is_tool(const struct dw_node *node, void *unused) {
    (void)unused;
    return node->value.kind == DW_ENTITY && !schema_is_of_box(node->value.entity);
}

bool lint_fields(const struct dw_policy *p, const struct gateway_config *gateway, struct diags *d) {
    struct search s = { gateway, d, false };
    for (size_t i = 0; i < dw_policy_statement_count(p); i++) {
        const struct dw_rule *rule = dw_policy_rule(p, i);
        check_node(&s, rule->condition, dw_node_find(rule->action, is_tool, NULL), false);
    }
    return !s.refused;
}
