/* filter.h: the workload's seccomp filter, built from syscalls.h. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Appends the BPF program. `notify_exit` also hands exit_group to the mediator. */
MUST_USE bool filter_compile(bool notify_exit, struct buf *program, struct err *e);

/* Needs no_new_privs. *listener receives the mediated calls. */
MUST_USE bool filter_install(struct slice program, int *listener, struct err *e);

/* A call's number on this architecture, or a negative number if it has none. */
int filter_call_number(const char *name);
