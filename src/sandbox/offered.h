/* offered.h: the files in the box directory that the monitor writes and every sandbox can read.
 * Each is named by its folder and its own name, and is new on each run. */
#pragma once

#include "sandbox/layout.h"

#define OFFERED_CA BOX_TRUST_DIR "/cert.pem"
#define OFFERED_BUNDLE BOX_TRUST_DIR "/bundle.pem"
#define OFFERED_JAVA_STORE BOX_TRUST_DIR "/cacerts.p12"
#define OFFERED_RESOLV_CONF BOX_RUN_DIR "/resolv.conf"
#define OFFERED_HOSTS BOX_RUN_DIR "/hosts"
#define OFFERED_NSSWITCH BOX_RUN_DIR "/nsswitch.conf"

const char *offered_path(struct arena *a, const struct config *c, const char *file);

/* An empty file, open for appending, or -1. */
MUST_USE int offered_create(const struct config *c, const char *file, mode_t mode, struct err *e);
