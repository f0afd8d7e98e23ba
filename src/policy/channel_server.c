#include "policy/channel_server.h"

#include "base/mem.h"
#include "policy/channel.h"

#include <sys/socket.h>

/* What a permit is for, which settles the outcomes that it can have. */
enum purpose { PURPOSE_LOOKUP, PURPOSE_DIAL, PURPOSE_HTTP };

struct open_permit {
    struct permit *permit;
    enum purpose purpose;
    int64_t body_bytes;
};

struct channel_server {
    struct policy *policy;
    int fd;
    struct channel_hooks hooks;
    struct open_permit open[CHANNEL_PERMITS_MAX];
};

static const struct {
    enum action action;
    const char *gate, *reason;
} refusals[REFUSALS] = {
    [REFUSAL_LOOPBACK] = { ACTION_NET_CONNECT, "address",
                           "is on the machine's loopback, which only a name in [gateway.hosts] "
                           "can reach" },
    [REFUSAL_LINK_LOCAL] = { ACTION_NET_CONNECT, "address",
                             "is a link-local or cloud metadata address, which is never dialled" },
    [REFUSAL_NOT_UNICAST] = { ACTION_NET_CONNECT, "address",
                              "is an unspecified, multicast or broadcast address, which is never "
                              "dialled" },
    [REFUSAL_AUTHORITY] = { ACTION_HTTP_REQUEST, "authority",
                            "was asked for under another host or port than its connection's; the "
                            "CONNECT, the TLS server name and the Host header must agree" },
    [REFUSAL_PLACEHOLDER] = { ACTION_HTTP_REQUEST, "placeholder",
                              "is bound to a secret, and the request does not carry that secret's "
                              "placeholder in the bound header; send it, or set secret.inject = "
                              "\"always\"" },
    [REFUSAL_PLAINTEXT] = { ACTION_HTTP_REQUEST, "plaintext",
                            "is bound to a secret, which is sent only over TLS; use https" },
    [REFUSAL_COMPRESSED] = { ACTION_HTTP_REQUEST, "compressed-reply",
                             "is on a host that is bound to a secret, and sent a compressed reply, "
                             "which cannot be checked for that secret" },
};

struct channel_server *channel_server_new(struct policy *p, int fd, struct channel_hooks hooks) {
    struct channel_server *s = xcalloc(1, sizeof *s);
    s->policy = p;
    s->fd = fd;
    s->hooks = hooks;
    return s;
}

/* The answer being made. Its text is `why`. */
struct reply {
    struct channel_answer answer;
    struct buf why;
};

static void drop_reply(struct reply *r) {
    buf_free(&r->why);
}

static bool on_ask(struct channel_server *s, const struct channel_call *call, struct reply *reply,
                   struct err *e) {
    const struct request *r = &call->request;
    bool http = r->action == ACTION_HTTP_REQUEST;
    if (http && r->http.body_bytes < 0 && policy_reads_body_bytes(s->policy))
        return err_set(e, "a request lacks the body size that a rule reads");
    uint32_t slot = 0;
    while (slot < CHANNEL_PERMITS_MAX && s->open[slot].permit)
        slot++;
    if (slot == CHANNEL_PERMITS_MAX)
        return err_set(e, "more than %d permits are open", CHANNEL_PERMITS_MAX);
    if (s->hooks.deciding)
        s->hooks.deciding(s->hooks.context);
    struct open_permit *open = &s->open[slot];
    *open = (struct open_permit){ policy_ask(s->policy, r, &reply->why), PURPOSE_HTTP, 0 };
    if (!http)
        open->purpose = r->net.ip ? PURPOSE_DIAL : PURPOSE_LOOKUP;
    else if (r->http.body_bytes > 0)
        open->body_bytes = r->http.body_bytes;
    reply->answer = (struct channel_answer){ .yes = open->permit != NULL, .permit = slot };
    return true;
}

