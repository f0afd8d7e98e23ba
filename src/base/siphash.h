/* siphash.h: SipHash-2-4 with a 128-bit result. To someone who lacks the key, its values look
 * random, so they cannot be made to collide. */
#pragma once

#include "base/slice.h"

struct sip128 {
    uint64_t low, high;
};

struct sip128 siphash(struct sip128 key, const void *bytes, size_t n);
