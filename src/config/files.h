/* files.h: resolving paths as a load does. */
#pragma once

#include "config/config.h"

enum resolve { RESOLVE_EXISTING, RESOLVE_MAY_BE_MISSING };

/* The canonical form of `path`, or null with errno set. Notes the links it meets, if asked. */
const char *file_resolve(struct arena *a, const char *path, enum resolve how,
                         struct strings *links);
const char *file_directory(struct arena *a, const char *path); /* The same, for a directory. */

const char *file_join(struct arena *a, const char *dir, const char *name);
const char *file_parent(struct arena *a, const char *path);
