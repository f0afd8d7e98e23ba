/* validate.h: checks each rule's names once, then its types for each request it can meet. */
#pragma once

#include "dogwood/program.h"

/* The schemas must be sound, but the rules may be what is left of a file with errors. */
bool dw_validate_rules(const struct dw_policy *p, struct diags *d);
