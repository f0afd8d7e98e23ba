#include "policy/rules.h"

#include "dogwood/obligation.h"
#include "policy/lint.h"
#include "policy/schema.h"

static bool find_id(const struct rules *rules, size_t rule, struct slice *id) {
    return dw_rule_annotation(rules->policy, rule, "id", id) && id->len;
}

static void label_rules(struct rules *rules) {
    rules->count = dw_policy_rule_count(rules->policy);
    rules->statement_count = dw_policy_statement_count(rules->policy);
    rules->labels = arena_alloc(&rules->arena, rules->statement_count, sizeof *rules->labels);
    for (size_t i = 0; i < rules->statement_count; i++) {
        struct rule_label *label = &rules->labels[i];
        if (i >= rules->count)
            label->name = dw_policy_obligation(rules->policy, i - rules->count)->id;
        else if (!find_id(rules, i, &label->name))
            label->name = slice_of(arena_format(&rules->arena, "policy_%zu", i));
        if (!dw_rule_annotation(rules->policy, i, "description", &label->description))
            label->description = SLICE("");
    }
}

struct named {
    struct slice name;
    size_t rule;
    bool by_default;
};

static int by_name_then_place(const void *left, const void *right) {
    const struct named *a = left, *b = right;
    int order = slice_cmp(a->name, b->name);
    if (order == 0) /* A default name must not come between two equal @ids. */
        order = a->by_default - b->by_default;
    return order ? order : (a->rule > b->rule) - (a->rule < b->rule);
}

static const char *ordinal(struct arena *a, const struct rules *rules, size_t statement) {
    return statement < rules->count
               ? arena_format(a, "rule %zu", statement + 1)
               : arena_format(a, "obligation %zu", statement - rules->count + 1);
}

static bool names_are_distinct(const struct rules *rules, struct diags *d) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    size_t count = rules->statement_count;
    struct named *sorted = arena_alloc(&scratch, count, sizeof *sorted);
    struct slice id;
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct named){ rules->labels[i].name, i, !find_id(rules, i, &id) };
    qsort(sorted, count, sizeof *sorted, by_name_then_place);

    bool distinct = true;
    for (size_t i = 1; i < count; i++) {
        struct named first = sorted[i - 1], second = sorted[i];
        if (!slice_eq(first.name, second.name))
            continue;
        struct span at = dw_rule_span(rules->policy, second.rule);
        const char *one = ordinal(&scratch, rules, first.rule);
        const char *other = ordinal(&scratch, rules, second.rule);
        /* A miss finds its obligation by name, so two of those can never share one. */
        bool both_oblige = first.rule >= rules->count && second.rule >= rules->count;
        if ((first.by_default || second.by_default) && !both_oblige)
            diag_warn(d, at,
                      "`%.*s` is the @id of one rule and the default name of another, so refusals "
                      "cannot tell %s from %s; choose another @id",
                      SLICE_ARG(first.name), one, other);
        else
            distinct = diag_error(d, at,
                                  "policy gives one @id to more than one rule: `%.*s` names %s and "
                                  "%s; rename one of them",
                                  SLICE_ARG(first.name), one, other);
    }
    return distinct;
}

#define UNPARSED "failed to parse policy source"
#define INVALID "policy fails schema validation"

/* For `message`, which is about an unknown action. Empty unless that could be a tool's. */
static const char *advise_on_tools(struct arena *a, const char *message,
                                   const struct gateway_config *gateway) {
    const char *type = strchr(message, '`'), *end = type ? strstr(type, "::Action::") : NULL;
    if (!end || slice_starts(slice_of(type), SLICE("`Box::")) || memchr(type, '"', end - type))
        return "";
    if (!gateway)
        return " (for a tool of an MCP server, name the config that declares it, with --config "
               "FILE)";
    SCOPED(buf_free) struct buf spaces = { 0 };
    for (size_t i = 0; i < gateway->server_count; i++)
        buf_printf(&spaces, "%s`%s`", i ? ", " : "", gateway->servers[i].space);
    return spaces.len ? arena_format(a, " (the config's MCP servers have the namespaces %s)",
                                     buf_str(&spaces))
                      : " (the config declares no MCP server)";
}

/* Begins each of the language's errors with the words that Strands Box has for it, which people
 * search for. */
