/* A connection's opening: where it is going, whether it may, and what it speaks. */
#include "gateway/client/inside.h"

enum {
    TLS_HANDSHAKE_RECORD = 22,
    SILENCE_SECONDS = 2, /* For a client that may be waiting for the server to speak first. */
};

bool session_enter(struct session *s, enum stage stage) {
    alarm_clear(&s->alarm);
    dial_free(s->dial);
    s->dial = NULL;
    /* A captured client takes itself to be connected, and may have written and exited. */
    s->visitor->proxy->awaited += (size_t)(stage == STAGE_DIAL) - (size_t)(s->stage == STAGE_DIAL);
    s->stage = stage;
    return true;
}

bool session_end(struct session *s, enum stream_end how) {
    s->how = how;
    return session_enter(s, STAGE_OVER);
}

bool session_accept(struct session *s, enum stage next) {
    if (!s->captured)
        buf_add_str(&s->client->out, "HTTP/1.1 200 Connection established\r\n\r\n");
    return session_enter(s, next);
}

bool session_decline(struct session *s, unsigned status, const char *text) {
    if (s->captured) { /* It can be told only in reply to its first request. */
        s->visitor->verdict_status = status;
        s->visitor->verdict = xstrdup(text);
        return session_enter(s, STAGE_SNIFF);
    }
    struct leg *l = leg_new();
    exchange_put_notice(l, status, text);
    h1_write(&(struct h1_writer){ .last = true }, l, &s->client->out);
    leg_disown(l);
    return session_end(s, STREAM_CLOSED);
}

static bool step_name(struct session *s) {
    struct visitor *v = s->visitor;
    if (!s->dial)
        s->dial = dial_decide_name(v->proxy, &v->tunnel, task_waker(&s->task));
    struct dial_result r = dial_take(s->dial);
    if (r.state == DIAL_PENDING && s->client->end != STREAM_OPEN)
        dial_withdraw(s->dial);
    if (r.state == DIAL_PENDING)
        return false;
    if (r.state != DIAL_DONE) {
        SCOPED(drop_str) char *why = xformat("%.*s", SLICE_ARG(r.why));
        return session_decline(s, 403, why);
    }
    pass_drop(&v->pass);
    v->pass = pass_new(v->proxy, &v->tunnel, r);
    if (dial_is_passthrough(v->proxy, &v->tunnel))
        return session_enter(s, STAGE_DIAL);
    if (s->captured || pool_reaches(&v->tunnel, v->origin))
        return session_accept(s, STAGE_SNIFF);
    const struct want want = { &v->tunnel, v->origin, v->pass, MANNER_UNDECIDED, .fresh = true };
    v->spare.task = &s->task;
    if (!claim_make(&v->spare, v->proxy, &want, NULL))
        return session_decline(s, 503, "the gateway holds too many connections to servers");
    return session_enter(s, STAGE_REACH);
}

static bool step_reach(struct session *s) {
    struct claim *c = &s->visitor->spare;
    enum claim_state state = claim_state(c);
    if (state == CLAIM_DIALLING && s->client->end != STREAM_OPEN)
        claim_desert(c);
    if (state == CLAIM_REFUSED || state == CLAIM_UNREACHABLE)
        return session_decline(s, state == CLAIM_REFUSED ? 403 : 502, claim_problem(c));
    return state != CLAIM_DIALLING && session_accept(s, STAGE_SNIFF);
}

static void on_refusal_recorded(void *context, const struct channel_answer *answer) {
    (void)answer;
    struct session *s = context;
    session_end(s, STREAM_BROKEN);
    task_wake(&s->task);
}

static bool refuse_protocol(struct session *s) {
    const struct visitor *v = s->visitor;
    if (v->verdict)
        return session_end(s, STREAM_BROKEN);
    const struct channel_call call = {
        .kind = CALL_REFUSE,
        .refusal = REFUSAL_PROTOCOL,
        .request = { .action = ACTION_NET_CONNECT,
                     .net = { .host = v->tunnel.host.text, .port = v->tunnel.port } },
    };
    channel_client_call(v->proxy->channel, &call, on_refusal_recorded, s);
    return session_enter(s, STAGE_MONITOR);
}

/* FTP, SSH, Telnet, SMTP, POP3, IMAP, mail submission, MySQL, NATS and VNC; then SMTP, FTP, IMAP
 * and POP3 under TLS. */
static bool server_speaks_first(uint16_t port) {
    static const uint16_t ports[] = { 21,   22,   23,   25,  110, 143, 587,
                                      3306, 4222, 5900, 465, 990, 993, 995 };
    for (size_t i = 0; i < COUNT(ports); i++)
        if (ports[i] == port)
            return true;
    return false;
}

enum greeting { GREETING_FOREIGN, GREETING_UNSURE, GREETING_HTTP1, GREETING_HTTP2 };

