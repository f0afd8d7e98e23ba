#include "base/buf.h"

#include "base/err.h"
#include "base/mem.h"

#include <stdio.h>

char *buf_reserve(struct buf *b, size_t n) {
    if (n > SIZE_MAX / 4 - b->len)
        die("out of memory");
    size_t need = b->len + n + 1;
    if (!b->ptr || need > b->cap) {
        size_t doubled = b->cap < 32 ? 64 : b->cap * 2;
        b->cap = need > doubled ? need : doubled;
        b->ptr = xreallocarray(b->ptr, b->cap, 1);
        b->ptr[b->len] = '\0';
    }
    return b->ptr + b->len;
}

void buf_grew(struct buf *b, size_t n) {
    if (n >= b->cap - b->len)
        die("a buffer grew past what was reserved");
    b->len += n;
    b->ptr[b->len] = '\0';
}

void buf_add_hex(struct buf *b, const void *bytes, size_t n) {
    static const char digits[] = "0123456789abcdef";
    const unsigned char *in = bytes;
    for (size_t i = 0; i < n; i++) {
        buf_add_char(b, digits[in[i] >> 4]);
        buf_add_char(b, digits[in[i] & 15]);
    }
}

void buf_vprintf(struct buf *b, const char *fmt, va_list ap) {
    int saved = errno;
    va_list again;
    va_copy(again, ap);
    char *room = buf_reserve(b, 0);
    errno = saved;
    int len = vsnprintf(room, b->cap - b->len, fmt, ap);
    if (len < 0)
        die("format a message: %m");
    if ((size_t)len >= b->cap - b->len) {
        room = buf_reserve(b, (size_t)len);
        errno = saved;
        vsnprintf(room, (size_t)len + 1, fmt, again);
    }
    va_end(again);
    buf_grew(b, (size_t)len);
}

void buf_printf(struct buf *b, const char *fmt, ...) {
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(b, fmt, ap);
    va_end(ap);
}

void buf_pour(struct buf *to, struct buf *from) {
    if (to->len) {
        buf_add(to, buf_slice(from));
        buf_free(from);
        return;
    }
    free(to->ptr);
    *to = *from;
    *from = (struct buf){ 0 };
}

void buf_truncate(struct buf *b, size_t len) {
    if (len < b->len) {
        b->len = len;
        b->ptr[len] = '\0';
    }
}

void buf_consume(struct buf *b, size_t n) {
    size_t left = n < b->len ? b->len - n : 0;
    if (left)
        memmove(b->ptr, b->ptr + n, left);
    buf_truncate(b, left);
}

void buf_free(struct buf *b) {
    free(b->ptr);
    *b = (struct buf){ 0 };
}

void buf_wipe(struct buf *b) {
    if (b->ptr)
        explicit_bzero(b->ptr, b->cap);
    buf_free(b);
}
