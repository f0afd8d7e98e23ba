/* beneath.h: opening exactly the path that was named. */
#pragma once

#include "base/base.h"

#include <limits.h>

/* Opens an absolute path with `root` as "/", close-on-exec. A symbolic link anywhere in it fails
 * with ELOOP, except that O_PATH | O_NOFOLLOW opens a last one itself. Creates nothing. */
MUST_USE int open_beneath(int root, const char *path, int flags);

/* readlinkat, NUL-terminated and never cut short. */
MUST_USE bool read_link(int dir_fd, const char *path, char target[PATH_MAX]);