static bool on_refuse(struct channel_server *s, const struct channel_call *call,
                      struct reply *reply, struct err *e) {
    if (refusals[call->refusal].action != call->request.action)
        return err_set(e, "a refusal does not fit its request");
    policy_refuse(s->policy, &call->request, refusals[call->refusal].gate,
                  refusals[call->refusal].reason, &reply->why);
    return true;
}

static bool outcome_fits(enum purpose purpose, struct outcome o) {
    if (purpose == PURPOSE_HTTP && o.kind == OUTCOME_COMPLETED)
        return o.status >= 100;
    if (purpose == PURPOSE_HTTP && o.kind == OUTCOME_INDETERMINATE)
        return o.status == 0;
    if (o.status != 0 || o.body_bytes != 0 || o.kind == OUTCOME_DESCRIPTOR)
        return false;
    return (purpose == PURPOSE_LOOKUP) == (o.kind == OUTCOME_NONE);
}

static bool on_report(struct channel_server *s, const struct channel_call *call,
                      struct reply *reply, struct err *e) {
    struct open_permit *open = &s->open[call->permit];
    if (!open->permit)
        return err_set(e, "a report has no permit");
    if (!outcome_fits(open->purpose, call->outcome))
        return err_set(e, "an outcome does not fit its request");
    reply->answer.yes = policy_report(s->policy, open->permit, call->outcome);
    open->permit = NULL;
    return true;
}

static bool (*const handlers[CALL_KINDS])(struct channel_server *, const struct channel_call *,
                                          struct reply *, struct err *) = {
    [CALL_ASK] = on_ask,
    [CALL_REFUSE] = on_refuse,
    [CALL_REPORT] = on_report,
};

static bool serve(struct channel_server *s, struct slice message, struct err *e) {
    uint8_t id;
    struct channel_call call;
    SCOPED(drop_reply) struct reply reply = { 0 };
    if (message.len > CHANNEL_MESSAGE_MAX || !channel_get_call(message, &id, &call))
        return err_set(e, "a message is malformed");
    if (!handlers[call.kind](s, &call, &reply, e))
        return false;
    reply.answer.text = buf_slice(&reply.why);
    if (call.kind != CALL_REPORT && !reply.answer.yes && s->hooks.denied)
        s->hooks.denied(s->hooks.context, reply.answer.text);

    SCOPED(buf_free) struct buf out = { 0 };
    buf_add_char(&out, (char)id);
    channel_put_answer(&out, &reply.answer);
    /* A peer that has gone may have left reports behind, so go on reading. */
    if (send(s->fd, out.ptr, out.len, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return true;
    return errno == EAGAIN ? err_set(e, "answers are not being read") : err_set(e, "answer: %m");
}

enum channel_state channel_server_step(struct channel_server *s, struct err *e) {
    /* Bounded, so that a busy peer cannot keep the monitor from its other work. */
    for (size_t served = 0; served < CHANNEL_WINDOW; served++) {
        char bytes[CHANNEL_MESSAGE_MAX + 1];
        ssize_t len = recv(s->fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (len == 0)
            return CHANNEL_CLOSED;
        if (len < 0 && errno == EAGAIN)
            break;
        if (len < 0 && errno == ECONNRESET) /* Comes once, ahead of what is still queued. */
            continue;
        if (len < 0)
            err_format(e, "read: %m");
        if (len < 0 || !serve(s, (struct slice){ bytes, (size_t)len }, e))
            return CHANNEL_BROKEN;
    }
    return CHANNEL_OPEN;
}

void channel_server_free(struct channel_server *s) {
    for (size_t slot = 0; s && slot < CHANNEL_PERMITS_MAX; slot++) {
        const struct open_permit *open = &s->open[slot];
        struct outcome lost = { .kind = OUTCOME_INDETERMINATE, .body_bytes = open->body_bytes };
        if (open->purpose == PURPOSE_LOOKUP)
            lost.kind = OUTCOME_NONE;
        if (open->permit)
            policy_report(s->policy, open->permit, lost);
    }
    free(s);
}
