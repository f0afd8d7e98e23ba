/* The SHA256_ calls of OpenSSL 1.1 need no provider. Starting one for EVP costs milliseconds, and
 * the monitor has no other use for it. */
#define OPENSSL_API_COMPAT 10101

#include "journal/digest.h"

#include <openssl/sha.h>

void digest_extend(unsigned char chain[DIGEST_BYTES], struct slice bytes) {
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, chain, DIGEST_BYTES);
    SHA256_Update(&hash, bytes.ptr, bytes.len);
    SHA256_Final(chain, &hash);
}

void digest_add_tag(struct buf *out, size_t start, unsigned char chain[DIGEST_BYTES]) {
    digest_extend(chain, (struct slice){ buf_str(out) + start, out->len - start });
    buf_add(out, (struct slice){ (const char *)chain, TAG_BYTES });
}

bool digest_tag_holds(struct slice tagged, unsigned char chain[DIGEST_BYTES]) {
    if (tagged.len < TAG_BYTES)
        return false;
    size_t len = tagged.len - TAG_BYTES;
    digest_extend(chain, (struct slice){ tagged.ptr, len });
    return memcmp(chain, tagged.ptr + len, TAG_BYTES) == 0;
}
