/* aliases.h: a file for each stdio server, in a folder at the end of the agent's PATH, so that a
 * search finds the server's name even where the agent cannot see its program. The mediator starts
 * the server in the file's place. */
#pragma once

#include "config/config.h"

/* Null if the box has no stdio server. */
const char *aliases_dir(struct arena *a, const struct config *c);

/* Replaces those of earlier runs. */
MUST_USE bool aliases_write(const struct config *c, struct err *e);
