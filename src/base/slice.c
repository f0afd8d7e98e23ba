#include "base/slice.h"

int slice_cmp(struct slice a, struct slice b) {
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common ? memcmp(a.ptr, b.ptr, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool slice_is_nocase(struct slice a, const char *b) {
    if (a.len != strlen(b))
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (lower(a.ptr[i]) != lower(b[i]))
            return false;
    return true;
}

bool slice_starts(struct slice s, struct slice prefix) {
    return s.len >= prefix.len && slice_eq((struct slice){ s.ptr, prefix.len }, prefix);
}

bool slice_ends(struct slice s, struct slice suffix) {
    return suffix.len == 0 ||
           (s.len >= suffix.len && memcmp(s.ptr + s.len - suffix.len, suffix.ptr, suffix.len) == 0);
}

bool slice_has(struct slice s, char c) {
    return s.len && memchr(s.ptr, c, s.len);
}

bool slice_take(struct slice *in, size_t n, struct slice *out) {
    if (n > in->len)
        return false;
    *out = (struct slice){ in->ptr, n };
    if (n)
        *in = (struct slice){ in->ptr + n, in->len - n };
    return true;
}

bool slice_skip(struct slice *in, struct slice prefix) {
    struct slice skipped;
    return slice_starts(*in, prefix) && slice_take(in, prefix.len, &skipped);
}

bool slice_cut(struct slice *in, char sep, struct slice *head) {
    const char *at = in->len ? memchr(in->ptr, sep, in->len) : NULL;
    if (!at)
        return false;
    *head = (struct slice){ in->ptr, (size_t)(at - in->ptr) };
    *in = (struct slice){ at + 1, in->len - head->len - 1 };
    return true;
}

bool slice_to_u64(struct slice s, uint64_t max, uint64_t *out) {
    uint64_t n = 0;
    for (size_t i = 0; i < s.len; i++)
        if (s.ptr[i] < '0' || s.ptr[i] > '9' || __builtin_mul_overflow(n, 10, &n) ||
            __builtin_add_overflow(n, s.ptr[i] - '0', &n))
            return false;
    if (s.len == 0 || n > max)
        return false;
    *out = n;
    return true;
}

int hex_digit(char c) {
    int folded = lower(c);
    if (folded >= '0' && folded <= '9')
        return folded - '0';
    return folded >= 'a' && folded <= 'f' ? folded - 'a' + 10 : -1;
}
