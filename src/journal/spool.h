/* spool.h: a queue of lines on disk, which outlasts the run. Not thread-safe.
 *
 * It is the files NAME.1, NAME.2 and so on. Each begins with a line that says how much of it has
 * been taken, and is deleted once all has. A crash can give a line again, but skips none. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum { SPOOL_FILE_BYTES = 4 << 20 };

struct spool {
    uint64_t waiting; /* Bytes. */

    /* The rest is its own. */
    int dir_fd;
    const char *name;
    uint64_t first, next; /* The files' numbers, from `first` up to `next`. */
    int reading, writing; /* The first file, and the last if this run made it; or -1. */
    uint64_t read_at, written;
};

/* Borrows the directory and the name. Close it even after an error. */
MUST_USE bool spool_open(struct spool *s, int dir_fd, const char *name, struct err *e);
void spool_close(struct spool *s); /* Syncs the last file. */

MUST_USE bool spool_append(struct spool *s, struct slice lines, struct err *e);

/* Sets `out` to the oldest lines: those within `bytes`, or else one. Empty if none is left. */
MUST_USE bool spool_peek(struct spool *s, size_t bytes, struct buf *out, struct err *e);

void spool_take(struct spool *s, size_t bytes); /* As many as the last peek gave. */
