/* filter.h: the workload's seccomp filter, built from syscalls.h. */
#pragma once

#include "sandbox/sandbox.h"

/* Appends the BPF program. */
MUST_USE bool filter_compile(const struct sandbox_options *options, struct buf *program,
                             struct err *e);

/* Needs no_new_privs. *listener receives the mediated calls. */
MUST_USE bool filter_install(struct slice program, int *listener, struct err *e);

/* A call's number on this architecture, or a negative number if it has none. */
int filter_call_number(const char *name);
