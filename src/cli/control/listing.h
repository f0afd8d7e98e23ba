/* listing.h: a held operation, as the operator is shown it. Hostile text comes out inert. */
#pragma once

#include "policy/holds/approvals.h"

/* Each ends in a newline. */
void listing_add_headline(struct buf *out, const struct approval *a);
void listing_add_text(struct buf *out, const struct approval *a);
void listing_add_json(struct buf *out, const struct approval *a);

/* Both as JSON. */
void listing_add_names(struct buf *out, const struct slice *names, size_t count);
void listing_add_value(struct buf *out, const struct dw_value *v);
