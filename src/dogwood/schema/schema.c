/* schema.c: questions about a loaded schema. */
#include "dogwood/schema/schema.h"

static int compare_declarations(const void *left, const void *right) {
    const struct dw_declaration *a = left, *b = right;
    int order = dw_uid_cmp(a->uid, b->uid);
    return order ? order : (a->span.start > b->span.start) - (a->span.start < b->span.start);
}

static int compare_key(const void *key, const void *item) {
    return dw_uid_cmp(*(const struct dw_uid *)key, ((const struct dw_declaration *)item)->uid);
}

void dw_table_sort(struct dw_table *table) {
    if (table->count)
        qsort(table->items, table->count, sizeof *table->items, compare_declarations);
}

const struct dw_declaration *dw_table_find(const struct dw_table *table, struct dw_uid uid) {
    if (table->count == 0)
        return NULL;
    return bsearch(&uid, table->items, table->count, sizeof *table->items, compare_key);
}

bool dw_table_below(const struct dw_table *table, const struct dw_declaration *member,
                    const struct dw_declaration *group) {
    if (!member || !group)
        return false;
    size_t bit = (size_t)(group - table->items);
    return member->ancestors[bit / 64] >> (bit % 64) & 1;
}

struct slice dw_name_tail(struct slice name) {
    size_t start = name.len;
    while (start > 0 && name.ptr[start - 1] != ':')
        start--;
    return start ? (struct slice){ name.ptr + start, name.len - start } : name;
}

bool dw_is_action_type(struct slice type) {
    return slice_is(dw_name_tail(type), "Action");
}

static int compare_choices(const void *left, const void *right) {
    return slice_cmp(*(const struct slice *)left, *(const struct slice *)right);
}

void dw_choices_sort(struct dw_declaration *type) {
    if (type->choice_count)
        qsort(type->choices, type->choice_count, sizeof *type->choices, compare_choices);
}

bool dw_entity_admits(const struct dw_declaration *type, struct slice id) {
    return type->choice_count == 0 ||
           bsearch(&id, type->choices, type->choice_count, sizeof id, compare_choices);
}

bool dw_schema_check_type(const struct dw_schema *schema, struct slice type, struct span at,
                          struct dw_report *report) {
    if (dw_schema_entity(schema, type))
        return true;
    if (dw_report_unseen(report, at))
        return false;
    /* Namespaces are left out of the comparison: a shared one makes any two names look close. */
    struct suggestion tail = { .typed = dw_name_tail(type) }, hint = { 0 };
    for (size_t i = 0; i < schema->entities.count; i++) {
        struct slice name = schema->entities.items[i].uid.type;
        suggestion_offer(&tail, dw_name_tail(name));
        if (tail.best.ptr == dw_name_tail(name).ptr)
            hint.best = name;
    }
    return dw_unknown(report, at, &hint, "unknown entity type `%.*s`", SLICE_ARG(type));
}

static bool check_action(const struct dw_schema *schema, struct dw_uid uid, struct span at,
                         struct dw_report *report) {
    if (dw_table_find(&schema->actions, uid))
        return true;
    if (dw_report_unseen(report, at))
        return false;
    SCOPED(buf_free) struct buf closest = { 0 };
    struct suggestion id = { .typed = uid.id };
    for (size_t i = 0; i < schema->actions.count; i++) {
        struct dw_uid each = schema->actions.items[i].uid;
        suggestion_offer(&id, each.id);
        if (id.best.ptr == each.id.ptr) {
            buf_truncate(&closest, 0);
            buf_printf(&closest, DW_UID_FORMAT, DW_UID_ARG(each));
        }
    }
    struct suggestion hint = { .best = buf_slice(&closest) };
    return dw_unknown(report, at, &hint, "unknown action `" DW_UID_FORMAT "`", DW_UID_ARG(uid));
}

bool dw_schema_check_uid(const struct dw_schema *schema, struct dw_uid uid, struct span at,
                         struct dw_report *report) {
    enum { LISTED_CHOICES = 8 };
    if (dw_is_action_type(uid.type))
        return check_action(schema, uid, at, report);
    const struct dw_declaration *type = dw_schema_entity(schema, uid.type);
    if (!type)
        return dw_schema_check_type(schema, uid.type, at, report);
    if (dw_entity_admits(type, uid.id))
        return true;
    if (dw_report_unseen(report, at))
        return false;
    SCOPED(buf_free) struct buf choices = { 0 };
    struct suggestion hint = { .typed = uid.id };
    for (size_t i = 0; i < type->choice_count; i++)
        suggestion_offer(&hint, type->choices[i]);
    for (size_t i = 0; !hint.best.len && i < type->choice_count && i < LISTED_CHOICES; i++)
        buf_printf(&choices, "%s`%.*s`", i ? ", " : "; its ids include ",
                   SLICE_ARG(type->choices[i]));
    return dw_unknown(report, at, &hint, "`%.*s` has no id `%.*s`%s", SLICE_ARG(uid.type),
                      SLICE_ARG(uid.id), buf_str(&choices));
}
