#include "base/json.h"

#include "base/text.h"

static bool is_plain(char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

static void add_one(struct buf *out, struct slice *in) {
    uint32_t c;
    if (!utf8_next(in, &c)) {
        buf_printf(out, "\\\\x%02x", (unsigned char)in->ptr[0]);
        *in = (struct slice){ in->ptr + 1, in->len - 1 };
    } else if (c == '"' || c == '\\') {
        buf_add(out, c == '"' ? SLICE("\\\"") : SLICE("\\\\"));
    } else if (text_steers_display(c)) {
        buf_printf(out, "\\u%04x", c);
    } else {
        utf8_add(out, c);
    }
}

void json_add_escaped(struct buf *out, struct slice s) {
    while (s.len) {
        size_t plain = 0;
        while (plain < s.len && is_plain(s.ptr[plain]))
            plain++;
        buf_add(out, (struct slice){ s.ptr, plain });
        s = (struct slice){ s.ptr + plain, s.len - plain };
        if (s.len)
            add_one(out, &s);
    }
}

void json_add_string(struct buf *out, struct slice s) {
    buf_add_char(out, '"');
    json_add_escaped(out, s);
    buf_add_char(out, '"');
}

void json_add_strings(struct buf *out, const char *const *items, size_t count) {
    buf_add_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        buf_add_str(out, i ? "," : "");
        json_add_string(out, slice_of(items[i]));
    }
    buf_add_char(out, ']');
}
