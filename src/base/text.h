/* text.h: UTF-8, and making hostile text safe to show. */
#pragma once

#include "base/buf.h"

/* Consumes one well-formed code point. Overlong forms and surrogates are not well-formed. */
MUST_USE bool utf8_next(struct slice *in, uint32_t *point);
size_t utf8_valid_prefix(struct slice s); /* Equals s.len when all of it is well-formed. */
void utf8_add(struct buf *out, uint32_t point);

/* Whether it is a control character or a bidirectional mark. */
bool text_steers_display(uint32_t c);

/* Appends `s` with control characters, bidirectional marks and stray bytes backslash-escaped. What
 * would pass `limit` bytes is cut at a character's edge, and ends in "...". */
void text_add_inert(struct buf *out, struct slice s, size_t limit);

/* Whether some server might take `name` for `key`, or for a part of it, as "amount[0]" is. */
bool text_resembles(struct slice name, struct slice key);

/* Finds the candidate that a mistyped word most likely meant. Start with { .typed = word }, offer
 * each candidate, then read `best`, which stays empty if none is close. */
struct suggestion {
    struct slice typed, best;
    size_t distance;
    size_t effort; /* Bounded, so that thousands of long candidates cannot stall an error. */
};

void suggestion_offer(struct suggestion *s, struct slice candidate);
