/* The structure of a document: keys, headers, arrays and inline tables. */
#include "base/text.h"
#include "config/toml/parser.h"

#include <ctype.h>

struct key {
    struct slice name;
    struct span at;
};

static bool read_value(struct parser *p, struct toml_value *out);

/* No part of the grammar admits these, so one pass spares every other the check. */
static bool check_characters(struct parser ahead) {
    while (ahead.rest.len) {
        struct span at = parser_here(&ahead);
        uint32_t c;
        if (parser_newline(&ahead))
            continue;
        if (!utf8_next(&ahead.rest, &c))
            return parser_fail(&ahead, at, "expected UTF-8; save the file in that encoding");
        if ((c < ' ' && c != '\t') || c == 0x7f)
            return parser_fail(&ahead, at,
                               "a control character is not allowed; remove it, or in a \"string\" "
                               "write \\u%04X",
                               c);
    }
    return true;
}

static void skip_to_line_end(struct parser *p) {
    parser_blanks(p);
    if (parser_peek(p) != '#')
        return;
    struct slice comment = { p->rest.ptr, 0 };
    while (comment.len < p->rest.len && !strchr("\r\n", p->rest.ptr[comment.len]))
        comment.len++;
    slice_skip(&p->rest, comment);
}

static void skip_empty_lines(struct parser *p) {
    do
        skip_to_line_end(p);
    while (parser_newline(p));
}

static bool at_quote(const struct parser *p) {
    return parser_peek(p) == '"' || parser_peek(p) == '\'';
}

/* A value that will lie in `parent`, or null if that is too deep. */
static struct toml_value *make_value(struct parser *p, const struct toml_value *parent,
                                     struct span at) {
    if (parent->depth >= TOML_DEPTH_MAX) {
        (void)parser_fail(p, at, "values may nest at most %d deep; flatten this", TOML_DEPTH_MAX);
        return NULL;
    }
    struct toml_value *v = arena_alloc(p->arena, 1, sizeof *v);
    v->depth = parent->depth + 1;
    v->at = at;
    return v;
}

static struct toml_value *add_member(struct parser *p, struct toml_value *table, struct key key,
                                     enum toml_type type, enum toml_origin origin) {
    struct toml_value *v = make_value(p, table, key.at);
    if (v) {
        v->type = type;
        v->origin = origin;
        toml_insert(p->arena, table, key.name, key.at, v);
    }
    return v;
}

static struct toml_value *add_item(struct parser *p, struct toml_value *array, struct span at) {
    struct toml_value *v = make_value(p, array, at);
    if (v)
        *ARENA_PUSH(p->arena, array->items, array->count) = v;
    return v;
}

static bool fail_defined(struct parser *p, struct key key, const struct toml_value *old) {
    unsigned line = 1;
    for (uint32_t i = 0; i < old->at.start; i++)
        line += p->source->text.ptr[i] == '\n';
    return parser_fail(p, key.at, "this key is already defined on line %u, as %s; %s", line,
                       toml_type_name(old->type),
                       old->type == TOML_TABLE ? "put all of the table's keys there"
                                               : "remove or rename one of the two");
}

/* simple-key = quoted-key / 1*( ALPHA / DIGIT / "-" / "_" ) */
static bool read_simple_key(struct parser *p, struct key *out) {
    parser_blanks(p);
    uint32_t start = parser_offset(p);
    if (slice_starts(p->rest, SLICE("\"\"\"")) || slice_starts(p->rest, SLICE("'''")))
        return parser_fail(p, parser_here(p), "a key cannot be a multi-line string; use one quote");
    if (at_quote(p)) {
        if (!toml_read_string(p, &out->name))
            return false;
    } else {
        struct slice bare = { p->rest.ptr, 0 };
        while (bare.len < p->rest.len &&
               (isalnum((unsigned char)bare.ptr[bare.len]) || strchr("-_", bare.ptr[bare.len])))
            bare.len++;
        if (bare.len == 0)
            return parser_fail(p, parser_here(p),
                               "expected a key; write it with letters, digits, `-` and `_`, or "
                               "put it in \"quotes\"");
        slice_skip(&p->rest, bare);
        out->name = arena_copy(p->arena, bare);
    }
    out->at = parser_since(p, start);
    parser_blanks(p);
    return true;
}

