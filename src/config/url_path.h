/* url_path.h: the one spelling of a URL's path that patterns, rules and servers all see. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Fills the empty `out`. Decodes the escapes of unreserved characters and keeps the others, escapes
 * backslashes and bytes past ASCII, and removes "." and ".." segments (RFC 3986 6.2.2). Refuses a
 * ".." that only some servers would take for a segment. */
MUST_USE bool url_path_canonical(struct slice path, struct buf *out, struct err *e);
