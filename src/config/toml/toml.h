/* toml.h: TOML 1.0, strictly. The text is not trusted. Parsing stops at the first fault. */
#pragma once

#include "base/diag.h"
#include "base/err.h"

enum {
    TOML_BYTES_MAX = 1 << 20,
    TOML_DEPTH_MAX = 64, /* Of tables and arrays within each other, however they are written. */
};

enum toml_type {
    TOML_STRING,
    TOML_INTEGER,
    TOML_FLOAT,
    TOML_BOOL,
    TOML_DATETIME,
    TOML_DATETIME_LOCAL,
    TOML_DATE_LOCAL,
    TOML_TIME_LOCAL,
    TOML_ARRAY,
    TOML_TABLE,
};

/* How a table or array came to be, which decides what may still be added to it. */
enum toml_origin { TOML_LITERAL, TOML_IMPLIED, TOML_HEADER, TOML_DOTTED };

struct toml_value {
    enum toml_type type;
    enum toml_origin origin;
    unsigned depth;
    struct span at; /* For a table that is not inline, the key that names it. */
    size_t count;   /* Of an array's items or a table's entries. */
    union {
        /* A NUL follows it, and a string may hold others. Every line break in a multi-line string
         * is "\n". A date or time is RFC 3339 text with a capital T and Z. */
        struct slice text;
        int64_t integer;
        double real;
        bool boolean;
        struct toml_value **items;
        struct {
            struct toml_entry *first, *last; /* In order of appearance. */
            struct toml_entry *index;
        };
    };
};

struct toml_entry {
    struct slice key; /* A NUL follows it, and it may hold others. */
    struct span at;
    struct toml_value *value;
    struct toml_entry *next;
    struct toml_entry *branches[4]; /* The table's index: a trie over the hashes of keys. */
};

/* The message never quotes a value, so the caller decides whether the line is fit to show. */
struct toml_error {
    struct span at;
    struct err why;
};

/* The root table, in `a`, or null. Its spans point at `source`; its text is copied. */
MUST_USE struct toml_value *toml_parse(struct arena *a, const struct source *source,
                                       struct toml_error *error);

/* Null if there is no such key, or if `table` is null or no table, so calls may be chained. */
const struct toml_value *toml_get(const struct toml_value *table, const char *key);

/* The first entry, under the same terms. */
const struct toml_entry *toml_entries(const struct toml_value *table);

const char *toml_type_name(enum toml_type type); /* With its article: "an array". */
