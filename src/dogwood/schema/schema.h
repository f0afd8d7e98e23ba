/* schema.h: a Cedar schema: the entity types, and the actions with the requests they apply to. */
#pragma once

#include "dogwood/report.h"
#include "dogwood/schema/type.h"

/* What entity types, actions and common types have alike. Only an action has an id. */
struct dw_declaration {
    struct dw_uid uid; /* With its namespace. */
    struct slice space;
    struct span span;
    struct dw_reference *parents;
    size_t parent_count;
    uint64_t *ancestors; /* A bit for each declaration of the same table. */

    struct dw_type *type;  /* An entity's attributes, an action's context, or a common type. */
    struct dw_type *tags;  /* Null if the entity has none. */
    struct slice *choices; /* The ids of an enumerated entity type, in order. */
    size_t choice_count;
    struct dw_reference *principals, *resources; /* An action applies to these. */
    size_t principal_count, resource_count;
};

struct dw_reference {
    struct dw_uid written;
    struct span span;
    const struct dw_declaration *target;
};

struct dw_table {
    struct dw_declaration *items; /* In order of name. */
    size_t count;
};

/* `entities` also holds each namespace's `Action` type. */
struct dw_schema {
    struct dw_table entities, actions, commons;
};

/* The schema lives in `a` and borrows the source. */
MUST_USE bool dw_schema_load(const struct source *source, struct arena *a, struct dw_report *report,
                             struct dw_schema *out);

/* The first half of loading. It leaves each named type as DW_NULL, with the name as written. */
MUST_USE bool dw_schema_parse(const struct source *source, struct arena *a,
                              struct dw_report *report, struct dw_schema *out);

void dw_table_sort(struct dw_table *table);
void dw_choices_sort(struct dw_declaration *type);
const struct dw_declaration *dw_table_find(const struct dw_table *table, struct dw_uid uid);

static inline const struct dw_declaration *dw_schema_entity(const struct dw_schema *schema,
                                                            struct slice type) {
    return dw_table_find(&schema->entities, (struct dw_uid){ .type = type });
}

/* Whether `group` is an ancestor of `member`. dw_table_within also accepts `member` itself. Either
 * may be null, which gives false. */
bool dw_table_below(const struct dw_table *table, const struct dw_declaration *member,
                    const struct dw_declaration *group);

static inline bool dw_table_within(const struct dw_table *table,
                                   const struct dw_declaration *member,
                                   const struct dw_declaration *group) {
    return (member && member == group) || dw_table_below(table, member, group);
}

bool dw_is_action_type(struct slice type);

/* False only if the type is enumerated and does not list the id. */
bool dw_entity_admits(const struct dw_declaration *type, struct slice id);

/* Each reports an undeclared name, suggesting a declared one. */
bool dw_schema_check_type(const struct dw_schema *schema, struct slice type, struct span at,
                          struct dw_report *report);
bool dw_schema_check_uid(const struct dw_schema *schema, struct dw_uid uid, struct span at,
                         struct dw_report *report);

/* The part of a qualified name after its last `::`. */
struct slice dw_name_tail(struct slice name);
