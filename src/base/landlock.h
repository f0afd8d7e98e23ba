/* landlock.h: confines the calling thread's file access to what is listed. Every right that both
 * we and the running kernel know is withheld unless a rule gives it. */
#pragma once

#include "base/err.h"

/* The kernel's bits, stated here because distributions' headers lag behind their kernels. */
enum {
    LANDLOCK_EXECUTE = 1 << 0,
    LANDLOCK_WRITE_FILE = 1 << 1,
    LANDLOCK_READ_FILE = 1 << 2,
    LANDLOCK_READ_DIR = 1 << 3,
    LANDLOCK_MAKE_SOCK = 1 << 9,
    LANDLOCK_TRUNCATE = 1 << 14,
    LANDLOCK_IOCTL_DEV = 1 << 15,
};

struct landlock {
    int fd;
    uint64_t handled;
};

enum { LANDLOCK_SCOPES_VERSION = 6 };

long landlock_version(void); /* Or -1. */

MUST_USE bool landlock_begin(struct landlock *l, struct err *e);

/* Gives `rights` on a file, or on everything beneath a directory. A missing path is skipped. */
MUST_USE bool landlock_allow(struct landlock *l, const char *path, uint64_t rights, struct err *e);

/* Sets no_new_privs and enters. Where the kernel can, it also keeps signals and abstract sockets
 * inside the new domain. Threads that already run are not affected. */
MUST_USE bool landlock_enter(struct landlock *l, struct err *e);

/* Enters a domain that restricts nothing but signals, and tracing, as every domain does. */
MUST_USE bool landlock_scope_signals(struct err *e);
