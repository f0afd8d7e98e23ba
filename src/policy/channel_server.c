#include "policy/channel_server.h"

#include "base/io.h"
#include "base/mem.h"
#include "policy/channel.h"
#include "policy/refusals.h"

#include <sys/socket.h>

/* What a permit is for, which settles the outcomes that it can have. */
enum purpose { PURPOSE_LOOKUP, PURPOSE_DIAL, PURPOSE_HTTP };

struct open_permit {
    struct permit *permit;
    enum purpose purpose;
    int64_t body_bytes;
    bool kept;
};

struct channel_server {
    struct policy *policy;
    int fd;
    struct channel_hooks hooks;
    struct open_permit open[CHANNEL_PERMITS_MAX];
};

struct channel_server *channel_server_new(struct policy *p, int fd, struct channel_hooks hooks) {
    struct channel_server *s = xcalloc(1, sizeof *s);
    s->policy = p;
    s->fd = fd;
    s->hooks = hooks;
    if (!message_send(fd, "", 1, (int[]){ policy_epoch_fd(p) }, 1))
        shutdown(fd, SHUT_RDWR);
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
    while (slot < CHANNEL_PERMITS_MAX && (s->open[slot].permit || s->open[slot].kept))
        slot++;
    if (slot == CHANNEL_PERMITS_MAX)
        return err_set(e, "more than %d permits are open", CHANNEL_PERMITS_MAX);
    if (s->hooks.deciding)
        s->hooks.deciding(s->hooks.context);
    struct open_permit *open = &s->open[slot];
    *open = (struct open_permit){ policy_ask(s->policy, r, &reply->why), PURPOSE_HTTP, 0, false };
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
    open->kept = call->keep;
    return true;
}

static bool on_kept(struct channel_server *s, const struct channel_call *call, struct reply *reply,
                    struct err *e) {
    (void)e;
    if (call->kind == CALL_RELEASE)
        s->open[call->permit].kept = false;
    reply->answer.yes = true;
    return true;
}

static bool (*const handlers[CALL_KINDS])(struct channel_server *, const struct channel_call *,
                                          struct reply *, struct err *) = {
    [CALL_ASK] = on_ask,      [CALL_REFUSE] = on_refuse, [CALL_REPORT] = on_report,
    [CALL_RECHECK] = on_kept, [CALL_RELEASE] = on_kept,
};

static bool serve(struct channel_server *s, struct wire *in, struct buf *out, struct err *e) {
    struct channel_received got;
    SCOPED(drop_reply) struct reply reply = { 0 };
    if (!channel_get_call(in, &got))
        return err_set(e, "a message is malformed");
    struct channel_call call = got.call;
    if (!handlers[call.kind](s, &call, &reply, e))
        return false;
    reply.answer.text = buf_slice(&reply.why);
    if (call.kind != CALL_REPORT && !reply.answer.yes && s->hooks.denied)
        s->hooks.denied(s->hooks.context, reply.answer.text);

    reply.answer.epoch = 1;
    channel_put_answer(out, got.id, &reply.answer);
    return true;
}

static bool send_out(struct channel_server *s, struct buf out, struct err *e) {
    /* A peer that has gone may have left reports behind, so go on reading. */
    if (send(s->fd, out.ptr, out.len, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return true;
    return errno == EAGAIN ? err_set(e, "answers are not being read") : err_set(e, "answer: %m");
}

static bool serve_packet(struct channel_server *s, struct slice packet, struct err *e) {
    SCOPED(buf_free) struct buf out = { 0 };
    for (struct wire in = { .rest = packet }; in.rest.len;) {
        if (!serve(s, &in, &out, e))
            return false;
        if (in.rest.len && out.len < CHANNEL_PACKET_MAX / 2)
            continue;
        if (!send_out(s, out, e))
            return false;
        buf_truncate(&out, 0);
    }
    return true;
}

enum channel_state channel_server_step(struct channel_server *s, struct err *e) {
    /* Bounded, so that a busy peer cannot keep the monitor from its other work. */
    for (size_t served = 0; served < 4; served++) {
        char bytes[CHANNEL_PACKET_MAX];
        ssize_t len = recv(s->fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (len == 0)
            return CHANNEL_CLOSED;
        if (len < 0 && errno == EAGAIN)
            break;
        if (len < 0 && errno == ECONNRESET) /* Comes once, ahead of what is still queued. */
            continue;
        if (len < 0)
            err_format(e, "read: %m");
        if (len < 0 || !serve_packet(s, (struct slice){ bytes, (size_t)len }, e))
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
