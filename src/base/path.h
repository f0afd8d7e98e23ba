/* path.h: questions about canonical absolute paths, answered from their text alone. */
#pragma once

#include "base/buf.h"

/* Whether `path` is `dir` or lies below it. path_below excludes `dir` itself. */
bool path_within(const char *path, const char *dir);
bool path_below(const char *path, const char *dir);

const char *path_name(const char *path);    /* The last component. */
struct slice path_parent(const char *path); /* The parent of "/" is "/". */

/* Appends `path` as rules spell it: `home` is "~", and what lies below it begins "~/". */
void path_add_spelt(struct buf *out, const char *path, const char *home);
