#include "dogwood/syntax/parser.h"

enum { SHOWN_TOKEN_BYTES = 40 };

static struct span span_of(const struct dw_parser *p, struct slice text) {
    return (struct span){ p->source, text.ptr ? text.ptr - p->source->text.ptr : 0, text.len };
}

static void restart(struct dw_parser *p, const char *from) {
    struct slice text = p->source->text;
    p->rest = (struct slice){ from, text.len - (size_t)(from - text.ptr) };
    p->consumed = from;
    p->token = dw_lex(&p->rest);
}

bool dw_parser_open(struct dw_parser *p, const struct source *source, struct arena *a,
                    struct dw_report *report) {
    *p = (struct dw_parser){ .source = source, .arena = a, .report = report };
    struct slice text = source->text;
    if (text.len > DW_MAX_SOURCE_BYTES)
        return dw_error(report, ((struct span){ source, 0, 0 }),
                        "the file is larger than the limit of %d MiB", DW_MAX_SOURCE_BYTES >> 20);
    size_t valid = utf8_valid_prefix(text);
    if (text.len >= 2 && (!text.ptr[0] || !text.ptr[1])) /* UTF-16 with no byte order mark. */
        valid = 0;
    if (valid < text.len)
        return dw_error(report, ((struct span){ source, valid, 1 }),
                        "this is not UTF-8; save the file in that encoding");
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    if (text.len)
        restart(p, text.ptr);
    return true;
}

/* A missing quote turns the text after it inside out, so the error shows up somewhere else. */
static struct slice runaway_string(const struct dw_parser *p) {
    if (p->long_string.len)
        return p->long_string;
    bool runs_away = p->token.kind == DW_TOKEN_UNCLOSED ||
                     (p->token.kind == DW_TOKEN_STRING && slice_has(p->token.text, '\n'));
    return runs_away ? p->token.text : SLICE("");
}

void dw_fail(struct dw_parser *p, struct span at, const struct suggestion *hint, const char *fmt,
             ...) {
    if (p->failed)
        return;
    p->long_string = runaway_string(p);
    if (p->long_string.len) {
        dw_report_add(p->report, span_of(p, p->long_string), NULL,
                      "this string does not end on its line; add the closing `\"`");
    } else {
        va_list ap;
        va_start(ap, fmt);
        dw_report_vadd(p->report, at, hint, fmt, ap);
        va_end(ap);
    }
    p->failed = true;
    p->culprit = p->token;
    p->token = (struct dw_token){ .text = { p->token.text.ptr, 0 } };
    p->rest.len = 0;
}

bool dw_parser_settle(struct dw_parser *p, struct span start,
                      bool (*begins)(const struct dw_parser *p)) {
    struct slice string = p->long_string;
    p->long_string = SLICE("");
    if (!p->failed)
        return true;
    if (p->nodes > DW_MAX_NODES)
        return false;
    p->failed = false;
    if (string.len) {
        const char *line_end = memchr(string.ptr, '\n', string.len);
        restart(p, line_end ? line_end : string.ptr + string.len);
    } else if (p->culprit.kind != DW_TOKEN_END) {
        restart(p, p->culprit.text.ptr);
        p->token.starts_line = p->culprit.starts_line;
    }
    bool after_semicolon = false;
    while (
        p->token.kind != DW_TOKEN_END &&
        !(dw_here(p).start > start.start && (after_semicolon || p->token.starts_line) && begins(p)))
        after_semicolon = slice_is(dw_advance(p).text, ";");
    p->long_string = SLICE("");
    return false;
}

static bool next_word(struct slice *words, struct slice *word) {
    return slice_cut(words, ' ', word) || (words->len && slice_take(words, words->len, word));
}

bool dw_word_among(struct slice word, const char *words) {
    for (struct slice rest = slice_of(words), each; next_word(&rest, &each);)
        if (slice_eq(each, word))
            return true;
    return false;
}