static bool explain_failure(struct diags *d, const char *opening,
                            const struct gateway_config *gateway) {
    for (size_t i = 0; i < d->count; i++) {
        struct diag *item = &d->items[i];
        if (item->severity != SEVERITY_ERROR ||
            slice_starts(slice_of(item->message), SLICE(UNPARSED)))
            continue;
        item->message = slice_starts(slice_of(item->message), SLICE("unknown action"))
                            ? arena_format(&d->arena, "policy references %s%s", item->message,
                                           advise_on_tools(&d->arena, item->message, gateway))
                            : arena_format(&d->arena, "%s: %s", opening, item->message);
    }
    return false;
}

static bool has_no_guardrails(const struct rules *rules, struct diags *d) {
    bool none = true;
    for (size_t i = 0; i < rules->count; i++) {
        struct span word = dw_policy_rule(rules->policy, i)->guardrails;
        if (word.len)
            none = diag_error(d, word, UNPARSED ": a box has no `guardrails`; remove the word");
    }
    return none;
}

struct named_tools {
    struct arena arena;
    struct dw_uid *items;
    size_t count;
};

static bool note_tool(struct dw_uid action, void *context) {
    struct named_tools *named = context;
    if (!schema_is_of_box(action))
        *ARENA_PUSH(&named->arena, named->items, named->count) =
            (struct dw_uid){ arena_copy(&named->arena, action.type),
                             arena_copy(&named->arena, action.id) };
    return false;
}

static int by_uid(const void *left, const void *right) {
    return dw_uid_cmp(*(const struct dw_uid *)left, *(const struct dw_uid *)right);
}

/* A server's tools are not known until it lists them, so each that the policy names is taken on
 * trust for now. tools/fit.h checks them later. */
static const struct source *make_schema(struct arena *a, const struct source *policy,
                                        const struct gateway_config *gateway) {
    SCOPED(buf_free) struct buf text = { 0 };
    schema_add_box(&text, gateway);
    if (!gateway || !gateway->server_count)
        return schema_source(a, &text);
    struct named_tools named = { 0 };
    const struct dw_sources sources = { policy, schema_source(&named.arena, &text),
                                        &box_event_schema, NULL };
    dw_sources_find_action(&sources, note_tool, &named);
    if (named.count)
        qsort(named.items, named.count, sizeof *named.items, by_uid);
    for (size_t s = 0; s < gateway->server_count; s++) {
        schema_begin_server(&text, &gateway->servers[s]);
        for (size_t i = 0; i < named.count; i++)
            if (schema_is_of_server(named.items[i], &gateway->servers[s]) &&
                !(i && dw_uid_eq(named.items[i - 1], named.items[i])))
                schema_add_tool(&text, named.items[i].id, NULL);
        schema_end_server(&text);
    }
    arena_free(&named.arena);
    return schema_source(a, &text);
}

bool rules_load(struct rules *out, const struct source *source, const char *home,
                const struct gateway_config *gateway, struct diags *d) {
    static const struct source none = { "(no policy)", { "", 0 } };
    *out = (struct rules){ 0 };
    out->source = source ? source : &none;
    out->action_schema = make_schema(&out->arena, out->source, gateway);
    struct dw_sources sources = {
        .policy = out->source,
        .action_schema = out->action_schema,
        .event_schema = &box_event_schema,
    };
    out->policy = dw_policy_load(&sources, d);
    if (!out->policy) {
        explain_failure(d, UNPARSED, gateway);
        dw_policy_validate_remains(&sources, d);
        return explain_failure(d, INVALID, gateway);
    }
    label_rules(out);
    bool valid = (lint_fields(out->policy, gateway, d) && dw_policy_validate(out->policy, d)) ||
                 explain_failure(d, INVALID, gateway);
    valid = has_no_guardrails(out, d) && valid;
    for (size_t i = 0; i < out->statement_count; i++)
        valid = lint_ask(dw_policy_rule(out->policy, i), &out->labels[i].ask_seconds, d) && valid;
    valid = lint_policy(out->policy, home, &out->arena, d) && valid;
    return names_are_distinct(out, d) && valid;
}

bool rules_look_back(const struct rules *rules, struct dw_uid action) {
    for (size_t i = 0; i < rules->count; i++)
        if (lint_is_temporal(dw_policy_rule(rules->policy, i)) &&
            dw_rule_reaches(rules->policy, i, action))
            return true;
    return false;
}

void rules_free(struct rules *rules) {
    if (rules->policy)
        dw_policy_free(rules->policy);
    arena_free(&rules->arena);
    *rules = (struct rules){ 0 };
}
