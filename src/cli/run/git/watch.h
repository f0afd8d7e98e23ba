/* watch.h: notices when a run leaves git set to run a program. Git runs that program for the
 * operator, outside the box. Not thread-safe. */
#pragma once

#include "config/config.h"

struct git_watch;

/* Looks at the workspace's repository and at the operator's own settings. Borrows the config. */
MUST_USE struct git_watch *git_watch_begin(const struct config *c);

/* Before a path, spelt as in an event, is changed. This is how other repositories are found: a
 * search of the workspace would slow every run. */
void git_watch_note_change(struct git_watch *w, struct slice path);

/* Looks again, warns on standard error of what is new, and frees. */
void git_watch_end(struct git_watch *w);
