/* prepare.h: one pass over JSON text before Jansson sees it. Performs no I/O. */
#pragma once

#include "base/buf.h"

/* Returns about how many values it holds, since each costs memory.
 *
 * Jansson refuses two things that peers do send: half a surrogate pair, and an integer beyond 64
 * bits. If the text has either, the empty `copy` gets the text to parse instead, with U+FFFD for
 * the one and a real number of about that size for the other.
 *
 * `mend` puts U+FFFD in the text itself too, and makes each line break between tokens a space: a
 * server that ends lines at a bare CR could otherwise find a second message inside the first. */
size_t prepare_json(struct buf *text, bool mend, struct buf *copy);
