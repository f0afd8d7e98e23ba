/* scrub.h: replaces each literal copy of a secret with "[REDACTED]", however the text is split.
 *
 * The end of the text so far may begin a copy, so it waits for what follows. The client can see how
 * much waits, and can often choose the text, so that amount never depends on a comparison with a
 * secret: otherwise it could be guessed a byte at a time. What waits is the unfinished word, or the
 * unfinished line if a secret is not one word, up to a round number of bytes. */
#pragma once

#include "base/buf.h"

/* None is empty or holds a control character. */
struct secrets {
    struct slice *items;
    size_t count;
};

/* Start with { .secrets = secrets }, which are borrowed. With none, text passes as it is. */
struct scrubber {
    struct secrets secrets;
    bool keeps_length; /* The marker is cut, or padded with `*`, to the length of the copy. */
    struct buf held;
};

/* Appends to `out` all of the text that need not wait. */
void scrub_add(struct scrubber *s, struct slice text, struct buf *out);

/* The same, taking all of `text`. Copies little, if `out` is empty and there is no secret in it. */
void scrub_pour(struct scrubber *s, struct buf *text, struct buf *out);

/* The text is complete: appends the rest, and frees. Another text may follow. */
void scrub_end(struct scrubber *s, struct buf *out);

void scrub_free(struct scrubber *s); /* Drops the rest. */

/* These are for a text that is complete. */
void scrub_whole(struct secrets secrets, struct slice text, struct buf *out);
bool scrub_finds_any(struct secrets secrets, struct slice text);
