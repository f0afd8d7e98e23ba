/* tool.h: an entry of tools/list as a tool of the catalogue. Performs no I/O. */
#pragma once

#include "base/arena.h"
#include "policy/catalogue.h"

#include <jansson.h>

/* *out lives in `a`. *shapes_left is how many members the catalogue may still have; once it runs
 * out, arguments are opaque. False if the entry has no usable name. */
MUST_USE bool tool_describe(struct arena *a, json_t *entry, size_t *shapes_left, struct tool *out);
