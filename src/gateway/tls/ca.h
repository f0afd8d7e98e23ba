/* ca.h: the certificate authority of one run. Its key exists only in this process's memory. */
#pragma once

#include "base/buf.h"
#include "config/destination.h"

#include <openssl/x509.h>

struct ca;

MUST_USE struct ca *ca_new(struct err *e); /* Null after an error. */
void ca_free(struct ca *ca);

MUST_USE bool ca_add_pem(const struct ca *ca, struct buf *out, struct err *e);

/* A certificate for `host`, borrowed until the next call, or null. All are for ca_leaf_key. */
MUST_USE X509 *ca_leaf(struct ca *ca, const struct host *host);
EVP_PKEY *ca_leaf_key(const struct ca *ca);
