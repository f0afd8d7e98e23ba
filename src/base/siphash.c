#include "base/siphash.h"

#include <endian.h>

static inline uint64_t rotate(uint64_t x, unsigned by) {
    return x << by | x >> (64 - by);
}

static inline void round_once(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    round_once(v);
    round_once(v);
    v[0] ^= word;
}

static inline uint64_t squeeze(uint64_t v[4]) {
    for (unsigned i = 0; i < 4; i++)
        round_once(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct sip128 siphash(struct sip128 key, const void *bytes, size_t n) {
    uint64_t v[4] = { key.low ^ 0x736f6d6570736575, key.high ^ 0x646f72616e646f6d ^ 0xee,
                      key.low ^ 0x6c7967656e657261, key.high ^ 0x7465646279746573 };
    const unsigned char *in = bytes;
    size_t at = 0;
    for (uint64_t word; n - at >= sizeof word; at += sizeof word) {
        memcpy(&word, in + at, sizeof word);
        absorb(v, le64toh(word));
    }
    uint64_t last = (uint64_t)n << 56;
    for (unsigned shift = 0; at < n; at++, shift += 8)
        last |= (uint64_t)in[at] << shift;
    absorb(v, last);

    struct sip128 out;
    v[2] ^= 0xee;
    out.low = squeeze(v);
    v[1] ^= 0xdd;
    out.high = squeeze(v);
    return out;
}
