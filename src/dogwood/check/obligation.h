/* obligation.h: what an obligation may hold, once its macros are expanded. */
#pragma once

#include "dogwood/report.h"
#include "dogwood/syntax/tree.h"

/* Whether both sides of the DW_OP_OBLIGATION are single predicates with constant patterns. */
MUST_USE bool dw_obligation_check_shape(const struct dw_node *node, struct dw_report *report);

/* Whether every event that meets it also opens it. Its shape must be sound. */
bool dw_obligation_renews_itself(const struct dw_node *node);
