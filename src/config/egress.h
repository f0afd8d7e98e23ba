/* egress.h: the [egress.NAME] tables, which say what secret goes with which requests. */
#pragma once

#include "config/destination.h"

/* One [egress.NAME] table. */
struct binding {
    const char *name;
    struct destination *destinations;
    size_t destination_count;
    const char *variable; /* NAME of env://NAME. It is set, not blank and free of controls. */
    const char *header, *prefix;
    const char *phantom_prefix;
    bool always; /* secret.inject = "always" */
};
