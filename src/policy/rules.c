#include "policy/rules.h"

#include "policy/schema.h"

static void label_rules(struct rules *rules) {
    rules->count = dw_policy_rule_count(rules->policy);
    rules->labels = arena_alloc(&rules->arena, rules->count, sizeof *rules->labels);
    for (size_t i = 0; i < rules->count; i++) {
        struct rule_label *label = &rules->labels[i];
        if (!dw_rule_annotation(rules->policy, i, "id", &label->name) || label->name.len == 0)
            label->name = slice_of(arena_format(&rules->arena, "policy_%zu", i));
        if (!dw_rule_annotation(rules->policy, i, "description", &label->description))
            label->description = SLICE("");
    }
}

struct named {
    struct slice name;
    size_t rule;
};

static int by_name_then_place(const void *left, const void *right) {
    const struct named *a = left, *b = right;
    int order = slice_cmp(a->name, b->name);
    return order ? order : (a->rule > b->rule) - (a->rule < b->rule);
}

static bool names_are_distinct(const struct rules *rules, struct diags *d) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct named *sorted = arena_alloc(&scratch, rules->count, sizeof *sorted);
    for (size_t i = 0; i < rules->count; i++)
        sorted[i] = (struct named){ rules->labels[i].name, i };
    qsort(sorted, rules->count, sizeof *sorted, by_name_then_place);

    bool distinct = true;
    for (size_t i = 1; i < rules->count; i++)
        if (slice_eq(sorted[i - 1].name, sorted[i].name))
            distinct =
                diag_error(d, dw_rule_span(rules->policy, sorted[i].rule),
                           "policy gives one @id to more than one rule: `%.*s` names rule "
                           "%zu and rule %zu; rename one of them",
                           SLICE_ARG(sorted[i].name), sorted[i - 1].rule + 1, sorted[i].rule + 1);
    return distinct;
}

bool rules_load(struct rules *out, const struct source *source, const char *home, struct diags *d) {
    (void)home;
    static const struct source none = { "(no policy)", { "", 0 } };
    struct dw_sources sources = {
        .policy = source ? source : &none,
        .action_schema = &box_action_schema,
        .event_schema = &box_event_schema,
    };
    *out = (struct rules){ .policy = dw_policy_load(&sources, d) };
    if (!out->policy)
        return false;
    label_rules(out);
    bool valid = dw_policy_validate(out->policy, d);
    return names_are_distinct(out, d) && valid;
}

void rules_free(struct rules *rules) {
    if (rules->policy)
        dw_policy_free(rules->policy);
    arena_free(&rules->arena);
    *rules = (struct rules){ 0 };
}
