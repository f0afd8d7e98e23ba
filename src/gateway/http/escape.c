#include "gateway/http/escape.h"

#include <ctype.h>

void escape_add(struct buf *out, struct slice text, const char *kept) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (isalnum((unsigned char)c) || slice_has(SLICE("-._~"), c) ||
            slice_has(slice_of(kept), c))
            buf_add_char(out, c);
        else
            buf_printf(out, "%%%02X", (unsigned char)c);
    }
}

bool unescape_add(struct buf *out, struct slice text, bool in_query) {
    bool sound = true;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '%' && text.len - i > 2 && hex_digit(text.ptr[i + 1]) >= 0 &&
            hex_digit(text.ptr[i + 2]) >= 0) {
            c = (char)(hex_digit(text.ptr[i + 1]) * 16 + hex_digit(text.ptr[i + 2]));
            i += 2;
        } else if (c == '+' && in_query) {
            c = ' ';
        } else {
            sound &= c != '%';
        }
        buf_add_char(out, c);
    }
    return sound;
}