void dw_words_offer(struct suggestion *s, const char *words) {
    for (struct slice rest = slice_of(words), each; next_word(&rest, &each);)
        if (!slice_eq(each, s->typed))
            suggestion_offer(s, each);
}

/* What to write instead of a habit from another language. */
static const char *advice_for(struct slice found) {
    static const struct {
        const char *found, *advice;
    } habits[] = {
        { "=", "; compare with `==`" },
        { "& and", "; join conditions with `&&`" },
        { "| or", "; write alternatives with `||`" },
        { "/ %", "; there is no division, and a comment begins with `//`" },
        { "#", "; a comment begins with `//`" },
        { "' \u201c \u201d \u2018 \u2019", "; put a string in straight double quotes" },
    };
    for (size_t i = 0; i < COUNT(habits); i++)
        if (dw_word_among(found, habits[i].found))
            return habits[i].advice;
    return "";
}

void dw_expected(struct dw_parser *p, const char *what, const char *words) {
    if (p->token.kind == DW_TOKEN_END) {
        dw_fail(p, span_of(p, (struct slice){ p->consumed, 0 }), NULL,
                "expected %s, but the file ends", what);
        return;
    }
    struct suggestion hint = { .typed = p->token.text };
    const char *advice = advice_for(p->token.text);
    if (words && p->token.kind == DW_TOKEN_NAME && !*advice)
        dw_words_offer(&hint, words);
    SCOPED(buf_free) struct buf found = { 0 };
    text_add_inert(&found, p->token.text, SHOWN_TOKEN_BYTES);
    dw_fail(p, dw_here(p), &hint, "expected %s, found `%s`%s", what, buf_str(&found), advice);
}

struct dw_token dw_peek(const struct dw_parser *p, unsigned ahead) {
    struct dw_token token = p->token;
    for (struct slice rest = p->rest; ahead > 0 && token.kind != DW_TOKEN_END; ahead--)
        token = dw_lex(&rest);
    return token;
}

struct dw_token dw_advance(struct dw_parser *p) {
    struct dw_token token = p->token;
    if (token.kind == DW_TOKEN_END)
        return token;
    p->long_string = runaway_string(p);
    p->consumed = token.text.ptr + token.text.len;
    p->token = dw_lex(&p->rest);
    return token;
}

bool dw_accept(struct dw_parser *p, const char *text) {
    if (!dw_at(p, text))
        return false;
    dw_advance(p);
    return true;
}

void dw_expect(struct dw_parser *p, const char *text) {
    if (dw_accept(p, text) || p->failed)
        return;
    if (*text == ';' && p->token.starts_line) {
        dw_fail(p, span_of(p, (struct slice){ p->consumed, 0 }), NULL, "expected `;` here");
        return;
    }
    SCOPED(drop_str) char *what = xformat("`%s`", text);
    dw_expected(p, what, text);
}

bool dw_list_next(struct dw_parser *p, size_t seen, const char *closer, bool trailing_comma) {
    if (dw_accept(p, closer) || p->failed)
        return false;
    if (seen == 0)
        return true;
    if (dw_accept(p, ","))
        return !(trailing_comma && dw_accept(p, closer));
    SCOPED(drop_str) char *what = xformat("`,` or `%s`", closer);
    dw_expected(p, what, NULL);
    return false;
}

bool dw_has_room(struct dw_parser *p, size_t count, size_t limit, const char *what) {
    if (count >= limit)
        dw_fail(p, dw_here(p), NULL, "this passes the limit of %zu %s", limit, what);
    return count < limit;
}

struct span dw_here(const struct dw_parser *p) {
    return span_of(p, p->token.text);
}

struct span dw_since(const struct dw_parser *p, struct span start) {
    uint32_t end = span_of(p, (struct slice){ p->consumed, 0 }).start;
    start.len = end > start.start ? end - start.start : 0;
    return start;
}

