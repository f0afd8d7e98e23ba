/* inside.h: what the stages of a client's connection share. Each step returns true if anything
 * changed. */
#pragma once

#include "gateway/client/session.h"
#include "gateway/exchange/exchange.h"
#include "gateway/http/h1.h"
#include "gateway/http/h2.h"
#include "gateway/loop/alarm.h"
#include "gateway/permit/guard.h"

enum { SESSION_HEAD_SECONDS = 60 };

enum stage {
    STAGE_NAME,      /* net:connect, for the name that a CONNECT or a capture gave. */
    STAGE_REACH,     /* Connecting, for a CONNECT. */
    STAGE_SNIFF,     /* Waiting for the tunnel's first bytes. */
    STAGE_HANDSHAKE, /* TLS with the client. */
    STAGE_HTTP1,
    STAGE_HTTP2,
    STAGE_DIAL,    /* Connecting, for a passthrough. */
    STAGE_SPLICE,  /* Carrying one. */
    STAGE_MONITOR, /* Waiting for a refusal to be recorded. */
    STAGE_OVER,
    STAGES
};

struct session {
    struct task task;
    struct visitor *visitor;
    struct stream *client;
    enum stage stage;
    enum stream_end how; /* Once it is over. */
    bool captured;
    struct alarm *alarm; /* The stage's own. */
    struct dial *dial;

    struct h2 *h2;

    struct leg *leg;
    bool started; /* The leg has been given to an exchange. */
    struct h1_reader reader;
    struct h1_writer writer;

    struct stream *server; /* Of a passthrough. */
    uint32_t server_permit;
    struct guard *guard;
    uint64_t spliced;
};

bool session_enter(struct session *s, enum stage stage);
bool session_end(struct session *s, enum stream_end how);

/* The tunnel is open, or cannot be. A client that sent CONNECT is told in HTTP/1.1. */
bool session_accept(struct session *s, enum stage next);
bool session_decline(struct session *s, unsigned status, const char *text);
bool session_decline_slow(struct session *s);

bool step_http1(struct session *s);
bool step_http2(struct session *s);
bool step_dial(struct session *s);
bool step_splice(struct session *s);
void splice_free(struct session *s);
