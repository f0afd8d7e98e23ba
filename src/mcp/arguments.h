/* arguments.h: a tool call's arguments as a value for the policy. Performs no I/O. */
#pragma once

#include "base/arena.h"
#include "dogwood/value.h"

#include <jansson.h>

/* A record in the form that `arguments` of struct request describes. It lives in `a`, and borrows
 * from `object`, which may be null. */
struct dw_value arguments_of(struct arena *a, json_t *object);
