/* inside.h: what the stages of an exchange share. Each step returns true if anything changed. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "gateway/exchange/websocket.h"
#include "gateway/http/grpc.h"
#include "gateway/loop/alarm.h"
#include "gateway/permit/guard.h"
#include "gateway/remote/errand.h"

enum phase {
    PHASE_CHECK,
    PHASE_HOLD,    /* Reading a body that is needed whole. */
    PHASE_NAME,    /* net:connect, for the name. */
    PHASE_CLAIM,   /* Finding a connection to the server. */
    PHASE_MONITOR, /* Waiting for the monitor's answer. */
    PHASE_GATES,   /* Permitted, and the MCP call that it may carry is being decided. */
    PHASE_SEND,    /* Permitted, and nothing sent yet. */
    PHASE_AWAIT,   /* Sending, and waiting for the status. */
    PHASE_RELAY,   /* Relaying the reply, and perhaps still sending. */
    PHASE_OVER,
    PHASES
};

struct exchange {
    struct proxy *proxy;
    struct visitor *visitor;
    struct task task;
    enum phase phase;
    bool excess;              /* It came when there were EXCHANGES_MAX. */
    struct leg *front, *back; /* To the client, and to the server. */
    struct arena *arena;      /* The front's. */

    struct target target;
    struct http_head request; /* As it will be sent, but for its credential. */
    struct credential *credential;
    struct request asked;
    bool held;         /* The body is needed whole. */
    bool for_fields;   /* The body is held for [gateway.fields]. */
    const char *gate;  /* What the monitor's denial text is to follow. */
    const char *cause; /* What is to follow it. */

    struct dial *naming;
    struct pass *pass;
    struct claim claim;
    bool claim_is_fresh, needs_http1;
    unsigned retries;
    struct warrant warrant;
    bool kept; /* Its permit has been reported, and awaits release. */
    uint32_t permit;
    struct alarm *patience;

    /* A body that was complete before any was sent is here, and can be sent again. */
    bool spooled;
    struct buf spool;
    uint64_t uploaded;
    struct guard *guard;
    struct body_signer *signer;

    size_t interims_seen;
    struct scrubber scrubber;
    struct frame_scrubber *frames;
    struct grpc_position grpc;

    struct errand *errand;    /* Null unless the host is an MCP server's. */
    struct message *scrubbed; /* Where the reply's content goes: to the client, or to the errand. */
};

static inline bool exchange_enter(struct exchange *x, enum phase phase) {
    x->phase = phase;
    return true;
}

/* Then nothing of the exchange is to wait for the operator. */
static inline bool exchange_is_deserted(const struct exchange *x) {
    return !x->front->carrier || x->front->hung_up;
}

static inline const char *malformed_text(struct exchange *x, const char *problem) {
    return arena_format(x->arena, "the request is malformed: %s", problem);
}

/* Gives the client the gateway's own reply or, if it has part of another, cuts that. */
void exchange_tell(struct exchange *x, unsigned status, const char *text);
bool exchange_answer(struct exchange *x, unsigned status, const char *text); /* And is over. */
bool exchange_refuse(struct exchange *x, enum refusal refusal);

/* Once the monitor has answered, and `answered` has set the phase, the task runs again. */
bool exchange_call(struct exchange *x, struct channel_call *call, channel_answered *answered);

/* Lets go of the server and all that was for it, and starts again from the name's permit. */
bool exchange_retry(struct exchange *x);
void exchange_leave_server(struct exchange *x);

/* admit.c */
bool step_check(struct exchange *x);
bool step_hold(struct exchange *x);
bool step_name(struct exchange *x);
bool step_claim(struct exchange *x);
MUST_USE bool admit_claim(struct exchange *x, bool fresh); /* On failure the client is told. */

/* send.c */
bool step_gates(struct exchange *x);
bool step_send(struct exchange *x);
bool upload(struct exchange *x);
void upload_spool(struct exchange *x);            /* Takes the content at hand. */
int64_t upload_length(const struct exchange *x);  /* As it will be declared. */
uint64_t upload_extent(const struct exchange *x); /* What has been read, as a guard counts it. */
bool upload_is_going(const struct exchange *x);

/* reply.c */
bool step_await(struct exchange *x);
bool step_relay(struct exchange *x);
bool reply_report(struct exchange *x, enum outcome_kind kind, channel_answered *recorded);
bool reply_never_asked(struct exchange *x); /* Reports that nothing was sent, and is over. */
