#include "gateway/exchange.h"

#include "gateway/compose.h"

enum { ABANDONED_SECONDS = 2 };

enum phase {
    PHASE_SPOOL,   /* Reading a body whose size a rule needs. */
    PHASE_DIAL,    /* Waiting for a connection to the server. */
    PHASE_MONITOR, /* Waiting for the monitor's answer. */
    PHASE_SECURE,  /* Permitted, and nothing sent yet. */
    PHASE_AWAIT,   /* Sending, and waiting for the status. */
    PHASE_RELAY,   /* Relaying the reply, and perhaps still sending. */
    PHASE_OVER,
};

struct exchange {
    struct link *link;
    struct arena arena;
    enum phase phase;
    enum stream_end how;
    uint32_t permit;
    struct buf why; /* The text of the gateway's own reply. */
    unsigned why_status;

    const struct http_head *request;
    struct target target;
    struct credential *credential;
    struct http_body request_body;
    enum { UPLOAD_GOING, UPLOAD_DONE, UPLOAD_CUT } upload;
    uint64_t uploaded;
    struct buf spool;
    bool spooled, reused;

    struct http_head reply;
    size_t scanned, interim_count;
    struct http_body reply_body;
    struct delivery delivery;
    struct scrubber scrubber;
};

static struct stream *server_of(const struct exchange *x) {
    return x->link->upstream->stream;
}

static void wake(const struct exchange *x) {
    x->link->waker.wake(x->link->waker.context);
}

static bool scrubs(const struct exchange *x) {
    return x->scrubber.secrets.count > 0;
}

static bool can_keep_client(const struct exchange *x) {
    return http_keeps_alive(x->request) && x->request_body.at == BODY_AT_END &&
           x->upload != UPLOAD_CUT;
}

static bool end(struct exchange *x, enum stream_end how) {
    x->phase = PHASE_OVER;
    x->how = how;
    return true;
}

/* Ends with the gateway's own reply, whose text is x->why. */
static bool answer_with(struct exchange *x, unsigned status) {
    bool last = status == 400 || !can_keep_client(x);
    compose_notice(&x->link->client->out, (struct notice){ status, buf_str(&x->why), last,
                                                           slice_is(x->request->method, "HEAD") });
    return end(x, last ? STREAM_CLOSED : STREAM_OPEN);
}

static void note_malformed(struct exchange *x, const struct err *e) {
    buf_printf(&x->why, "the request is malformed: %s", e->msg);
    x->why_status = 400;
}

/* ---- Calls to the monitor ---- */

/* The size of the request's whole body, or -1 if that is not known. */
static int64_t body_bytes(const struct exchange *x) {
    if (x->spooled)
        return (int64_t)x->spool.len;
    return x->request_body.framing == FRAMING_CHUNKED ? -1 : (int64_t)x->request_body.length;
}

static bool call_monitor(struct exchange *x, struct channel_call call, channel_answered *answered) {
    call.permit = x->permit;
    call.request = (struct request){
        .action = ACTION_HTTP_REQUEST,
        .http = { .host = x->target.endpoint.host.text,
                  .port = x->target.endpoint.port,
                  .method = arena_str(&x->arena, x->request->method),
                  .path = x->target.path,
                  .body_bytes = body_bytes(x),
                  .intercepted = x->target.endpoint.tls },
    };
    x->phase = PHASE_MONITOR;
    channel_client_call(x->link->proxy->channel, &call, answered, x);
    return true;
}

static void on_refused(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    buf_add(&x->why, answer->text);
    answer_with(x, 403);
    wake(x);
}

static bool refuse(struct exchange *x, enum refusal refusal) {
    static const char *const headlines[REFUSALS] = {
        [REFUSAL_AUTHORITY] = "request authority rejected",
        [REFUSAL_PLACEHOLDER] = "blocked by egress control",
        [REFUSAL_PLAINTEXT] = "credential not permitted on a plaintext request",
        [REFUSAL_ORIGIN] = "blocked by egress control",
        [REFUSAL_UNSIGNABLE] = "blocked by egress control",
        [REFUSAL_COMPRESSED] = "response blocked by egress control",
    };
    buf_printf(&x->why, "%s: ", headlines[refusal]);
    return call_monitor(x, (struct channel_call){ .kind = CALL_REFUSE, .refusal = refusal },
                        on_refused);
}

static void on_decided(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    if (!answer->yes) {
        buf_add_str(&x->why, "http:request gate: ");
        on_refused(x, answer);
        return;
    }
    x->permit = answer->permit;
    x->link->proxy->awaited++;
    x->phase = PHASE_SECURE;
    wake(x);
}

/* So that no limit on bytes is undercounted, a body counts as delivered once it is on its way. A
 * server may give its status early and go on reading, so what is still to come then counts too. */
