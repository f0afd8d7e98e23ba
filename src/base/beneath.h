/* beneath.h: opening exactly the path that was named. */
#pragma once

#include "base/base.h"

#include <limits.h>

/* Opens an absolute path with `root` as "/", close-on-exec. A symbolic link anywhere in it fails
 * with ELOOP, except that O_PATH | O_NOFOLLOW opens a last one itself. Creates nothing. */
MUST_USE int open_beneath(int root, const char *path, int flags);

/* The same, but what is not a regular file is left unopened. Linux has this from 7.2. */
MUST_USE int open_regular_beneath(int root, const char *path, int flags);
bool can_open_regular(void);

/* readlinkat, NUL-terminated and never cut short. */
MUST_USE bool read_link(int dir_fd, const char *path, char target[PATH_MAX]);
