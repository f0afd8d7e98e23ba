/* keystore.h: writes certificates as a PKCS #12 trust store (RFC 7292) that Java reads. It has no
 * encryption and no MAC, so any password opens it, and writing it takes no cryptography. */
#pragma once

#include "base/buf.h"

/* Zeroed memory is an empty store. The owner frees `bags`. */
struct keystore {
    struct buf bags;
    size_t count;
};

/* Takes what lies between a PEM certificate's first and last lines. If that is not base64, adds
 * nothing and is false. */
bool keystore_add(struct keystore *k, struct slice base64);

/* Gives what comes before `bags` in the file. `out` is empty. */
void keystore_head(const struct keystore *k, struct buf *out);