static bool report(struct exchange *x, enum outcome_kind kind, channel_answered *recorded) {
    struct outcome outcome = { .kind = kind, .body_bytes = (int64_t)x->uploaded };
    if (kind == OUTCOME_COMPLETED) {
        outcome.status = x->reply.status;
        if (x->upload == UPLOAD_GOING && body_bytes(x) > outcome.body_bytes)
            outcome.body_bytes = body_bytes(x);
    }
    x->link->proxy->awaited--;
    return call_monitor(x, (struct channel_call){ .kind = CALL_REPORT, .outcome = outcome },
                        recorded);
}

static void on_failure_recorded(void *context, const struct channel_answer *answer) {
    (void)answer;
    struct exchange *x = context;
    if (x->why_status)
        answer_with(x, x->why_status);
    else
        end(x, STREAM_DROPPED);
    wake(x);
}

/* A permitted request gets no reply that can be relayed. The first fault found is the one told. */
static bool fail(struct exchange *x, enum outcome_kind kind, const struct err *malformed) {
    /* A server may close an idle connection just as a request sets out. Clients know to retry when
     * they see that, so they are shown the same. */
    bool raced = x->reused && !malformed && server_of(x)->in.len == 0 && x->interim_count == 0;
    if (!x->why_status && !raced) {
        x->why_status = 502;
        if (malformed)
            buf_printf(&x->why, "the reply of %s is malformed: %s", x->target.endpoint.host.text,
                       malformed->msg);
        else
            upstream_add_problem(x->link->upstream, &x->why);
    }
    upstream_close(&x->link->upstream);
    return report(x, kind, on_failure_recorded);
}

/* ---- Before the request is sent ---- */

static bool dial(struct exchange *x) {
    struct link *link = x->link;
    if (!upstream_is_ready_for(link->upstream, &x->target.endpoint)) {
        upstream_close(&link->upstream);
        link->upstream = upstream_open(link->proxy, &x->target.endpoint, link->waker);
    }
    x->phase = PHASE_DIAL;
    return true;
}

static bool check(struct exchange *x) {
    const struct http_head *h = x->request;
    const struct settings *settings = &x->link->proxy->settings;
    struct err e;
    bool ok = channel_method_is_valid(h->method) ||
              err_set(&e, "a method is in upper case, and at most %d bytes", CHANNEL_METHOD_MAX);
    if (!ok || !http_request_body(h, &x->request_body, &e) ||
        !target_parse(&x->arena, h, x->link->tunnel, &x->target, &e)) {
        note_malformed(x, &e);
        return answer_with(x, 400);
    }
    if (x->target.misdirected || x->link->misdirected)
        return refuse(x, REFUSAL_AUTHORITY);
    x->credential = credential_find(settings->credentials, &x->target);
    bool unasked;
    enum refusal why;
    if (x->credential && !credential_admits(x->credential, "agent", h, &x->target, &unasked, &why))
        return refuse(x, why);
    x->scrubber.secrets =
        credentials_hidden_in(settings->credentials, &x->arena, x->target.endpoint.host.text, 200);

    if (!settings->needs_body_bytes || x->request_body.framing != FRAMING_CHUNKED)
        return dial(x);
    if (http_field_lists(h, "expect", SLICE("100-continue")))
        buf_add_str(&x->link->client->out, "HTTP/1.1 100 Continue\r\n\r\n");
    x->phase = PHASE_SPOOL;
    return true;
}

/* Takes all the content that a stream has ready, and appends it to `content`. */
static enum body_step take_content(struct stream *from, struct http_body *body, struct buf *content,
                                   struct err *e) {
    struct slice in = buf_slice(&from->in), data;
    enum body_step step;
    while ((step = http_body_next(body, &in, &data, e)) == BODY_DATA)
        buf_add(content, data);
    buf_consume(&from->in, from->in.len - in.len);
    return step;
}

static bool step_spool(struct exchange *x) {
    struct proxy *proxy = x->link->proxy;
    struct err e;
    size_t before = x->spool.len;
    enum body_step step = take_content(x->link->client, &x->request_body, &x->spool, &e);
    proxy->spooled += x->spool.len - before;
    if (step == BODY_BAD) {
        note_malformed(x, &e);
        return answer_with(x, 400);
    }
    if (proxy->spooled > EXCHANGE_SPOOL_MAX) {
        buf_printf(&x->why,
                   "a rule reads body_bytes, so a body with no Content-Length is held until it is "
                   "complete, and at most %d MiB can be held at once; declare the length",
                   EXCHANGE_SPOOL_MAX >> 20);
        return answer_with(x, 413);
    }
    x->spooled = step == BODY_END;
    if (x->spooled)
        return dial(x);
    return x->link->client->end != STREAM_OPEN && end(x, STREAM_DROPPED);
}

