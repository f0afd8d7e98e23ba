/* wire.h: the encoding of integers and strings between our processes and on disk. An integer is
 * little-endian base 128, zigzagged if signed; a string is its length, then its bytes. */
#pragma once

#include "base/buf.h"

void wire_put_u64(struct buf *out, uint64_t n);
void wire_put_i64(struct buf *out, int64_t n);
void wire_put_slice(struct buf *out, struct slice s);
void wire_put_str(struct buf *out, const char *s); /* With its NUL, to be read in place. */

/* Reads untrusted bytes. After the first fault every read gives zero or an empty string, so a
 * caller may read a whole message and then check wire_done once. */
struct wire {
    struct slice rest;
    bool bad;
};

uint64_t wire_u64(struct wire *in, uint64_t max);
int64_t wire_i64(struct wire *in);
struct slice wire_slice(struct wire *in, size_t max_len); /* Borrows from the input. */
const char *wire_str(struct wire *in, size_t max_len);    /* Borrows; refuses an inner NUL. */

/* Whether every read succeeded and nothing is left over. */
MUST_USE static inline bool wire_done(const struct wire *in) {
    return !in->bad && in->rest.len == 0;
}
