/* durable.h: private files and directories that survive a power cut. No link is followed, and the
 * cause of a failure is left in errno. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/* Afterwards `name` holds `bytes`, with mode 0600. A crash leaves it whole, either old or new. */
MUST_USE bool durable_replace(int dir_fd, const char *name, struct slice bytes);

/* Fills `out` from `offset` on. A file that ends too soon fails with ENODATA. */
MUST_USE bool read_exactly(int fd, uint64_t offset, void *out, size_t n);

/* Both return a close-on-exec descriptor, or -1. directory_make first creates the directory, with
 * mode 0700, if it is missing; its name is durable once the parent has been synced. */
MUST_USE int directory_open(int dir_fd, const char *name);
MUST_USE int directory_make(int dir_fd, const char *name);

/* Creates what is missing above an absolute path, with mode 0700. This one follows links. */
MUST_USE bool directory_make_parents(const char *path, struct err *e);