static bool step_dial(struct exchange *x) {
    const struct upstream *u = x->link->upstream;
    if (u->state == UPSTREAM_PENDING)
        return false;
    if (u->state == UPSTREAM_CONNECTED)
        return call_monitor(x, (struct channel_call){ .kind = CALL_ASK }, on_decided);
    buf_add(&x->why, buf_slice(&u->why));
    return answer_with(x, u->state == UPSTREAM_REFUSED ? 403 : 502);
}

static bool step_secure(struct exchange *x) {
    struct upstream *u = x->link->upstream;
    x->reused = u->used;
    if (x->target.endpoint.tls && !upstream_secure(u))
        return fail(x, OUTCOME_FAILED, NULL);
    if (u->stream->handshaking)
        return false;
    if (u->stream->end != STREAM_OPEN || u->stream->deaf)
        return fail(x, OUTCOME_FAILED, NULL);
    /* Otherwise it would be taken for the reply, though it may belong to an earlier request. */
    if (u->stream->in.len > 0)
        return fail(x, OUTCOME_FAILED, &(struct err){ "it came before the request" });

    struct delivery d = { .framing = x->request_body.framing, .length = x->request_body.length };
    if (x->spooled)
        d = (struct delivery){ .framing = FRAMING_LENGTH, .length = x->spool.len };
    struct outgoing request = { .head = *x->request, .target = x->target };
    struct err e;
    if (x->credential && !credential_attach(x->credential, &x->arena, &request, &e))
        return fail(x, OUTCOME_FAILED, &e);
    compose_request(&u->stream->out, &request.head, &request.target,
                    (struct amendments){ scrubs(x), x->spooled }, d);
    u->used = true;
    x->phase = PHASE_AWAIT;
    return true;
}

/* ---- The request's body ---- */

static bool upload_spool(struct exchange *x) {
    size_t left = x->spool.len - x->uploaded, len = left < STREAM_BUFFER ? left : STREAM_BUFFER;
    buf_add(&server_of(x)->out, (struct slice){ buf_str(&x->spool) + x->uploaded, len });
    x->uploaded += len;
    if (len == left)
        x->upload = UPLOAD_DONE;
    return true;
}

static bool upload(struct exchange *x) {
    struct stream *client = x->link->client, *server = server_of(x);
    if (x->upload != UPLOAD_GOING || server->deaf || !stream_has_room(server))
        return false;
    if (x->spooled)
        return upload_spool(x);
    SCOPED(buf_free) struct buf content = { 0 };
    struct err e;
    enum body_step step = take_content(client, &x->request_body, &content, &e);
    http_body_add(&server->out, x->request_body.framing, buf_slice(&content));
    x->uploaded += content.len;
    if (step == BODY_END) {
        http_body_end(&server->out, x->request_body.framing);
        x->upload = UPLOAD_DONE;
    } else if (step == BODY_BAD || client->end != STREAM_OPEN) {
        /* The server sees the body cut short. It may still act, so its status is still awaited. */
        if (step == BODY_BAD)
            note_malformed(x, &e);
        stream_finish(server);
        x->upload = UPLOAD_CUT;
    }
    return content.len > 0 || x->upload != UPLOAD_GOING;
}

/* ---- The reply ---- */

static void begin_relay(struct exchange *x) {
    struct delivery *d = &x->delivery;
    *d = (struct delivery){ .framing = x->reply_body.framing, .length = x->reply_body.length };
    if (scrubs(x) && d->framing == FRAMING_LENGTH && d->length > 0)
        d->framing = FRAMING_CHUNKED; /* Scrubbing changes the length. */
    if (d->framing == FRAMING_CHUNKED && x->request->http10)
        d->framing = FRAMING_CLOSE;
    d->last = d->framing == FRAMING_CLOSE || !can_keep_client(x);
    compose_reply(&x->link->client->out, &x->reply, x->scrubber.secrets, *d);
    x->phase = PHASE_RELAY;
}

static void on_status_recorded(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    if (!answer->yes && !x->why_status) {
        buf_add_str(&x->why, "the reply is withheld, because it could not be recorded");
        x->why_status = 502;
    }
    if (x->why_status)
        answer_with(x, x->why_status);
    else if (scrubs(x) && x->reply_body.at != BODY_AT_END && !credential_can_scrub(&x->reply))
        refuse(x, REFUSAL_COMPRESSED);
    else
        begin_relay(x);
    if (x->phase != PHASE_RELAY)
        upstream_close(&x->link->upstream);
    wake(x);
}