/* Steps from *table into `key`, a leading part of a header (TOML_IMPLIED) or of a dotted key
 * (TOML_DOTTED). */
static bool descend(struct parser *p, struct toml_value **table, struct key key,
                    enum toml_origin origin) {
    struct toml_value *next = toml_find(*table, key.name);
    if (!next) {
        *table = add_member(p, *table, key, TOML_TABLE, origin);
        return *table != NULL;
    }
    if (next->origin == TOML_LITERAL || (origin == TOML_DOTTED && next->origin == TOML_HEADER))
        return fail_defined(p, key, next);
    if (origin == TOML_DOTTED)
        next->origin = TOML_DOTTED;
    *table = next->type == TOML_ARRAY ? next->items[next->count - 1] : next;
    return true;
}

/* key = simple-key *( "." simple-key ). Leaves *table at the one that holds the last part. */
static bool read_key(struct parser *p, struct toml_value **table, enum toml_origin origin,
                     struct key *last) {
    while (read_simple_key(p, last)) {
        if (!slice_skip(&p->rest, SLICE(".")))
            return true;
        if (!descend(p, table, *last, origin))
            return false;
    }
    return false;
}

/* pair = key "=" value */
static bool read_pair(struct parser *p, struct toml_value *table) {
    struct key key;
    if (!read_key(p, &table, TOML_DOTTED, &key))
        return false;
    if (!slice_skip(&p->rest, SLICE("=")))
        return parser_fail(p, parser_here(p), "expected `=` after the key; write key = \"value\"");
    const struct toml_value *old = toml_find(table, key.name);
    if (old)
        return fail_defined(p, key, old);
    parser_blanks(p);
    struct toml_value *v = add_member(p, table, key, TOML_STRING, TOML_LITERAL);
    return v && read_value(p, v);
}

/* array = "[" [ value *( "," value ) [ "," ] ] "]", over any number of lines */
static bool read_array(struct parser *p, struct toml_value *array) {
    array->type = TOML_ARRAY;
    for (skip_empty_lines(p); !slice_skip(&p->rest, SLICE("]")); skip_empty_lines(p)) {
        if (p->rest.len == 0)
            return parser_fail(p, array->at, "this array is not closed; add `]` at its end");
        struct toml_value *item = add_item(p, array, parser_here(p));
        if (!item || !read_value(p, item))
            return false;
        struct span after = parser_here(p);
        skip_empty_lines(p);
        if (!slice_skip(&p->rest, SLICE(",")) && parser_peek(p) != ']')
            return parser_fail(p, after, "expected `,` or `]` after an item of the array; add one");
    }
    return true;
}

/* inline-table = "{" [ pair *( "," pair ) ] "}", on one line */
static bool read_inline_table(struct parser *p, struct toml_value *table) {
    table->type = TOML_TABLE;
    parser_blanks(p);
    if (slice_skip(&p->rest, SLICE("}")))
        return true;
    do {
        parser_blanks(p);
        if (parser_peek(p) == '}')
            return parser_fail(p, parser_here(p), "expected a key; remove the `,` before `}`");
        if (strchr("\r\n#", parser_peek(p)))
            return parser_fail(p, parser_here(p),
                               "an inline table must end on the line where it begins; join the "
                               "lines, or give the table a [header]");
        if (!read_pair(p, table))
            return false;
        parser_blanks(p);
    } while (slice_skip(&p->rest, SLICE(",")));
    return slice_skip(&p->rest, SLICE("}")) ||
           parser_fail(p, parser_here(p),
                       "expected `,` or `}` in the inline table; add one, on this line");
}

