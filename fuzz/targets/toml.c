/* The input is a TOML document. */
#include "config/toml/toml.h"

#include "base/text.h"
#include "fuzz.h"

#include <inttypes.h>
#include <math.h>

static void add_string(struct buf *out, struct slice s) {
    REQUIRE(utf8_valid_prefix(s) == s.len && s.ptr[s.len] == '\0');
    buf_add_char(out, '"');
    for (size_t i = 0; i < s.len; i++)
        if ((unsigned char)s.ptr[i] < ' ' || strchr("\"\\\x7f", s.ptr[i]))
            buf_printf(out, "\\u%04x", s.ptr[i]);
        else
            buf_add_char(out, s.ptr[i]);
    buf_add_char(out, '"');
}

static void require_within(struct span at) {
    REQUIRE((size_t)at.start + at.len <= at.source->text.len);
}

static void add_value(struct buf *out, const struct toml_value *v);

static void add_pairs(struct buf *out, const struct toml_value *table, char separator) {
    size_t count = 0;
    for (const struct toml_entry *e = toml_entries(table); e; e = e->next, count++) {
        require_within(e->at);
        REQUIRE(slice_has(e->key, '\0') || toml_get(table, e->key.ptr) == e->value);
        if (count)
            buf_add_char(out, separator);
        add_string(out, e->key);
        buf_add_char(out, '=');
        add_value(out, e->value);
    }
    REQUIRE(count == table->count);
}

static void add_value(struct buf *out, const struct toml_value *v) {
    require_within(v->at);
    REQUIRE(v->depth <= TOML_DEPTH_MAX);
    switch (v->type) {
    case TOML_STRING:
        add_string(out, v->text);
        break;
    case TOML_INTEGER:
        buf_printf(out, "%" PRId64, v->integer);
        break;
    case TOML_FLOAT:
        buf_printf(out, "%.17e", isnan(v->real) ? NAN : v->real);
        break;
    case TOML_BOOL:
        buf_add_str(out, v->boolean ? "true" : "false");
        break;
    case TOML_ARRAY:
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->count; i++) {
            add_value(out, v->items[i]);
            buf_add_char(out, ',');
        }
        buf_add_char(out, ']');
        break;
    case TOML_TABLE:
        buf_add_char(out, '{');
        add_pairs(out, v, ',');
        buf_add_char(out, '}');
        break;
    default:
        buf_add(out, v->text);
    }
}

/* Writes the document again, with every table inline. */
static bool rewrite(struct slice text, struct buf *out) {
    SCOPED(arena_free) struct arena a = { 0 };
    const struct source source = { "input", text };
    struct toml_error error;
    const struct toml_value *root = toml_parse(&a, &source, &error);
    if (root)
        add_pairs(out, root, '\n');
    else
        require_within(error.at);
    return root != NULL;
}

void fuzz_one(struct slice input) {
    SCOPED(buf_free) struct buf once = { 0 };
    SCOPED(buf_free) struct buf twice = { 0 };
    if (rewrite(input, &once))
        REQUIRE(rewrite(buf_slice(&once), &twice) && slice_eq(buf_slice(&once), buf_slice(&twice)));
}
