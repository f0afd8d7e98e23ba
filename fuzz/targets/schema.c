/* The input's sections are a Cedar schema, an event schema, a policy to validate against them, and
 * a library of macros. An empty event schema or library stands for the default one. */
#include "dogwood/engine.h"
#include "dogwood/program.h"
#include "fuzz.h"

static void check_type(const struct dw_type *type, size_t *budget) {
    if (!type || !*budget)
        return;
    --*budget;
    REQUIRE(type->kind != DW_NULL || type->open); /* Every name is resolved. */
    REQUIRE((type->kind == DW_SET) == (type->element != NULL));
    check_type(type->element, budget);
    for (size_t i = 0; i < type->count; i++) {
        REQUIRE(dw_type_attribute(type, type->attributes[i].name) == &type->attributes[i]);
        check_type(type->attributes[i].type, budget);
    }
}

/* Each declaration can be found by its name, and lies below its parents and all that they do. */
static void check_table(const struct dw_table *table) {
    size_t budget = 1000; /* Common types can double a type's size with each line. */
    for (size_t i = 0; i < table->count; i++) {
        const struct dw_declaration *d = &table->items[i];
        REQUIRE(dw_table_find(table, d->uid) == d);
        check_type(d->type, &budget);
        check_type(d->tags, &budget);
        for (size_t k = 0; k < d->choice_count; k++)
            REQUIRE(dw_entity_admits(d, d->choices[k]));
        for (size_t k = 0; k < d->parent_count; k++) {
            const struct dw_declaration *parent = d->parents[k].target;
            REQUIRE(dw_table_below(table, d, parent));
            for (size_t n = 0; n < table->count; n++)
                REQUIRE(!dw_table_below(table, parent, &table->items[n]) ||
                        dw_table_below(table, d, &table->items[n]));
        }
    }
}

void fuzz_one(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    const struct source actions = { "actions", fuzz_section(&a, &input) };
    const struct source events = { "events", fuzz_section(&a, &input) };
    const struct source rules = { "policy", fuzz_section(&a, &input) };
    const struct source macros = { "macros", input };
    const struct dw_sources sources = { &rules, &actions, events.text.len ? &events : NULL,
                                        macros.text.len ? &macros : NULL };
    struct dw_policy *p = dw_policy_load(&sources, &d);
    require_complaints(&d, p && dw_policy_validate(p, &d));
    if (!p)
        return;
    check_table(&p->schema.entities);
    check_table(&p->schema.actions);
    check_table(&p->schema.commons);
    for (size_t i = 0; i < p->events.kind_count; i++)
        REQUIRE(dw_events_kind(&p->events, p->events.kinds[i].name) == &p->events.kinds[i]);
    dw_engine_free(dw_engine_new(p, 1));
    dw_policy_free(p);
}
