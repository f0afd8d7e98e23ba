/* h2.h: carries legs as the streams of one HTTP/2 connection, to and from buffers. Performs no I/O.
 * nghttp2 does the framing; fields must also be fit for HTTP/1.1, in which they may go on. */
#pragma once

#include "gateway/http/leg.h"

enum {
    H2_STREAMS_MAX = 100,
    H2_WINDOW_MAX = 4 << 20, /* A stream's window starts at 64 KiB, and grows as it is used. */
};

#define H2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

struct h2;

struct h2_hooks {
    struct leg *(*open)(void *context);          /* Null refuses the stream. */
    void (*start)(void *context, struct leg *l); /* It has a head, or a fault. */
    void *context;
};

/* `task` becomes the carrier of each leg, and is to call h2_send whenever it runs. */
MUST_USE struct h2 *h2_new_to_client(struct task *task, struct h2_hooks hooks);
MUST_USE struct h2 *h2_new_to_server(struct task *task);

void h2_free(struct h2 *h, const char *problem); /* Drops each leg. Takes null. */

void h2_receive(struct h2 *h, struct buf *from); /* Takes all of it. */
bool h2_send(struct h2 *h, struct buf *to);      /* True if it added anything. */

/* To a server. l->out has its head. */
void h2_request(struct h2 *h, struct leg *l);

/* To a client: the streams that are open are the last. */
void h2_wind_down(struct h2 *h);

bool h2_is_within_head(const struct h2 *h); /* Of a request. */
size_t h2_leg_count(const struct h2 *h);
size_t h2_capacity(const struct h2 *h); /* To a server: 0 once it takes no new request. */

/* Null while the connection is of use. */
const char *h2_ending(const struct h2 *h);
