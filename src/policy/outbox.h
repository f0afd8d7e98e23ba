/* outbox.h: messages on their way into a SOCK_SEQPACKET socket, as many to a packet as fit. Zeroed
 * memory is an empty one. */
#pragma once

#include "base/buf.h"

struct outbox {
    struct buf bytes; /* Append one message here, then call outbox_end_message. */
    size_t *ends;     /* Of each packet. The last may still grow. */
    size_t count, cap;
};

void outbox_end_message(struct outbox *o);

/* Sends what the socket takes without waiting. False, with errno, if the socket has failed. */
MUST_USE bool outbox_send(struct outbox *o, int fd);

void outbox_free(struct outbox *o); /* Leaves it empty. */

static inline bool outbox_is_empty(const struct outbox *o) {
    return o->count == 0;
}