static void limit_name(struct dw_parser *p, size_t length) {
    if (length > DW_MAX_NAME_BYTES)
        dw_fail(p, dw_here(p), NULL, "this passes the limit of %d bytes in a name",
                DW_MAX_NAME_BYTES);
}

struct slice dw_take_name(struct dw_parser *p) {
    limit_name(p, p->token.text.len);
    return dw_advance(p).text;
}

struct slice dw_parse_name(struct dw_parser *p, const char *what) {
    if (p->token.kind != DW_TOKEN_NAME)
        dw_expected(p, what, NULL);
    return dw_take_name(p);
}

struct slice dw_parse_string(struct dw_parser *p) {
    return dw_parse_runs(p, false).runs[0];
}

struct dw_pattern dw_parse_runs(struct dw_parser *p, bool is_pattern) {
    struct dw_pattern decoded;
    struct slice bad;
    if (p->token.kind != DW_TOKEN_STRING) {
        dw_expected(p, "a string in double quotes", NULL);
    } else if (!dw_unescape(p->arena, p->token.text, is_pattern, &decoded, &bad)) {
        if (slice_is(bad, "\r"))
            dw_fail(p, span_of(p, bad), NULL, "write a carriage return in a string as `\\r`");
        dw_fail(p, span_of(p, bad), NULL, "`%.*s` is not an escape; write `\\\\` for a backslash",
                SLICE_ARG(bad));
    } else {
        dw_advance(p);
        return decoded;
    }
    return (struct dw_pattern){ arena_alloc(p->arena, 1, sizeof(struct slice)), 1 };
}

struct slice dw_parse_key(struct dw_parser *p, const char *what) {
    return p->token.kind == DW_TOKEN_STRING ? dw_parse_string(p) : dw_parse_name(p, what);
}

bool dw_is_keyword(struct slice name) {
    return dw_word_among(name, "true false if then else in is like has");
}

struct slice dw_parse_type_word(struct dw_parser *p, const char *what) {
    if (dw_is_keyword(p->token.text) || dw_at(p, "__cedar"))
        dw_fail(p, dw_here(p), NULL, "expected %s, but `%.*s` is reserved", what,
                SLICE_ARG(p->token.text));
    return dw_parse_name(p, what);
}

struct slice dw_parse_qualified(struct dw_parser *p, const char *what) {
    SCOPED(buf_free) struct buf name = { 0 };
    buf_add(&name, dw_parse_type_word(p, what));
    while (dw_at(p, "::") && dw_peek(p, 1).kind == DW_TOKEN_NAME) {
        buf_add(&name, dw_advance(p).text);
        limit_name(p, name.len + p->token.text.len);
        buf_add(&name, dw_parse_type_word(p, what));
    }
    return arena_copy(p->arena, buf_slice(&name));
}

struct slice dw_parse_value_type(struct dw_parser *p) {
    if (!dw_ahead(p, 1, "::") || !dw_accept(p, "__cedar"))
        return dw_parse_qualified(p, "a type");
    dw_advance(p);
    struct slice builtin = dw_parse_name(p, "a type");
    return slice_of(arena_format(p->arena, "__cedar::%.*s", SLICE_ARG(builtin)));
}

struct dw_uid dw_parse_uid(struct dw_parser *p) {
    struct span start = dw_here(p);
    struct dw_uid uid = { .type = dw_parse_qualified(p, "an entity, as in `Type::\"id\"`") };
    if (dw_at(p, "("))
        dw_fail(p, dw_since(p, start), NULL,
                "`%.*s` calls an information provider, and providers are not supported",
                SLICE_ARG(uid.type));
    if (!dw_accept(p, "::"))
        dw_fail(p, dw_since(p, start), NULL,
                "an entity needs an id in quotes, as in `Type::\"id\"`");
    uid.id = dw_parse_string(p);
    return uid;
}

