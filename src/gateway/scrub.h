/* scrub.h: replaces each literal copy of a secret with "[REDACTED]", however the text is split. */
#pragma once

#include "base/buf.h"

/* Start with { .secret = secret }, which is borrowed. An empty secret changes nothing. */
struct scrubber {
    struct slice secret;
    size_t held; /* The text so far ends in this much of the secret, which is not yet passed on. */
};

/* Appends to `out` all of the text that can no longer be part of a copy. */
void scrub_add(struct scrubber *s, struct slice text, struct buf *out);

/* The text is complete: appends what was held back. */
void scrub_end(struct scrubber *s, struct buf *out);

/* Both at once. */
void scrub_whole(struct slice secret, struct slice text, struct buf *out);
