/* covers.h: the machine's resolver settings and trust stores, in whose place a sandbox sees the
 * box's own. Nothing changes outside. */
#pragma once

#include "sandbox/layout.h"

/* The names that distributions give their bundle of roots, ending in a null. */
extern const char *const system_bundles[];

/* Adds a cover for each such file that the machine has and the layout shows. */
void covers_add(struct layout *l, const struct config *c, const struct process_config *p);

/* Writes the resolver's files. trust.h writes the others. */
MUST_USE bool covers_write_resolver(const struct config *c, struct err *e);
