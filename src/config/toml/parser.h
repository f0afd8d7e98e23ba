/* parser.h: what the files of the TOML parser share. */
#pragma once

#include "config/toml/toml.h"

struct parser {
    struct arena *arena;
    const struct source *source;
    struct slice rest; /* Well-formed UTF-8 whose only controls are tab, LF and CRLF. */
    struct toml_error *error;
};

/* The next byte, or NUL at the end. */
static inline char parser_peek(const struct parser *p) {
    return p->rest.len ? p->rest.ptr[0] : '\0';
}

static inline uint32_t parser_offset(const struct parser *p) {
    return (uint32_t)(p->source->text.len - p->rest.len);
}

static inline struct span parser_since(const struct parser *p, uint32_t start) {
    return (struct span){ p->source, start, parser_offset(p) - start };
}

static inline struct span parser_here(const struct parser *p) {
    return parser_since(p, parser_offset(p));
}

static inline bool parser_newline(struct parser *p) {
    return slice_skip(&p->rest, SLICE("\n")) || slice_skip(&p->rest, SLICE("\r\n"));
}

static inline void parser_blanks(struct parser *p) {
    while (slice_skip(&p->rest, SLICE(" ")) || slice_skip(&p->rest, SLICE("\t")))
        continue;
}

/* False, for `return parser_fail(...)`. */
#define parser_fail(p, where, ...) \
    ((p)->error->at = (where), err_set(&(p)->error->why, __VA_ARGS__))

/* Consumes a string in any of the four styles. The next byte is a quote. */
MUST_USE bool toml_read_string(struct parser *p, struct slice *out);

/* Consumes a boolean, number, date or time. */
MUST_USE bool toml_read_scalar(struct parser *p, struct toml_value *out);

struct toml_value *toml_find(const struct toml_value *table, struct slice key);

/* The key must be new to the table. */
void toml_insert(struct arena *a, struct toml_value *table, struct slice key, struct span at,
                 struct toml_value *value);
