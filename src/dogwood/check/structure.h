/* structure.h: the rules that make a temporal block computable, whatever the schema: each variable
 * is declared, and has a value before anything tests it. */
#pragma once

#include "dogwood/program.h"

/* Checks each block of an expanded expression, numbers its variables, fills in `free` and `gives`,
 * and adds it to the policy's blocks, or else marks it DW_BROKEN_BLOCK. */
void dw_structure_check(struct dw_policy *p, struct dw_node *expression, struct dw_report *report);

/* As the author wrote it, without the mark that makes a macro's `$name` private. */
struct slice dw_variable_name(const struct dw_node *variable);
