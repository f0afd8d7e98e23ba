#include "config/fields.h"

#include "config/loader.h"

enum { KEY_MAX = 256, METHOD_MAX = 32 };

static const char *const sources[FIELD_SOURCES] = { "body.", "query.", "header." };
static const char *const types[FIELD_TYPES] = { "Long", "String", "Bool" };

bool is_policy_word(const char *name) {
    static const char *const reserved[] = { "true", "false", "if",   "then", "else",
                                            "in",   "is",    "like", "has",  "__cedar" };
    for (size_t i = 0; i < COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return true;
    return false;
}

static void read_name(struct loader *l, const struct toml_entry *e, struct field_config *out) {
    out->name = e->key.ptr;
    bool usable =
        is_word(out->name, ALPHANUMERIC "_", FIELD_NAME_MAX) && !strchr("0123456789", out->name[0]);
    if (!usable || is_policy_word(out->name))
        load_error(l, e->at,
                   "a rule could not spell `fields.%s`; use letters, digits and `_`, with no digit "
                   "first, and no word of the policy language",
                   out->name);
}

static bool has_empty_step(const char *path) {
    return path[0] == '.' || strstr(path, "..") || slice_ends(slice_of(path), SLICE("."));
}

static void read_from(struct loader *l, const struct toml_value *v, struct field_config *out) {
    for (size_t i = 0; i < FIELD_SOURCES && !out->key; i++) {
        struct slice rest = v->text;
        if (slice_skip(&rest, slice_of(sources[i]))) {
            out->source = (enum field_source)i;
            out->key = rest.ptr;
        }
    }
    if (!out->key || !is_word(out->key, ALPHANUMERIC "_-.$@:", KEY_MAX) ||
        !strpbrk(out->key, ALPHANUMERIC) || has_empty_step(out->key))
        load_error(l, v->at,
                   "expected where the value is; write \"body.amount\", \"body.items.0.price\", "
                   "\"query.NAME\" or \"header.NAME\", say");
}

static void read_type(struct loader *l, const struct toml_value *v, struct field_config *out) {
    while (out->type < FIELD_TYPES && !slice_is(v->text, types[out->type]))
        out->type++;
    if (out->type == FIELD_TYPES)
        load_error(l, v->at, "unknown type; write \"Long\", \"String\" or \"Bool\"");
}

static void read_method(struct loader *l, const struct toml_value *v, struct field_config *out) {
    out->method = v ? v->text.ptr : NULL;
    if (v && !is_word(out->method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-", METHOD_MAX))
        load_error(l, v->at, "expected one method in upper case; write \"POST\", say");
}

static void read_destinations(struct loader *l, const struct toml_value *list,
                              struct field_config *out) {
    if (list->count == 0)
        load_error(l, list->at, "`destinations` is empty; name where the requests go");
    for (size_t i = 0; i < list->count; i++) {
        struct destination fresh;
        struct err e;
        if (destination_parse(l->arena, list->items[i]->text, &fresh, &e))
            *ARENA_PUSH(l->arena, out->destinations, out->destination_count) = fresh;
        else
            load_error(l, list->items[i]->at, "%s", e.msg);
    }
}

void fields_read(struct loader *l, const struct toml_value *tables, struct gateway_config *out) {
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next) {
        if (out->field_count == FIELDS_MAX) {
            load_error(l, e->at, "a box is limited to %d fields; remove some", FIELDS_MAX);
            return;
        }
        struct field_config *field = ARENA_PUSH(l->arena, out->fields, out->field_count);
        read_name(l, e, field);
        read_destinations(l, toml_get(e->value, "destinations"), field);
        read_method(l, toml_get(e->value, "method"), field);
        read_from(l, toml_get(e->value, "from"), field);
        read_type(l, toml_get(e->value, "type"), field);
    }
}
