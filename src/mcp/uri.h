/* uri.h: the one spelling of a resource's URI that both the rules and the server see. Performs no
 * I/O. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Fills the empty `out`. The scheme is in lower case, needless escapes are decoded and the others
 * in upper case, and the path is as url_path.h gives it. For file, http and https, it also does
 * what the URL standard's parser would, so that a server that uses one finds nothing left to
 * change. */
MUST_USE bool uri_canonical(struct slice uri, struct buf *out, struct err *e);
