/* limits_meter.h: adds up what all the sandboxes of a box use, from the monitor's /proc. It needs
 * no cgroup, and so no privilege, but it only samples. Thread-safe. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

struct meter;
struct sandbox;

struct usage {
    uint64_t bytes; /* Anonymous and shared memory, swap, page tables and scratch files. */
    uint64_t tasks; /* Processes and threads. Inits count toward neither figure. */
};

NEVER_NULL struct meter *meter_new(void);
void meter_free(struct meter *m);

/* The sandbox has been built, and stays where it is until it is removed. */
void meter_add(struct meter *m, const struct sandbox *s);
void meter_remove(struct meter *m, const struct sandbox *s); /* It need not have been added. */

/* Sharing pages out among their users is slow, so `bytes` may be too high while it is at most
 * `allowed_bytes`. */
MUST_USE bool meter_read(struct meter *m, uint64_t allowed_bytes, struct usage *out, struct err *e);
