/* arguments.h: a tool call's hostile arguments, into what rules may see of them. */
#pragma once

#include "dogwood/value.h"
#include "policy/tools/roster.h"

/* By the weights of request.h: what history keeps of one argument that no rule reads, and of all of
 * them together. */
enum { UNREAD_ARGUMENT_MAX = 512, UNREAD_ARGUMENTS_MAX = 2048 };

/* Gives null, and in *read a record of just what `input` uses. Or gives a sentence that says why
 * the arguments do not conform. Each result lives in `a`, and borrows nothing. */
const char *arguments_conform(struct arena *a, const struct use *input,
                              const struct dw_value *given, struct dw_value *read);

struct dw_value arguments_copy(struct arena *a, const struct dw_value *given); /* Exactly. */

/* `read`, and the rest of `given` as far as that is small. */
struct dw_value arguments_to_keep(struct arena *a, const struct dw_value *given,
                                  const struct dw_value *read);