struct dw_path dw_parse_path(struct dw_parser *p) {
    struct dw_path path = { 0 };
    do
        *ARENA_PUSH(p->arena, path.names, path.count) = dw_parse_name(p, "a field's name");
    while (dw_accept(p, ".") && dw_has_room(p, path.count, DW_MAX_DEPTH, "levels of nesting"));
    return path;
}

/* False if the number passes 64 bits; *out is then the nearest limit. */
static bool take_integer(struct dw_parser *p, const char *what, int64_t *out) {
    bool negative = dw_accept(p, "-");
    if (p->token.kind != DW_TOKEN_NUMBER)
        dw_expected(p, what, NULL);
    uint64_t most = (uint64_t)INT64_MAX + negative, n;
    bool fits = slice_to_u64(dw_advance(p).text, most, &n);
    *out = (int64_t)((negative ? -1 : 1) * (__int128)(fits ? n : most));
    return fits;
}

int64_t dw_parse_integer(struct dw_parser *p) {
    struct span start = dw_here(p);
    int64_t n;
    if (!take_integer(p, "a number", &n))
        dw_fail(p, dw_since(p, start), NULL, "this number does not fit in 64 bits");
    if (dw_at(p, ".") && dw_peek(p, 1).kind == DW_TOKEN_NUMBER)
        dw_fail(p, dw_since(p, start), NULL,
                "numbers are whole; write a fraction as `decimal(\"1.5\")`");
    return n;
}

int64_t dw_parse_seconds(struct dw_parser *p) {
    int64_t n;
    take_integer(p, "a span of time, as in `10m`", &n);
    int64_t unit = dw_unit_seconds(p->token.text);
    if (!unit)
        dw_expected(p, "one unit of time (`s`, `m`, `h` or `d`)", NULL);
    dw_advance(p);
    dw_op_apply(DW_OP_MULTIPLY, n, unit, &n);
    return n;
}

size_t dw_parse_annotations(struct dw_parser *p, struct dw_annotation **out) {
    size_t count = 0;
    *out = NULL;
    while (dw_at(p, "@") && dw_has_room(p, count, DW_MAX_MEMBERS, "annotations")) {
        struct dw_annotation fresh = { .span = dw_here(p), .value = SLICE("") };
        dw_advance(p);
        fresh.name = dw_parse_name(p, "an annotation's name");
        if (dw_accept(p, "(")) {
            fresh.value = dw_parse_string(p);
            dw_expect(p, ")");
        }
        fresh.span = dw_since(p, fresh.span);
        for (size_t i = 0; i < count; i++)
            if (slice_eq((*out)[i].name, fresh.name))
                dw_fail(p, fresh.span, NULL, "`@%.*s` is given twice; remove one",
                        SLICE_ARG(fresh.name));
        *ARENA_PUSH(p->arena, *out, count) = fresh;
    }
    return count;
}

bool dw_enter(struct dw_parser *p) {
    if (!dw_has_room(p, p->depth, DW_MAX_DEPTH, "levels of nesting"))
        return false;
    p->depth++;
    return true;
}

struct dw_node *dw_make(struct dw_parser *p, enum dw_op op, struct span start) {
    dw_has_room(p, p->nodes++, DW_MAX_NODES, "syntax nodes in one file");
    struct dw_node *node = arena_alloc(p->arena, 1, sizeof *node);
    *node = (struct dw_node){ .op = op, .depth = 1, .span = dw_since(p, start) };
    node->focus = node->span;
    return node;
}

struct dw_node *dw_adopt(struct dw_parser *p, struct dw_node *node, struct dw_node *kid) {
    *ARENA_PUSH(p->arena, node->kids, node->count) = kid;
    if (kid->depth >= node->depth)
        node->depth = kid->depth + 1;
    dw_has_room(p, kid->depth, DW_MAX_DEPTH, "levels of nesting");
    return dw_close(p, node);
}

struct dw_node *dw_close(struct dw_parser *p, struct dw_node *node) {
    node->span = dw_since(p, node->span);
    return node;
}
