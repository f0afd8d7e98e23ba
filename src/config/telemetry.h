/* telemetry.h: the [telemetry.LABEL] tables, which say where records go. */
#pragma once

#include "config/egress.h"

enum { TARGETS_MAX = 8 };

/* Beside a file target lie FILE.1 to FILE.TARGET_OLDER_FILES, and FILE.agent with FILE.agent.1. */
enum { TARGET_OLDER_FILES = 15 };
#define TARGET_OVERFLOW_SUFFIX ".agent"

#define BOX_SPOOL_DIR "spool" /* In the private folder, with a folder for each OTLP target. */

enum topic { TOPIC_DENY, TOPIC_PERMIT, TOPIC_TRACE, TOPIC_LOGS, TOPIC_METRICS, TOPICS };

struct target_config {
    const char *label;
    bool takes[TOPICS];
    const char *path; /* Of a file, which need not exist. Null for an OTLP target. */

    const char *url; /* With no slash at its end. */
    struct host host;
    uint16_t port;
    bool tls;
    const char *base_path; /* Empty, or begins with a slash. */

    /* Only its source, `header` and `prefix` count, and no sandbox gets a placeholder. `header` is
     * null if there is no secret. */
    struct binding secret;
};

struct telemetry_config {
    struct target_config *targets; /* With none, the default file takes everything. */
    size_t target_count;
};

/* Whether a collector of this name or address is on the machine's own loopback. */
bool target_host_is_local(const struct host *host);
