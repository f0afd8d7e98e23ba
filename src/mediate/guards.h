/* guards.h: the paths that no rule can open. These checks only ever refuse. */
#pragma once

#include "config/config.h"
#include "policy/request.h"
#include "sandbox/layout.h"

#include <sys/stat.h>

struct guards;

/* For policy_refuse. A null gate refuses nothing. */
struct refusal {
    const char *gate, *reason;
};

/* `root` is the sandbox's. Borrows its arguments. */
MUST_USE struct guards *guards_new(const struct config *c, const struct process_config *process,
                                   const struct layout *layout, int root);
void guards_free(struct guards *g);

/* `st` describes what is at the canonical path, and is zero if nothing is. */
struct refusal guards_check(const struct guards *g, enum fs_operation operation, const char *path,
                            const struct stat *st);
