/* errand.h: the MCP side of one HTTP exchange with a remote server (Streamable HTTP): the frame
 * that the request carries, and the frames in its reply. Performs no I/O. */
#pragma once

#include "gateway/http/leg.h"
#include "gateway/http/sse.h"
#include "gateway/remote/servers.h"
#include "mcp/skim.h"

/* Set the first four, and zero the rest. */
struct errand {
    struct remote_server *server;
    struct task *task; /* Woken when the monitor has answered. */
    size_t *held;      /* Counts what is kept of a reply. Past `held_max`, a frame is too long. */
    size_t held_max;

    struct slice session;
    struct frame frame;        /* Until it is put to the gates. */
    char id[FRAME_ID_MAX + 1]; /* Empty unless the frame is a request. */
    bool has_frame;
    struct mcp_call *call;
    struct opening *opening;
    bool has_outcome, gated, cancelled;
    bool sent; /* The exchange sets this. */

    enum { ERRAND_UNREAD, ERRAND_JSON, ERRAND_EVENTS } form;
    unsigned status;
    struct sse event; /* Under ERRAND_JSON, only its `data` is used. */
    size_t counted;
    bool too_long, settling, answered, resumable;
    struct skim skim;
};

/* `body` is whole, or longer than FRAME_MAX. It may be mended, and the request's fields with it,
 * from `a`. `e` completes "the message ...". */
MUST_USE bool errand_read(struct errand *r, struct arena *a, struct http_head *request,
                          struct buf *body, struct err *e);

/* Call once the HTTP request has `permit`, and then whenever the task runs, until it is decided. On
 * MCP_DENIED, *denial lives in `a`. */
enum mcp_state errand_gate(struct errand *r, uint32_t permit, struct arena *a, const char **denial);

/* Whether the reply's content must go through errand_relay, which may change its length. */
MUST_USE bool errand_reads_reply(struct errand *r, const struct message *reply);

/* Moves what it can. True if anything changed. */
bool errand_relay(struct errand *r, struct message *from, struct message *to);

/* Reports a call that has had no reply as lost. */
void errand_lose_call(struct errand *r);

void errand_free(struct errand *r);
