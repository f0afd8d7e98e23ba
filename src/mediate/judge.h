/* judge.h: whether a file operation may go ahead, by where its object lies. The monitor performs
 * the operation with its own rights, so this is all that stands between it and the file. */
#pragma once

#include "mediate/guards.h"
#include "mediate/resolve.h"

struct held {
    struct permit *permit;
    bool no_outcome; /* As in struct request. */
};

/* 0 allows, and may add a permit to the call. A refusal leaves its text in c->denial. */
MUST_USE int judge(struct call *c, enum fs_operation operation, const struct target *t);

/* The same, for opening a regular file or a directory only to read it, which has no effect until
 * the descriptor is handed over. */
MUST_USE int judge_plain_read(struct call *c, const struct target *t);

/* Whether, by its path alone, such an open would be allowed now. Decides and records nothing. */
bool judge_foresees(struct call *c, enum fs_operation operation, const char *path);

/* As judge, for reading a program that the config itself names. */
MUST_USE int judge_granted_read(struct call *c, const struct target *t);

/* Only what no rule can lift, for a use that is no event when it is allowed. */
MUST_USE int judge_by_guards(struct call *c, enum fs_operation operation, const struct target *t);

/* As judge, for the old name in a rename. History shows one move, to the new name. */
MUST_USE int judge_departure(struct call *c, const struct target *t);

/* Records and explains a fixed refusal. Returns -EACCES. */
int judge_refuse(struct call *c, enum fs_operation operation, const char *path,
                 struct refusal refusal);

/* Passes on a failure to resolve, explained if it came from a box's sealed state. */
int judge_unresolved(struct call *c, enum fs_operation operation, const struct target *t,
                     int failure);

/* Reports the outcome of every permit that the call holds: `success` if `result` is not negative.
 * Returns `result`, or -EIO if that could not be recorded. */
long judge_settle(struct call *c, long result, enum outcome_kind success);

/* What it is called to bring something of this type into being. */
enum fs_operation creation_of(mode_t mode);
