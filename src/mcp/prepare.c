#include "mcp/prepare.h"

#include <ctype.h>

enum { ESCAPE_SIZE = 6, SAFE_DIGITS = 18, HIGH = 0xd800, LOW = 0xdc00, HALF = 0xfc00 };

struct pass {
    struct buf *text, *copy;
    bool mend;
};

static void patch(struct pass *p, size_t at, struct slice with, bool text_too) {
    if (text_too)
        memcpy(p->text->ptr + at, with.ptr, with.len);
    else if (!p->copy->len)
        buf_add(p->copy, buf_slice(p->text));
    if (p->copy->len)
        memcpy(p->copy->ptr + at, with.ptr, with.len);
}

/* The code unit of a \u escape, or 0. The text ends in a NUL. */
static unsigned unit_at(const char *at) {
    unsigned unit = 0;
    if (at[0] != '\\' || at[1] != 'u')
        return 0;
    for (size_t i = 2; i < ESCAPE_SIZE; i++) {
        if (hex_digit(at[i]) < 0)
            return 0;
        unit = unit * 16 + (unsigned)hex_digit(at[i]);
    }
    return unit;
}

/* Each of these returns where its token ends. */
static size_t pass_string(struct pass *p, size_t at) {
    const char *text = p->text->ptr;
    for (at++; at < p->text->len;) {
        at += strcspn(text + at, "\"\\");
        if (text[at] != '\\' || at + 1 == p->text->len)
            break;
        unsigned half = unit_at(text + at) & HALF;
        bool paired = half == HIGH && (unit_at(text + at + ESCAPE_SIZE) & HALF) == LOW;
        if ((half == HIGH || half == LOW) && !paired)
            patch(p, at, SLICE("\\ufffd"), p->mend);
        at += paired ? 2 * ESCAPE_SIZE : 2;
    }
    return at + 1;
}

static size_t pass_number(struct pass *p, size_t at) {
    const char *text = p->text->ptr + at;
    size_t digits = strspn(text, "0123456789"), len = strspn(text, "0123456789.eE+-");
    uint64_t value;
    if (len == digits && digits > SAFE_DIGITS &&
        !slice_to_u64((struct slice){ text, digits }, INT64_MAX, &value))
        patch(p, at + digits - 2, SLICE("e2"), false);
    return at + len;
}

size_t prepare_json(struct buf *text, bool mend, struct buf *copy) {
    struct pass p = { text, copy, mend };
    size_t values = 1;
    for (size_t at = 0; at < text->len;) {
        char c = text->ptr[at];
        values += c == ',' || c == '[' || c == '{';
        if (mend && (c == '\r' || c == '\n'))
            patch(&p, at, SLICE(" "), true);
        at = c == '"'                    ? pass_string(&p, at)
             : isdigit((unsigned char)c) ? pass_number(&p, at)
                                         : at + 1;
    }
    return values;
}
