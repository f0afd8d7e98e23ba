/* child.h: a process that the monitor starts by executing itself afresh under another argv[0]. It
 * has a session of its own, works in "/", and inherits only standard error and what it is given. */
#pragma once

#include "base/err.h"

enum { CHILD_FIRST_FD = 3, CHILD_FDS_MAX = 8 };

/* Zeroed memory holds none. */
struct child {
    pid_t pid;
    int pidfd;
};

/* A SOCK_SEQPACKET pair. *far lies above the numbers that child_start moves descriptors to, so that
 * one move cannot undo another. */
MUST_USE bool child_pair(int *near, int *far);
MUST_USE bool child_lift(int *fd); /* Moves a descriptor there. */

/* The child finds `fds` from CHILD_FIRST_FD on. Both lists of text end in a null. */
MUST_USE bool child_start(struct child *c, const char *const *argv, const char *const *envp,
                          const int *fds, size_t fd_count, struct err *e);

void child_stop(struct child *c, int signal); /* Signals and reaps it. */
