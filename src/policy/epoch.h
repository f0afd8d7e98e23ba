/* epoch.h: a counter that the monitor advances, and that a confined process can only read. It
 * starts at 1. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

struct epoch {
    int fd; /* Sealed: nobody else can write it, or change its size. */
    _Atomic uint64_t *count;
};

#define EPOCH_CLOSED ((struct epoch){ .fd = -1 })

MUST_USE bool epoch_open(struct epoch *epoch, struct err *e);
void epoch_close(struct epoch *epoch);

/* For the reader, which may close the file afterwards. Null after an error. */
MUST_USE const _Atomic uint64_t *epoch_map(int fd, struct err *e);
void epoch_unmap(const _Atomic uint64_t *count);
