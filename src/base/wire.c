#include "base/wire.h"

void wire_put_u64(struct buf *out, uint64_t n) {
    char *room = buf_reserve(out, 10);
    size_t len = 0;
    for (; n >= 0x80; n >>= 7)
        room[len++] = (char)(n | 0x80);
    room[len++] = (char)n;
    buf_grew(out, len);
}

void wire_put_i64(struct buf *out, int64_t n) {
    wire_put_u64(out, n < 0 ? ~((uint64_t)n << 1) : (uint64_t)n << 1);
}

void wire_put_slice(struct buf *out, struct slice s) {
    wire_put_u64(out, s.len);
    buf_add(out, s);
}

void wire_put_str(struct buf *out, const char *s) {
    wire_put_slice(out, (struct slice){ s, strlen(s) + 1 });
}

static void spoil(struct wire *in) {
    *in = (struct wire){ .bad = true };
}

uint64_t wire_u64(struct wire *in, uint64_t max) {
    uint64_t n = 0;
    struct slice next;
    for (unsigned shift = 0; shift < 64 && slice_take(&in->rest, 1, &next); shift += 7) {
        unsigned char byte = (unsigned char)next.ptr[0];
        if (shift == 63 && byte > 1)
            break;
        n |= (uint64_t)(byte & 0x7f) << shift;
        if (n > max)
            break;
        if (byte < 0x80)
            return n;
    }
    spoil(in);
    return 0;
}

int64_t wire_i64(struct wire *in) {
    uint64_t n = wire_u64(in, UINT64_MAX);
    return (int64_t)(n & 1 ? ~(n >> 1) : n >> 1);
}

struct slice wire_slice(struct wire *in, size_t max_len) {
    struct slice s;
    size_t len = wire_u64(in, max_len);
    if (!in->bad && slice_take(&in->rest, len, &s))
        return s;
    spoil(in);
    return SLICE("");
}

const char *wire_str(struct wire *in, size_t max_len) {
    struct slice s = wire_slice(in, max_len < SIZE_MAX ? max_len + 1 : max_len);
    if (s.len && memchr(s.ptr, '\0', s.len) == s.ptr + s.len - 1)
        return s.ptr;
    spoil(in);
    return "";
}
