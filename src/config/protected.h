/* protected.h: the files that a secret comes from, or that decide how one is fetched. No rule or
 * grant opens them to a sandbox. */
#pragma once

#include "config/config.h"

struct protected_file {
    struct authority file; /* Has no text, and need not exist. A directory covers all below it. */
    bool readable;
    bool holds_records; /* It is no source, but a file of a telemetry target. */
    int pin;            /* O_PATH, which keeps its inode number its own; or -1. */
};

struct protected_files {
    struct arena *arena; /* The config's. */
    struct protected_file *items;
    size_t count;
};

/* Adds to the list, which is the one part of a config that grows after the load: only the AWS
 * helper reads what a profile runs. Call it before any sandbox has a workload. Null, with
 * errno set, if the path cannot be resolved; otherwise valid until the next call. */
const struct protected_file *config_protect(const struct config *c, const char *path,
                                            bool readable);

/* Keeps a sandbox from changing what the name leads to, and opens nothing. */
void config_protect_name(const struct config *c, const char *path);

bool config_protects(const struct config *c, const char *path); /* `path` is canonical. */

/* Whether some sandbox could be permitted to change what `path` leads to. */
bool config_exposes(const struct config *c, const char *path);
