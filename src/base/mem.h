/* mem.h: allocation that cannot fail. Running out of memory ends the process, and so the box.
 * Parsers bound their input, so that hostile bytes cannot bring that about. */
#pragma once

#include "base/base.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *ptr, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *s);
NEVER_NULL char *xformat(const char *fmt, ...) PRINTF(1, 2);

/* Returns `items`, moved if need be, with room for element number `count`. */
NEVER_NULL void *xgrow(void *items, size_t count, size_t *cap, size_t size);
