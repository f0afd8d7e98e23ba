/* h1.h: carries a leg as HTTP/1.x, to and from buffers. Performs no I/O. Nothing that is written is
 * a copy of bytes received: each head is made afresh from what was parsed. */
#pragma once

#include "gateway/http/body.h"
#include "gateway/http/leg.h"

/* Start each with zeroes. To read a reply, set `method` to the request's. */
struct h1_reader {
    const char *method;
    size_t scanned;
    struct http_body body;
};

struct h1_writer {
    size_t interims_sent;
    bool head_sent;
    bool old_peer; /* It speaks HTTP/1.0. */
    bool last;     /* The connection ends after this message. */
    enum framing framing;
    uint64_t left;
    enum message_state state; /* Leaves MESSAGE_OPEN once there is nothing more to write. */
};

/* Moves what it can from the input to l->in. True if anything changed. */
bool h1_read(struct h1_reader *r, struct buf *from, struct leg *l);

/* Whether more input is all that l->in lacks. */
bool h1_is_hungry(const struct h1_reader *r, const struct leg *l);

/* For when it is, and the input has ended in good order. False if that cuts the message short. */
MUST_USE bool h1_read_end(const struct h1_reader *r, struct leg *l);

/* After a 101, the rest of the input is content. */
void h1_switch(struct h1_reader *r);

/* Moves what it can from l->out to the output. True if anything changed. */
bool h1_write(struct h1_writer *w, struct leg *l, struct buf *to);
