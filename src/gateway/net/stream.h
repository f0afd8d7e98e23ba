/* stream.h: a TCP connection, perhaps under TLS, as two buffers. The owner consumes from `in`,
 * appends to `out`, and calls stream_pump. Reading pauses while `in` is full, and an owner adds no
 * more while stream_has_room is false, which together give back-pressure and flat memory. */
#pragma once

#include "base/buf.h"
#include "gateway/loop/task.h"
#include "gateway/net/tap.h"

#include <openssl/ssl.h>
#include <uv.h>

enum {
    STREAM_BUFFER = 32768,
    STREAM_HANDSHAKE_SECONDS = 30,
    STREAM_IDLE_SECONDS = 3600,
};

/* How a direction ended, or should end. */
enum stream_end {
    STREAM_OPEN,
    STREAM_CLOSED,  /* In good order. */
    STREAM_DROPPED, /* Closed by TCP, with no word from TLS. */
    STREAM_BROKEN,  /* Reset, timed out or garbled. */
};

struct stream {
    struct buf in, out;
    enum stream_end end; /* Anything but STREAM_OPEN: `in` gets no more. */
    bool deaf;           /* The peer takes no more, and `out` is discarded. */
    bool connecting, handshaking;
    bool secured;        /* The handshake succeeded. */
    const char *problem; /* Why it broke, or went deaf. Never holds the peer's bytes. */
    SSL *tls;
    struct waker waker;
    size_t *census; /* If set, this is decremented when the socket is finally closed. */

    /* The rest is the stream's own. */
    struct tap tap;
    int events, handles;
    uv_poll_t poll;
    uv_timer_t timer;
    uint64_t idle_ms; /* 0 while a fixed deadline runs. */
    uint64_t deadline, timer_due;
    size_t wanted;
    int read_awaits, write_awaits; /* The event that each direction is stalled on, or 0. */
    size_t *debts;
    enum stream_end closing;
    bool finishing, finished;
};

/* Takes the non-blocking socket. */
MUST_USE struct stream *stream_new(uv_loop_t *loop, int fd, struct waker waker);

/* The socket's connect() is in progress: `connecting` stays set until it settles. */
void stream_await_connect(struct stream *s, unsigned seconds);

/* Takes `tls`. `out` must be empty, and what is in `in` is the start of the handshake. */
void stream_start_tls(struct stream *s, SSL *tls);

/* Moves what bytes it can. True if anything changed. */
bool stream_pump(struct stream *s);

static inline bool stream_has_room(const struct stream *s) {
    return s->out.len < STREAM_BUFFER;
}

/* Reads on until `in` holds this much, if that is more than STREAM_BUFFER. */
static inline void stream_want(struct stream *s, size_t len) {
    s->wanted = len;
}

/* Why it ended. */
static inline const char *stream_problem(const struct stream *s) {
    return s->problem ? s->problem : "the server closed it";
}

/* The stream breaks after this long with no byte moved. */
void stream_limit_idle(struct stream *s, unsigned seconds);

/* For bytes with no framing of their own. Until their end has been sent, the stream counts in
 * *debts, and the peer gets a reset if it is closed or this process ends. May be repeated. */
void stream_owe_end(struct stream *s, size_t *debts);

/* Once `out` is sent, shows the peer that no more will come. Reading goes on. */
void stream_finish(struct stream *s, enum stream_end how);

/* Gives the stream up. It sends what is in `out`, ends as `how` says, and frees itself. */
void stream_close(struct stream *s, enum stream_end how);

/* The same at once, sending nothing more. */
void stream_discard(struct stream *s);
