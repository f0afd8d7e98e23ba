/* environment.h: a workload's environment, built from nothing. */
#pragma once

#include "sandbox/sandbox.h"

/* What the box itself tells the workload. */
struct box_settings {
    const struct variable *placeholders;
    size_t placeholder_count;
    const char *ca_path, *denials_path;
    const char *aliases_dir; /* Or null. */
};

/* "NAME=value" strings, in the arena. */
struct strings environment_build(struct arena *a, const struct sandbox *s,
                                 const struct box_settings *box);
