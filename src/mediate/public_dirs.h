/* public_dirs.h: whether every user could reach a path. A world-readable file inside a private
 * directory is not public. Directories found searchable are remembered for the run. Thread-safe. */
#pragma once

#include "base/base.h"

struct public_dirs;

MUST_USE struct public_dirs *public_dirs_new(int root);
void public_dirs_free(struct public_dirs *p);

/* Whether others may search each directory above a canonical path. */
bool public_dirs_lead_to(struct public_dirs *p, const char *path);
