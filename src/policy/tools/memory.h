/* memory.h: the digests of each tool as it was last listed, in this run or an earlier one. They lie
 * in one file for each server, which docs/history.md describes. */
#pragma once

#include "base/arena.h"
#include "policy/catalogue.h"

#define BOX_TOOLS_DIR "catalogs"

enum { MEMORY_TOOLS_MAX = 2 * CATALOGUE_TOOLS_MAX }; /* Those listed longest ago are forgotten. */

/* Start with { .arena = a }. */
struct memory {
    struct arena *arena;
    struct tool *tools; /* The latest listed come first. Their inputs are not kept. */
    size_t count;
};

enum { CHANGED_DESCRIPTION = 1, CHANGED_SCHEMA = 2 };

/* False, with the memory empty, if the file is there but cannot be used. */
MUST_USE bool memory_load(struct memory *m, int private_fd, const char *server);

/* Takes in tools with distinct names, from which it then borrows, and sets the CHANGED_ bits of
 * each. False if it knew them all just so. */
bool memory_update(struct memory *m, const struct catalogue *c, unsigned char *changes);

/* A crash leaves the old file or the new. The cause of a failure is left in errno. */
MUST_USE bool memory_save(const struct memory *m, int private_fd, const char *server);
