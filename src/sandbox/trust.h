/* trust.h: the files by which a sandbox's clients trust the gateway: this run's CA alone; a bundle
 * of that, the system's roots and `ca_files`; and the bundle as a Java trust store. */
#pragma once

#include "sandbox/keystore.h"
#include "sandbox/layout.h"

enum trust_file { TRUST_CA, TRUST_BUNDLE, TRUST_JAVA, TRUST_FILES };

struct trust {
    const struct config *config;
    int files[TRUST_FILES];
    struct buf roots; /* As PEM. */
    struct keystore store;
};

/* In this order. The files exist, and can be mounted, after the first; they are filled by the last.
 * Whether or not the first succeeds, call trust_close. */
MUST_USE bool trust_begin(struct trust *t, const struct config *c, struct err *e);
void trust_gather(struct trust *t);
MUST_USE bool trust_finish(struct trust *t, struct slice ca_pem, struct err *e);
void trust_close(struct trust *t); /* Fits SCOPED. */

/* The file that SSL_CERT_FILE and its kind name. */
const char *trust_path(struct arena *a, const struct config *c);
