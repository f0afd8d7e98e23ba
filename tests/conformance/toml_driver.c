/* toml_driver.c: reads TOML on standard input and writes it as the tagged JSON of toml-test.
 * Exits 2 if the parser refuses it. */
#include "base/io.h"
#include "config/toml/toml.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

static json_t *scalar_text(const struct toml_value *v) {
    switch (v->type) {
    case TOML_INTEGER:
        return json_sprintf("%" PRId64, v->integer);
    case TOML_FLOAT:
        return json_sprintf("%.17g", v->real);
    case TOML_BOOL:
        return json_string(v->boolean ? "true" : "false");
    default:
        return json_stringn(v->text.ptr, v->text.len);
    }
}

static json_t *tagged(const struct toml_value *v) {
    static const char *const tags[] = {
        [TOML_STRING] = "string",         [TOML_INTEGER] = "integer",
        [TOML_FLOAT] = "float",           [TOML_BOOL] = "bool",
        [TOML_DATETIME] = "datetime",     [TOML_DATETIME_LOCAL] = "datetime-local",
        [TOML_DATE_LOCAL] = "date-local", [TOML_TIME_LOCAL] = "time-local",
    };
    if (v->type == TOML_ARRAY) {
        json_t *array = json_array();
        for (size_t i = 0; i < v->count; i++)
            json_array_append_new(array, tagged(v->items[i]));
        return array;
    }
    if (v->type == TOML_TABLE) {
        json_t *object = json_object();
        for (const struct toml_entry *e = toml_entries(v); e; e = e->next)
            json_object_setn_new(object, e->key.ptr, e->key.len, tagged(e->value));
        return object;
    }
    return json_pack("{ss so}", "type", tags[v->type], "value", scalar_text(v));
}

int main(void) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(arena_free) struct arena a = { 0 };
    if (!read_all(STDIN_FILENO, TOML_BYTES_MAX, &text))
        die("read standard input: %m");
    struct source source = { "input", buf_slice(&text) };
    struct toml_error error;
    const struct toml_value *root = toml_parse(&a, &source, &error);
    if (!root) {
        say("%s", error.why.msg);
        return 2;
    }
    json_t *json = tagged(root);
    int written = json_dumpf(json, stdout, JSON_COMPACT);
    json_decref(json);
    return written < 0;
}
