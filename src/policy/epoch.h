/* epoch.h: memory that the monitor writes, and that a confined process can only read. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

struct shared {
    _Atomic uint64_t count; /* Starts at 1. */
    _Atomic unsigned needs; /* As in request.h. */
};

struct epoch {
    int fd; /* Sealed: nobody else can write it, or change its size. */
    struct shared *shared;
};

#define EPOCH_CLOSED ((struct epoch){ .fd = -1 })

MUST_USE bool epoch_open(struct epoch *epoch, struct err *e);
void epoch_close(struct epoch *epoch);

/* For the reader, which may close the file afterwards. Null after an error. */
MUST_USE const struct shared *epoch_map(int fd, struct err *e);
void epoch_unmap(const struct shared *shared);
