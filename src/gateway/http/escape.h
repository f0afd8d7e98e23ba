/* escape.h: percent-encoding (RFC 3986 2.1). */
#pragma once

#include "base/buf.h"

/* Appends `text` with every byte escaped but the unreserved characters and those of `kept`. */
void escape_add(struct buf *out, struct slice text, const char *kept);

/* Appends `text` with its escapes read. A `%` that begins none stands for itself, and makes the
 * result false. In a query, `+` stands for a space. */
bool unescape_add(struct buf *out, struct slice text, bool in_query);
