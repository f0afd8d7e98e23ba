/* review.h: what a config does, for someone who has not yet decided to trust it. Whatever it holds,
 * the result is inert on a terminal. */
#pragma once

#include "config/config.h"

/* Every setting, then in words those that hand over a secret or go around the policy. */
void review_add_text(struct buf *out, const struct config *c);

/* The same, as the members "settings", "bindings" and "warnings" of an object. */
void review_add_json(struct buf *out, const struct config *c);
