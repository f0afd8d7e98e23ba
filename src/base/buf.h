/* buf.h: a growing run of bytes. Zeroed memory is an empty buffer. Growth leaves copies behind, so
 * keep secrets out of it, or reserve first and use buf_wipe. */
#pragma once

#include "base/slice.h"

#include <stdarg.h>

struct buf {
    char *ptr; /* Once allocated, always followed by a NUL. */
    size_t len, cap;
};

/* Returns room for n more bytes. buf_grew then says how many were written there. */
char *buf_reserve(struct buf *b, size_t n);
void buf_grew(struct buf *b, size_t n);

void buf_add_hex(struct buf *b, const void *bytes, size_t n);
void buf_printf(struct buf *b, const char *fmt, ...) PRINTF(2, 3);
void buf_vprintf(struct buf *b, const char *fmt, va_list ap) PRINTF(2, 0);

/* Appends all of `from`, and leaves that empty. Copies nothing if `to` is empty. */
void buf_pour(struct buf *to, struct buf *from);

void buf_truncate(struct buf *b, size_t len);
void buf_consume(struct buf *b, size_t n); /* Drops the first n bytes. */
void buf_free(struct buf *b);              /* Leaves it empty. Fits SCOPED. */
void buf_wipe(struct buf *b);              /* Erases, then frees. Fits SCOPED. */

static inline const char *buf_str(const struct buf *b) {
    return b->ptr ? b->ptr : "";
}

static inline struct slice buf_slice(const struct buf *b) {
    return (struct slice){ buf_str(b), b->len };
}

/* Inline, so that a piece of known length is a few moves: a log record is made of a hundred. */
static inline void buf_add(struct buf *b, struct slice s) {
    char *room = s.len < b->cap - b->len ? b->ptr + b->len : buf_reserve(b, s.len);
    if (s.len)
        memcpy(room, s.ptr, s.len);
    room[s.len] = '\0';
    b->len += s.len;
}

static inline void buf_add_str(struct buf *b, const char *s) {
    buf_add(b, slice_of(s));
}

static inline void buf_add_char(struct buf *b, char c) {
    buf_add(b, (struct slice){ &c, 1 });
}