/* A request line is a token, a space and more text, and names the version. */
static enum greeting greeting_of(struct slice in) {
    struct slice line = in, method;
    if (slice_starts(in, SLICE(H2_PREFACE)))
        return GREETING_HTTP2;
    if (slice_starts(SLICE(H2_PREFACE), in))
        return GREETING_UNSURE;
    if (slice_cut(&in, '\n', &line))
        return memmem(line.ptr, line.len, "HTTP/", 5) ? GREETING_HTTP1 : GREETING_FOREIGN;
    if (line.len >= STREAM_BUFFER)
        return GREETING_HTTP1;
    method = line;
    slice_cut(&line, ' ', &method);
    return http_is_token(method) ? GREETING_UNSURE : GREETING_FOREIGN;
}

/* Nothing passes through unread: this takes TLS or, in the clear or inside TLS, HTTP. */
static bool step_sniff(struct session *s) {
    struct visitor *v = s->visitor;
    struct stream *client = s->client;
    if (client->end != STREAM_OPEN && client->in.len == 0)
        return session_end(s, STREAM_CLOSED);
    if (client->in.len == 0 || client->out.len > 0)
        return ((!client->tls && v->verdict) || server_speaks_first(v->tunnel.port)) &&
               alarm_await(&s->alarm, &v->proxy->loop, SILENCE_SECONDS, &s->task) &&
               refuse_protocol(s);
    if (!client->tls && client->in.ptr[0] == TLS_HANDSHAKE_RECORD) {
        SSL *tls = tls_accept_as(&v->proxy->tls, &v->tunnel.host);
        if (!tls)
            return session_end(s, STREAM_BROKEN);
        v->tunnel.tls = true;
        stream_start_tls(client, tls);
        return session_enter(s, STAGE_HANDSHAKE);
    }
    enum greeting greeting = greeting_of(buf_slice(&client->in));
    if (greeting == GREETING_HTTP1 || greeting == GREETING_HTTP2)
        return session_enter(s, greeting == GREETING_HTTP1 ? STAGE_HTTP1 : STAGE_HTTP2);
    if (greeting == GREETING_FOREIGN || client->end != STREAM_OPEN)
        return refuse_protocol(s);
    return alarm_await(&s->alarm, &v->proxy->loop, SESSION_HEAD_SECONDS, &s->task) &&
           session_decline_slow(s);
}

static bool step_handshake(struct session *s) {
    struct stream *client = s->client;
    if (client->handshaking)
        return false;
    if (!client->secured)
        return tls_offered_no_http(client->tls) ? refuse_protocol(s)
                                                : session_end(s, STREAM_CLOSED);
    s->visitor->misdirected = tls_names_another(client->tls, &s->visitor->tunnel.host);
    return session_enter(s, tls_chose_http2(client->tls) ? STAGE_HTTP2 : STAGE_SNIFF);
}

static void session_free(struct session *s) {
    if (s->leg)
        leg_drop(s->leg, "the client has gone");
    h2_free(s->h2, "the client has gone");
    splice_free(s);
    s->visitor->spare.task = NULL;
    visitor_drop(s->visitor);
    stream_close(s->client, s->how);
    task_cancel(&s->task);
    free(s);
}

static void run(void *context) {
    static bool (*const steps[STAGES])(struct session *) = {
        [STAGE_NAME] = step_name,   [STAGE_REACH] = step_reach,
        [STAGE_SNIFF] = step_sniff, [STAGE_HANDSHAKE] = step_handshake,
        [STAGE_HTTP1] = step_http1, [STAGE_HTTP2] = step_http2,
        [STAGE_DIAL] = step_dial,   [STAGE_SPLICE] = step_splice,
    };
    struct session *s = context;
    /* Step for as long as possible first, so that a head and its body leave in one write. */
    while (s->stage != STAGE_OVER)
        if (!(steps[s->stage] && steps[s->stage](s)) && !stream_pump(s->client))
            return;
    session_free(s);
}

static struct session *session_new(struct proxy *p, struct arrival a) {
    struct session *s = xcalloc(1, sizeof *s);
    s->task = (struct task){ .run = run, .context = s };
    s->visitor = visitor_new(p, a.origin);
    s->client = stream_new(&p->loop, a.fd, task_waker(&s->task));
    s->client->census = &p->connections;
    p->connections++;
    s->captured = s->visitor->fixed = a.captured != NULL;
    if (a.captured)
        s->visitor->tunnel = *a.captured;
    s->stage = a.captured ? STAGE_NAME : STAGE_HTTP1;
    task_wake(&s->task);
    return s;
}

void session_start(struct proxy *p, struct arrival a) {
    session_new(p, a);
}

void session_turn_away(struct proxy *p, struct arrival a, size_t limit) {
    SCOPED(drop_str) char *text = xformat("the gateway takes at most %zu connections", limit);
    session_decline(session_new(p, a), 503, text);
}
