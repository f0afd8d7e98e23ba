#include "dogwood/trace/line.h"

#include "dogwood/extension.h"
#include "dogwood/syntax/lexer.h"

#define DIGITS "0123456789"

void dw_line_report(struct dw_line *l, struct slice at, const char *fmt, ...) {
    SCOPED(buf_free) struct buf why = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&why, fmt, ap);
    va_end(ap);
    const struct source *source = l->trace->source;
    diag_add(l->diags, SEVERITY_ERROR, (struct span){ source, at.ptr - source->text.ptr, at.len },
             "cannot read line %zu of the trace: %s", l->trace->line, buf_str(&why));
}

static struct slice advance(struct slice *s, size_t n) {
    struct slice taken = { s->ptr, n };
    *s = (struct slice){ s->ptr + n, s->len - n };
    return taken;
}

static bool is_among(char c, const char *set) {
    return c && strchr(set, c);
}

/* Consumes at most `most` characters of the set, and says how many. */
static size_t skip_among(struct slice *s, const char *set, size_t most) {
    size_t n = 0;
    while (n < s->len && n < most && is_among(s->ptr[n], set))
        n++;
    return advance(s, n).len;
}

static bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct slice dw_line_trim(struct slice s) {
    while (s.len && is_blank(s.ptr[0]))
        advance(&s, 1);
    while (s.len && is_blank(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

/* The next character that is not blank, or NUL at the end. */
static char peek(struct dw_line *l) {
    l->rest = dw_line_trim(l->rest);
    return l->rest.len ? l->rest.ptr[0] : '\0';
}

bool dw_line_expected(struct dw_line *l, const char *what) {
    if (!peek(l))
        return dw_line_error(l, l->rest, "expected %s, but the line ends", what);
    return dw_line_error(l, (struct slice){ l->rest.ptr, 1 }, "expected %s", what);
}

bool dw_line_accept(struct dw_line *l, const char *text) {
    return peek(l) == text[0] && slice_skip(&l->rest, slice_of(text));
}

static struct slice take_name(struct slice *s) {
    size_t n = 0;
    for (; n < s->len; n++) {
        char c = s->ptr[n];
        if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && c != '_' &&
            !(n && c >= '0' && c <= '9'))
            break;
    }
    return advance(s, n);
}

struct slice dw_line_name(struct dw_line *l) {
    peek(l);
    return take_name(&l->rest);
}

bool dw_line_integer(struct slice text, int64_t *out) {
    bool negative = slice_starts(text, SLICE("-"));
    uint64_t size;
    skip_among(&text, "+-", 1);
    if (!slice_to_u64(text, (uint64_t)INT64_MAX + negative, &size))
        return false;
    *out = (int64_t)(negative ? -size : size);
    return true;
}

static bool is_decimal(struct slice text) {
    skip_among(&text, "+-", 1);
    size_t digits = skip_among(&text, DIGITS, SIZE_MAX);
    if (!skip_among(&text, ".", 1) || digits + skip_among(&text, DIGITS, SIZE_MAX) == 0)
        return false;
    if (!skip_among(&text, "eE", 1))
        return text.len == 0;
    skip_among(&text, "+-", 1);
    return skip_among(&text, DIGITS, SIZE_MAX) && text.len == 0;
}

/* `body` lies inside a string's quotes. dw_unescape drops a byte at each end, whatever it is. */
static bool add_decoded(struct arena *a, struct slice body, struct buf *out, struct slice *bad) {
    struct dw_pattern decoded;
    if (!dw_unescape(a, (struct slice){ body.ptr - 1, body.len + 2 }, false, &decoded, bad))
        return false;
    buf_add(out, decoded.runs[0]);
    return true;
}

/* As in a policy, except that an unknown escape stays as it is written. */
static struct slice unescape(struct arena *a, struct slice body) {
    SCOPED(buf_free) struct buf text = { 0 };
    for (struct slice bad; !add_decoded(a, body, &text, &bad);) {
        add_decoded(a, advance(&body, (size_t)(bad.ptr - body.ptr)), &text, &bad);
        buf_add(&text, advance(&body, 1));
    }
    return arena_copy(a, buf_slice(&text));
}

/* Consumes the string that comes next, and gives what is between its quotes. */
static bool take_quoted(struct dw_line *l, struct slice *body) {
    struct dw_token token = dw_lex(&l->rest);
    if (token.kind != DW_TOKEN_STRING)
        return dw_line_error(l, token.text, "this string does not end; add the closing `\"`");
    *body = (struct slice){ token.text.ptr + 1, token.text.len - 2 };
    return true;
}

static bool string(struct dw_line *l, struct slice *out) {
    if (!take_quoted(l, out))
        return false;
    if (slice_has(*out, '\\'))
        *out = unescape(&l->trace->arena, *out);
    return true;
}

/* The type of the uid that `s` begins with, or nothing. */
static struct slice uid_type(struct slice s) {
    const char *start = s.ptr;
    while (take_name(&s).len && slice_skip(&s, SLICE("::")))
        if (slice_starts(s, SLICE("\"")))
            return (struct slice){ start, (size_t)(s.ptr - start) - 2 };
    return SLICE("");
}

/* uid = NAME { "::" NAME } "::" STRING */
bool dw_line_uid(struct dw_line *l, const char *what, struct dw_uid *out) {
    peek(l);
    out->type = uid_type(l->rest);
    if (out->type.len == 0)
        return dw_line_expected(l, what);
    advance(&l->rest, out->type.len + 2);
    return string(l, &out->id);
}

bool dw_line_list(struct dw_line *l, const char *closer,
                  bool (*item)(struct dw_line *l, void *context), void *context) {
    while (!dw_line_accept(l, closer)) {
        if (dw_line_accept(l, ","))
            continue;
        if (peek(l) && !item(l, context))
            return false;
        if (peek(l) != ',' && peek(l) != *closer)
            return dw_line_expected(l, arena_format(&l->trace->arena, "`,` or `%s`", closer));
    }
    return true;
}

/* Unquoted text runs to the first comma or closing bracket that is not inside it. */
static bool take_bare(struct dw_line *l, struct slice *out) {
    const char *start = l->rest.ptr;
    for (size_t open = 0; l->rest.len && (open || !is_among(l->rest.ptr[0], ",)]}"));) {
        char c = l->rest.ptr[0];
        open = open + is_among(c, "([{") - is_among(c, ")]}");
        if (c != '"')
            advance(&l->rest, 1);
        else if (!take_quoted(l, out))
            return false;
    }
    *out = dw_line_trim((struct slice){ start, (size_t)(l->rest.ptr - start) });
    return out->len || dw_line_expected(l, "a value");
}

static struct dw_value bare_value(struct slice text) {
    int64_t number;
    if (slice_is(text, "null"))
        return (struct dw_value){ .kind = DW_NULL };
    if (slice_is(text, "true") || slice_is(text, "false"))
        return (struct dw_value){ .kind = DW_BOOL, .truth = slice_is(text, "true") };
    if (dw_line_integer(text, &number))
        return (struct dw_value){ .kind = DW_LONG, .number = number };
    if (is_decimal(text))
        return dw_decimal_of(text);
    return (struct dw_value){ .kind = DW_STRING, .string = text };
}

bool dw_line_count(struct dw_line *l) {
    return ++l->values <= DW_TRACE_MAX_VALUES ||
           dw_line_error(l, (struct slice){ l->rest.ptr, 1 },
                         "it passes the limit of %d values in one event", DW_TRACE_MAX_VALUES);
}

static bool value(struct dw_line *l, struct dw_value *out);

struct elements {
    struct dw_value *items;
    size_t count;
};

static bool element(struct dw_line *l, void *context) {
    struct elements *all = context;
    return value(l, ARENA_PUSH(&l->trace->arena, all->items, all->count));
}

static bool nested(struct dw_line *l, struct dw_value *out) {
    struct slice opener = advance(&l->rest, 1);
    struct elements all = { 0 };
    if (++l->depth > DW_TRACE_MAX_DEPTH)
        return dw_line_error(l, opener, "it passes the limit of %d levels of nesting",
                             DW_TRACE_MAX_DEPTH);
    bool is_record = slice_is(opener, "{");
    if (!(is_record ? dw_line_record(l, "}", out) : dw_line_list(l, "]", element, &all)))
        return false;
    if (!is_record)
        *out = (struct dw_value){ .kind = DW_SET, .set = { all.items, all.count } };
    l->depth--;
    return true;
}

/* value = "[" [ value { "," value } ] "]" | "{" members "}" | STRING | uid | bare text */
static bool value(struct dw_line *l, struct dw_value *out) {
    char first = peek(l);
    struct slice text;
    if (!dw_line_count(l))
        return false;
    if (first == '[' || first == '{')
        return nested(l, out);
    if (first == '"') {
        out->kind = DW_STRING;
        return string(l, &out->string);
    }
    if (uid_type(l->rest).len) {
        out->kind = DW_ENTITY;
        return dw_line_uid(l, "an entity", &out->entity);
    }
    if (!take_bare(l, &text))
        return false;
    *out = bare_value(text);
    return true;
}

struct members {
    struct dw_field *fields;
    size_t count;
};

/* member = ( NAME | STRING ) ":" value */
static bool member(struct dw_line *l, void *context) {
    struct members *all = context;
    struct slice name = dw_line_name(l), written = name;
    if (name.len == 0 && peek(l) != '"')
        return dw_line_expected(l, "a field's name");
    if (name.len == 0 && !string(l, &name))
        return false;
    written.len = (size_t)(l->rest.ptr - written.ptr);
    for (size_t i = 0; i < all->count; i++)
        if (slice_eq(all->fields[i].name, name))
            return dw_line_error(l, written, "`%.*s` is given twice; remove one", SLICE_ARG(name));
    if (!dw_line_accept(l, ":"))
        return dw_line_expected(l, peek(l) == '.' ? "`:`; nest with braces, as in `input: {n: 1}`"
                                                  : "`:` after the field's name");
    struct dw_field *field = ARENA_PUSH(&l->trace->arena, all->fields, all->count);
    field->name = name;
    return value(l, &field->value);
}

bool dw_line_record(struct dw_line *l, const char *closer, struct dw_value *out) {
    struct members all = { 0 };
    if (!dw_line_list(l, closer, member, &all))
        return false;
    *out = (struct dw_value){ .kind = DW_RECORD, .record = { all.fields, all.count } };
    return true;
}
