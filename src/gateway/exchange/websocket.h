/* websocket.h: scrubs the messages in a server's WebSocket frames (RFC 6455 5). Performs no I/O.
 *
 * A frame goes on as one frame, unless it is longer than FRAME_HELD_MAX or memory is short. Then it
 * goes in fragments, as the protocol allows where no extension is in use. */
#pragma once

#include "gateway/credentials/scrub.h"

enum { FRAME_HELD_MAX = 2 << 20 };

struct frame_scrubber;

/* Counts what it holds in *held, and holds nothing while that is past `most`. */
MUST_USE struct frame_scrubber *frame_scrubber_new(struct secrets secrets, size_t *held,
                                                   size_t most);
void frame_scrubber_free(struct frame_scrubber *f); /* Takes null. */

/* Takes all of `from`. False at a frame that is malformed, masked or compressed. */
MUST_USE bool frame_scrubber_add(struct frame_scrubber *f, struct buf *from, struct buf *to);
