/* findings.h: prints complaints about a policy in the forms that Dogwood's own command uses. Each
 * function returns the status to exit with. */
#pragma once

#include "base/diag.h"

enum { EXIT_REJECTED = 2 };

/* The errors, the warnings and a summary, on standard output. */
MUST_USE int findings_print(const struct diags *d, bool json);

/* For errors that stopped the work; `d` holds at least one. Text goes to standard error, and JSON
 * to standard output. */
MUST_USE int findings_print_fatal(struct diags *d, bool json);
