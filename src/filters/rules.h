/* rules.h: a workload's seccomp filter, built from sandbox/syscalls.h. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Appends the BPF program for a set of the traits in sandbox/filter.h. */
MUST_USE bool rules_compile(unsigned traits, struct buf *program, struct err *e);

/* A call's number on this architecture, or a negative number if it has none. */
int rules_call_number(const char *name);