static bool on_reply_head(struct exchange *x) {
    struct stream *server = server_of(x);
    struct err e;
    if (!http_parse_reply(&x->arena, (struct slice){ server->in.ptr, x->scanned }, &x->reply, &e))
        return fail(x, OUTCOME_INDETERMINATE, &e);
    buf_consume(&server->in, x->scanned);
    x->scanned = 0;
    if (x->reply.status >= 200) {
        if (!http_reply_body(&x->reply, x->request->method, &x->reply_body, &e))
            return fail(x, OUTCOME_COMPLETED, &e);
        return report(x, OUTCOME_COMPLETED, on_status_recorded);
    }
    if (x->reply.status == 101)
        return fail(x, OUTCOME_INDETERMINATE, &(struct err){ "it switches protocols unasked" });
    if (++x->interim_count > EXCHANGE_INTERIM_MAX) {
        err_format(&e, "more than %d interim replies come before it", EXCHANGE_INTERIM_MAX);
        return fail(x, OUTCOME_INDETERMINATE, &e);
    }
    if (!x->request->http10)
        compose_reply(&x->link->client->out, &x->reply, x->scrubber.secrets,
                      (struct delivery){ 0 });
    return true;
}

static bool step_await(struct exchange *x) {
    struct stream *server = server_of(x);
    bool changed = upload(x);
    enum head_scan scan = http_head_scan(buf_slice(&server->in), &x->scanned);
    if (scan == HEAD_WHOLE)
        return on_reply_head(x);
    if (scan == HEAD_TOO_LONG) {
        struct err e;
        err_format(&e, "its head is longer than %d bytes", HTTP_HEAD_MAX);
        return fail(x, OUTCOME_INDETERMINATE, &e);
    }
    return server->end == STREAM_OPEN ? changed : fail(x, OUTCOME_INDETERMINATE, NULL);
}

static void deliver(struct exchange *x, struct slice content, bool complete) {
    struct buf *out = &x->link->client->out;
    SCOPED(buf_free) struct buf scrubbed = { 0 };
    if (scrubs(x)) {
        scrub_add(&x->scrubber, content, &scrubbed);
        if (complete)
            scrub_end(&x->scrubber, &scrubbed);
        content = buf_slice(&scrubbed);
    }
    http_body_add(out, x->delivery.framing, content);
    if (complete)
        http_body_end(out, x->delivery.framing);
}

static bool end_relay(struct exchange *x, enum stream_end how) {
    const struct stream *server = server_of(x);
    if (how != STREAM_OPEN || x->upload != UPLOAD_DONE || server->out.len > 0 ||
        x->link->client->end != STREAM_OPEN || !http_keeps_alive(&x->reply))
        upstream_close(&x->link->upstream);
    return end(x, how);
}

static bool step_relay(struct exchange *x) {
    struct stream *client = x->link->client, *server = server_of(x);
    if (client->deaf)
        return end_relay(x, STREAM_BROKEN);
    /* A client that has stopped sending may still be reading, but more likely it has gone. */
    if (client->end != STREAM_OPEN)
        stream_limit_idle(server,
                          stream_has_room(client) ? ABANDONED_SECONDS : STREAM_IDLE_SECONDS);
    bool changed = upload(x);
    if (!stream_has_room(client))
        return changed;

    SCOPED(buf_free) struct buf content = { 0 };
    struct err e;
    enum body_step step = take_content(server, &x->reply_body, &content, &e);
    bool closed = x->reply_body.framing == FRAMING_CLOSE &&
                  (server->end == STREAM_CLOSED || server->end == STREAM_DROPPED);
    deliver(x, buf_slice(&content), step == BODY_END || closed);
    if (step == BODY_END)
        return end_relay(x, x->delivery.last ? STREAM_CLOSED : STREAM_OPEN);
    if (closed)
        return end_relay(x, server->end);
    /* Cut midway. Framing shows that to the client; where there is none, only a reset can. */
    if (step == BODY_BAD || server->end != STREAM_OPEN)
        return end_relay(x, x->delivery.framing == FRAMING_CLOSE ? STREAM_BROKEN : STREAM_DROPPED);
    return changed || content.len > 0;
}

struct exchange *exchange_start(struct link *link, const struct http_head *request) {
    struct exchange *x = xcalloc(1, sizeof *x);
    x->link = link;
    x->request = request;
    check(x);
    return x;
}

bool exchange_step(struct exchange *x) {
    static bool (*const steps[PHASE_OVER + 1])(struct exchange *) = {
        [PHASE_SPOOL] = step_spool, [PHASE_DIAL] = step_dial,   [PHASE_SECURE] = step_secure,
        [PHASE_AWAIT] = step_await, [PHASE_RELAY] = step_relay,
    };
    return steps[x->phase] && steps[x->phase](x);
}

bool exchange_finish(struct exchange *x, enum stream_end *how) {
    if (x->phase != PHASE_OVER)
        return false;
    *how = x->how;
    x->link->proxy->spooled -= x->spool.len;
    buf_free(&x->spool);
    scrub_free(&x->scrubber);
    buf_free(&x->why);
    arena_free(&x->arena);
    free(x);
    return true;
}