static bool read_value(struct parser *p, struct toml_value *out) {
    uint32_t start = parser_offset(p);
    out->at = parser_here(p);
    bool ok = at_quote(p)                        ? toml_read_string(p, &out->text)
              : slice_skip(&p->rest, SLICE("[")) ? read_array(p, out)
              : slice_skip(&p->rest, SLICE("{")) ? read_inline_table(p, out)
                                                 : toml_read_scalar(p, out);
    out->at = parser_since(p, start);
    return ok;
}

/* header = "[" key "]" / "[[" key "]]", after its first bracket. *table goes from the root to the
 * table that the header opens. */
static bool read_header(struct parser *p, struct toml_value **table) {
    bool repeats = slice_skip(&p->rest, SLICE("["));
    const char *closing = repeats ? "]]" : "]";
    struct key key;
    if (!read_key(p, table, TOML_IMPLIED, &key))
        return false;
    if (!slice_skip(&p->rest, slice_of(closing)))
        return parser_fail(p, parser_here(p), "expected `%s` to end the header; add it", closing);

    struct toml_value *v = toml_find(*table, key.name);
    if (!v)
        v = add_member(p, *table, key, repeats ? TOML_ARRAY : TOML_TABLE, TOML_HEADER);
    else if (repeats ? v->type != TOML_ARRAY || v->origin != TOML_HEADER
                     : v->origin != TOML_IMPLIED)
        return fail_defined(p, key, v);
    if (v && repeats)
        v = add_item(p, v, key.at);
    if (!v)
        return false;
    v->type = TOML_TABLE;
    v->origin = TOML_HEADER;
    v->at = key.at;
    *table = v;
    return true;
}

static bool read_document(struct parser *p, struct toml_value *root) {
    struct toml_value *table = root;
    for (skip_empty_lines(p); p->rest.len; skip_empty_lines(p)) {
        bool header = slice_skip(&p->rest, SLICE("["));
        if (header)
            table = root;
        if (!(header ? read_header(p, &table) : read_pair(p, table)))
            return false;
        skip_to_line_end(p);
        if (p->rest.len && !parser_newline(p))
            return parser_fail(p, parser_here(p),
                               "expected the end of the line; move this to a line of its own, or "
                               "begin a comment with `#`");
    }
    return true;
}

/* Where the fault lies at a character that looks like the right one, "expected" would baffle. */
static void explain_lookalike(const struct source *source, struct toml_error *error) {
    static const char curly[] = "this is a curly quote; replace it and its partner with \"";
    static const char *const lookalikes[][2] = {
        { "\u00a0", "this is a no-break space; replace it with an ordinary space" },
        { "\u2018", curly },
        { "\u2019", curly },
        { "\u201c", curly },
        { "\u201d", curly },
    };
    struct slice rest = { source->text.ptr + error->at.start, source->text.len - error->at.start };
    for (size_t i = 0; i < COUNT(lookalikes); i++)
        if (slice_starts(rest, slice_of(lookalikes[i][0])))
            err_format(&error->why, "%s", lookalikes[i][1]);
    if (slice_starts(rest, SLICE("\r")) && !slice_starts(rest, SLICE("\r\n")))
        err_format(&error->why, "this line ends in CR alone; save the file with LF or CR LF");
}

struct toml_value *toml_parse(struct arena *a, const struct source *source,
                              struct toml_error *error) {
    struct parser p = { .arena = a, .source = source, .rest = source->text, .error = error };
    if (source->text.len > TOML_BYTES_MAX) {
        (void)parser_fail(&p, parser_here(&p), "the file is over the limit of %d bytes; shorten it",
                          TOML_BYTES_MAX);
        return NULL;
    }
    slice_skip(&p.rest, SLICE("\xef\xbb\xbf"));
    struct toml_value *root = arena_alloc(a, 1, sizeof *root);
    root->type = TOML_TABLE;
    root->origin = TOML_HEADER;
    root->at = parser_here(&p);
    if (check_characters(p) && read_document(&p, root))
        return root;
    explain_lookalike(source, error);
    return NULL;
}
