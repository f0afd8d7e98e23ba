/* scratch.h: a directory for the targets whose parsers read files. It lies in $TMPDIR, and is
 * removed at exit. Any failure ends the process. */
#pragma once

#include "base/slice.h"

const char *scratch_path(void); /* Canonical. */
int scratch_fd(void);

void scratch_write(const char *name, struct slice content); /* With the mode 0700. */
void scratch_empty(void);
