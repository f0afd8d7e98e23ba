/* The four styles of string. */
#include "base/text.h"
#include "config/toml/parser.h"

static bool read_code_point(struct parser *p, uint32_t start, size_t digits, struct buf *out) {
    uint32_t point = 0;
    for (size_t i = 0; i < digits; i++) {
        struct slice digit;
        if (hex_digit(parser_peek(p)) < 0 || !slice_take(&p->rest, 1, &digit))
            return parser_fail(p, parser_since(p, start),
                               "expected %zu hexadecimal digits in this escape; for a backslash "
                               "itself, write two",
                               digits);
        point = point << 4 | (uint32_t)hex_digit(digit.ptr[0]);
    }
    if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return parser_fail(p, parser_since(p, start),
                           "this escape names no character; use a code point up to 10FFFF, "
                           "outside D800 to DFFF");
    utf8_add(out, point);
    return true;
}

/* A backslash that ends a line swallows the white space after it. */
static bool skip_line_break(struct parser *p) {
    struct parser ahead = *p;
    parser_blanks(&ahead);
    if (!parser_newline(&ahead))
        return false;
    do
        parser_blanks(&ahead);
    while (parser_newline(&ahead));
    p->rest = ahead.rest;
    return true;
}

/* The backslash has been consumed. */
static bool read_escape(struct parser *p, bool multiline, struct buf *out) {
    static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
    uint32_t start = parser_offset(p) - 1;
    if (multiline && skip_line_break(p))
        return true;
    if (slice_skip(&p->rest, SLICE("u")))
        return read_code_point(p, start, 4, out);
    if (slice_skip(&p->rest, SLICE("U")))
        return read_code_point(p, start, 8, out);
    for (size_t i = 0; letters[i]; i++)
        if (slice_skip(&p->rest, (struct slice){ &letters[i], 1 })) {
            buf_add_char(out, meanings[i]);
            return true;
        }
    return parser_fail(p, parser_since(p, start),
                       "unknown escape; expected one of \\b \\t \\n \\f \\r \\\" \\\\ \\uXXXX "
                       "\\UXXXXXXXX. For a backslash itself, write two, or use 'single quotes'");
}

bool toml_read_string(struct parser *p, struct slice *out) {
    uint32_t start = parser_offset(p);
    bool escapes = parser_peek(p) == '"';
    struct slice fence = escapes ? SLICE("\"\"\"") : SLICE("'''"), quote = { fence.ptr, 1 }, byte;
    bool multiline = slice_starts(p->rest, fence);
    if (!multiline)
        fence = quote;
    slice_skip(&p->rest, fence);
    if (multiline)
        parser_newline(p);

    SCOPED(buf_free) struct buf text = { 0 };
    while (!slice_skip(&p->rest, fence)) {
        bool line_ended = parser_newline(p);
        if (line_ended && multiline) {
            buf_add_char(&text, '\n');
        } else if (line_ended || !slice_take(&p->rest, 1, &byte)) {
            return parser_fail(p, parser_since(p, start),
                               "this string is not closed; add %.*s at its end", SLICE_ARG(fence));
        } else if (!escapes || byte.ptr[0] != '\\') {
            buf_add(&text, byte);
        } else if (!read_escape(p, multiline, &text)) {
            return false;
        }
    }
    /* Up to two quotes may stand just inside the closing fence. */
    for (int extra = 0; multiline && extra < 2 && slice_skip(&p->rest, quote); extra++)
        buf_add(&text, quote);
    *out = arena_copy(p->arena, buf_slice(&text));
    return true;
}
