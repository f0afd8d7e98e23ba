/* changes.h: `box policy replay` on a box's own history. */
#pragma once

#include "cli/policy/options.h"

/* The options' files have been read. Returns the status to exit with. */
MUST_USE int changes_print(const struct policy_options *o);
