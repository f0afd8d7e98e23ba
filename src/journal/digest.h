/* digest.h: SHA-256, for finding accidents. Nothing here has a key. */
#pragma once

#include "base/buf.h"

enum { DIGEST_BYTES = 32, TAG_BYTES = 16 };

/* Replaces `chain` with the digest of itself and `bytes`. A chain starts as zeros. */
void digest_extend(unsigned char chain[DIGEST_BYTES], struct slice bytes);

/* Extends `chain` by what `out` holds from `start` on, and appends the tag: the chain's first
 * TAG_BYTES. */
void digest_add_tag(struct buf *out, size_t start, unsigned char chain[DIGEST_BYTES]);

/* Extends `chain` by all of `tagged` but its tag, and says whether the tag agrees. */
MUST_USE bool digest_tag_holds(struct slice tagged, unsigned char chain[DIGEST_BYTES]);
