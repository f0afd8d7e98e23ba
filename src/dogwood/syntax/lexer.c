#include "dogwood/syntax/lexer.h"

#include "base/text.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool starts_name(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool continues_name(char c) {
    return starts_name(c) || is_digit(c);
}

static bool continues_character(char c) {
    return (c & 0xc0) == 0x80;
}

static bool continues_line(char c) {
    return c != '\n' && c != '\r';
}

static size_t run_end(struct slice s, size_t from, bool (*belongs)(char)) {
    while (from < s.len && belongs(s.ptr[from]))
        from++;
    return from;
}

static struct slice consume(struct slice *in, size_t n) {
    struct slice taken = { in->ptr, n };
    *in = (struct slice){ in->ptr + n, in->len - n };
    return taken;
}

/* Unicode's White_Space, as in Cedar. Text that is pasted from a page brings no-break spaces. */
static bool skip_space(struct slice *in) {
    struct slice rest = *in;
    uint32_t c;
    if (!utf8_next(&rest, &c))
        return false;
    bool space = c == ' ' || (c >= '\t' && c <= '\r') || c == 0x85 || c == 0xa0 || c == 0x1680 ||
                 (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 || c == 0x202f ||
                 c == 0x205f || c == 0x3000;
    if (space)
        *in = rest;
    return space;
}

/* Returns whether it passed the end of a line. */
static bool skip_blanks(struct slice *in) {
    bool new_line = false;
    while (in->len) {
        char c = in->ptr[0];
        if (slice_starts(*in, SLICE("//")))
            consume(in, run_end(*in, 0, continues_line));
        else if (!skip_space(in))
            break;
        new_line = new_line || !continues_line(c);
    }
    return new_line;
}

static enum dw_token_kind measure(struct slice s, size_t *length) {
    static const char *const long_symbols[] = { "...", "::", "==", "!=", "<=", ">=", "&&", "||" };
    char first = s.ptr[0];
    if (is_digit(first)) {
        *length = run_end(s, 1, is_digit);
        return DW_TOKEN_NUMBER;
    }
    bool marked = (first == '?' || first == '$') && s.len > 1 && starts_name(s.ptr[1]);
    if (marked || starts_name(first)) {
        *length = run_end(s, 1, continues_name);
        return !marked ? DW_TOKEN_NAME : first == '?' ? DW_TOKEN_PARAMETER : DW_TOKEN_FRESH;
    }
    if (first == '"') {
        size_t end = 1;
        while (end < s.len && s.ptr[end] != '"')
            end += s.ptr[end] == '\\' ? 2 : 1;
        *length = end < s.len ? end + 1 : s.len;
        return end < s.len ? DW_TOKEN_STRING : DW_TOKEN_UNCLOSED;
    }
    *length = run_end(s, 1, continues_character);
    for (size_t i = 0; i < COUNT(long_symbols); i++)
        if (slice_starts(s, slice_of(long_symbols[i])))
            *length = strlen(long_symbols[i]);
    return DW_TOKEN_SYMBOL;
}

struct dw_token dw_lex(struct slice *in) {
    struct dw_token token = { .starts_line = skip_blanks(in) };
    size_t length = 0;
    if (in->len)
        token.kind = measure(*in, &length);
    token.text = consume(in, length);
    return token;
}

/* Consumes from `least` to `most` hexadecimal digits. Within braces, underscores may follow each.
 */
static bool take_hex(struct slice *in, size_t least, size_t most, bool braced, uint32_t *out) {
    size_t n = 0;
    for (*out = 0; n < most && in->len && hex_digit(in->ptr[0]) >= 0; n++) {
        *out = *out * 16 + (uint32_t)hex_digit(consume(in, 1).ptr[0]);
        while (braced && slice_starts(*in, SLICE("_")))
            consume(in, 1);
    }
    return n >= least;
}

/* Consumes what follows a backslash. */
static bool take_escape(struct slice *in, uint32_t *point) {
    static const char letters[] = "nrt0\\'\"", meanings[] = "\n\r\t\0\\'\"";
    if (slice_skip(in, SLICE("x")))
        return take_hex(in, 2, 2, false, point) && *point < 0x80;
    if (slice_skip(in, SLICE("u{")))
        return take_hex(in, 1, 6, true, point) && slice_skip(in, SLICE("}")) &&
               *point <= 0x10ffff && (*point < 0xd800 || *point > 0xdfff);
    if (!utf8_next(in, point) || *point >= 0x80)
        return false;
    const char *letter = memchr(letters, (int)*point, sizeof letters - 1);
    if (letter)
        *point = (uint32_t)meanings[letter - letters];
    return letter != NULL;
}

bool dw_unescape(struct arena *a, struct slice token, bool is_pattern, struct dw_pattern *out,
                 struct slice *bad) {
    SCOPED(buf_free) struct buf run = { 0 };
    struct slice in = { token.ptr + 1, token.len - 2 };
    *out = (struct dw_pattern){ 0 };
    while (in.len) {
        const char *start = in.ptr;
        uint32_t point;
        if (is_pattern && slice_skip(&in, SLICE("\\*"))) {
            buf_add_char(&run, '*');
            continue;
        }
        if (slice_starts(in, SLICE("\r\n"))) /* A file means the same with either line ending. */
            consume(&in, 1);
        if (slice_skip(&in, SLICE("\r")) ||
            !(slice_skip(&in, SLICE("\\")) ? take_escape(&in, &point) : utf8_next(&in, &point))) {
            *bad = (struct slice){ start, (size_t)(in.ptr - start) };
            return false;
        }
        if (is_pattern && point == '*') {
            *ARENA_PUSH(a, out->runs, out->count) = arena_copy(a, buf_slice(&run));
            buf_truncate(&run, 0);
        } else {
            utf8_add(&run, point);
        }
    }
    *ARENA_PUSH(a, out->runs, out->count) = arena_copy(a, buf_slice(&run));
    return true;
}
