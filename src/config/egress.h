/* egress.h: the [egress.NAME] tables, which say what secret goes with which requests. */
#pragma once

#include "config/destination.h"

enum placement { PLACEMENT_HEADER, PLACEMENT_BASIC, PLACEMENT_QUERY, PLACEMENT_SIGV4, PLACEMENTS };

enum { SECRET_FILE_MAX = 16384, AWS_PROFILES_MAX = 32 };

/* What a file:// reference leads to. */
struct secret_file {
    struct secret_file *next;
    const char *path;  /* As written. */
    const char *fault; /* Why it holds no secret, as a phrase that follows the path; or null. */
    const char *value; /* Within `bytes`. Null once erased. */
    char bytes[SECRET_FILE_MAX + 2];
};

/* One [egress.NAME] table, or the secret of an [mcp.NAME]. */
struct binding {
    const char *name; /* "egress.NAME" or "mcp.NAME". */
    struct destination *destinations;
    size_t destination_count;
    const char **only; /* Each is "agent", "tool.NAME" or "mcp.NAME". With none, all may use it. */
    size_t only_count;

    /* The secret is in `file`, or comes from `profile`, or else is the value of `variable`. It is
     * not blank, and is free of controls. */
    const struct secret_file *file;
    const char *profile;
    const char *variable; /* Holds the placeholder inside the box. May be null. */

    enum placement placement;    /* PLACEMENT_SIGV4 exactly when there is a profile. */
    const char *header, *prefix; /* For PLACEMENT_HEADER. */
    const char *param;           /* For PLACEMENT_QUERY. It needs no escapes. */
    const char *phantom_prefix;
    bool always; /* secret.inject = "always" */
};
