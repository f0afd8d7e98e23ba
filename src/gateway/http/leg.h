/* leg.h: one request and its reply on one connection, in no particular version of HTTP.
 *
 * A leg has two ends. The carrier is the connection: it fills `in` and drains `out`. The owner does
 * the opposite. Each wakes the other after a change, and the last to leave frees the leg. */
#pragma once

#include "base/buf.h"
#include "gateway/http/head.h"
#include "gateway/loop/task.h"

enum {
    MESSAGE_ROOM = 16384, /* Add no content to a message that holds this much. */
    MESSAGE_PIECE = 65536,
    MESSAGE_INTERIMS_MAX = 16,
    LEG_CHARGES_MAX = 32 << 20,
};

enum { LENGTH_NONE = -2, LENGTH_UNKNOWN = -1 };

enum message_state { MESSAGE_OPEN, MESSAGE_WHOLE, MESSAGE_CUT };

/* One that is to be sent has no field that concerns one hop, no Host, and no Content-Length that
 * frames it: the carrier adds those. */
struct message {
    struct http_head *interims;
    size_t interim_count;
    bool headed; /* `head` and `length` are set. */
    struct http_head head;
    int64_t length;  /* Of the content, as declared. LENGTH_NONE if the message has no body. */
    struct buf data; /* Content that has not been taken yet. */
    size_t taken;    /* Except this much, at its start. Only message_take leaves any. */
    enum message_state state;
    struct http_head trailers; /* Once it is whole. */
    const char *problem;       /* Once it is cut, why. Never holds the peer's bytes. */
    unsigned fault;            /* If it is cut for being malformed, the status that says so. */
};

struct leg {
    struct arena arena;
    struct message in, out;
    struct task *owner, *carrier; /* Null once that end has left. */
    size_t *census;               /* If set, this is decremented when the leg is freed. */
    size_t charge;
    bool http2;

    /* The request asks for a WebSocket. It stays open, and after a 101 the content of each message
     * is that direction's bytes. */
    bool upgrade;

    bool last;    /* From a client: its connection is to end with this reply. */
    bool hung_up; /* From a client: it has stopped sending, and has most likely gone. */

    /* To a server. */
    struct slice authority;
    bool tls;
    bool unsent;
    bool unprocessed; /* The server vouches that it did nothing with the request. */
    bool needs_http1; /* And asks for it again in that version. */
    bool raced;       /* The connection had served before, and closed with no reply. */
};

MUST_USE struct leg *leg_new(void);

/* Each cuts the message that this end was filling, if that is still open. */
void leg_disown(struct leg *l);
void leg_drop(struct leg *l, const char *problem); /* For the carrier. */

/* For the carrier: cuts `in`. */
void leg_fault(struct leg *l, unsigned status, const char *problem);

/* For the carrier, when a reply's head has been parsed. True if it is the final one. */
bool leg_take_reply(struct leg *l, const struct http_head *h);

/* Asks leave to hold this much more, until the leg is freed. All legs share LEG_CHARGES_MAX. */
MUST_USE bool leg_charge(struct leg *l, size_t bytes);

/* Moves up to MESSAGE_PIECE of the content to `to`. */
void message_take(struct message *m, struct buf *to);

static inline bool message_has_room(const struct message *m) {
    return m->data.len < MESSAGE_ROOM;
}
