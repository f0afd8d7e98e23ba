/* save.h: putting the starter files in place. */
#pragma once

#include "cli/init/plan.h"

#define POLICY_FILE "policy.dw"

/* Whether both names are free in the current directory, or with `force` can be replaced. */
MUST_USE bool save_check(bool force, struct err *e);

/* Writes both files, loads them as `box run` would and trusts the config; or else leaves both as
 * they were. A link is replaced, never written through. */
MUST_USE bool save_starter(struct plan *p, bool force, struct diags *d, struct err *e);
