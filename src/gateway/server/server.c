/* A connection's life: the dial, the handshake, and carrying legs until it closes. */
#include "gateway/server/inside.h"

static void enter(struct server *s, enum claim_state state) {
    s->state = state;
    for (struct claim *c = LIST_FIRST(&s->claims); c; c = LIST_NEXT(c, place))
        task_wake(c->task);
}

void server_close(struct server *s, enum claim_state state, const char *problem) {
    if (s->problem)
        return;
    s->problem = xstrdup(problem);
    s->retired = true;
    if (s->leg)
        leg_drop(s->leg, s->problem);
    h2_free(s->h2, s->problem);
    if (s->stream)
        stream_discard(s->stream);
    dial_free(s->dial);
    pass_drop(&s->pass);
    s->leg = NULL;
    s->h2 = NULL;
    s->stream = NULL;
    s->dial = NULL;
    s->proxy->servers--;
    enter(s, state);
    task_wake(&s->task);
}

static bool await_dial(struct server *s) {
    struct dial_result r = dial_take(s->dial);
    if (r.state == DIAL_PENDING)
        return false;
    if (r.state != DIAL_DONE) {
        SCOPED(drop_str) char *why = xformat("%.*s", SLICE_ARG(r.why));
        s->pass->doubted |= r.stale;
        server_close(s, r.state == DIAL_REFUSED ? CLAIM_REFUSED : CLAIM_UNREACHABLE, why);
        return false;
    }
    s->stream = r.stream;
    s->permit = r.permit;
    s->has_permit = true;
    dial_free(s->dial);
    s->dial = NULL;
    pass_drop(&s->pass);
    enter(s, CLAIM_SECURING);
    return true;
}

static void fail_handshake(struct server *s) {
    struct err why;
    tls_explain_failure(s->stream->tls, &s->to.host, s->stream->problem, &why);
    server_close(s, CLAIM_INSECURE, why.msg);
}

static bool secure(struct server *s) {
    struct stream *stream = s->stream;
    if (!stream->tls && stream->end != STREAM_OPEN) {
        server_close(s, CLAIM_LOST, stream_problem(stream));
        return false;
    }
    if (s->manner == MANNER_UNDECIDED || stream->handshaking)
        return false;
    if (s->to.tls && !stream->tls) {
        SSL *tls = tls_connect_to(&s->proxy->tls, &s->to.host, s->manner != MANNER_HTTP1);
        if (tls)
            stream_start_tls(stream, tls);
        else
            server_close(s, CLAIM_INSECURE, "TLS cannot be started");
        return true;
    }
    if (s->to.tls && !stream->secured) {
        fail_handshake(s);
        return false;
    }
    if (s->to.tls)
        s->manner = tls_chose_http2(stream->tls) ? MANNER_HTTP2 : MANNER_HTTP1;
    if (s->manner == MANNER_HTTP2)
        s->h2 = h2_new_to_server(&s->task);
    enter(s, CLAIM_READY);
    return true;
}

static bool carry_http2(struct server *s) {
    bool changed = s->stream->in.len > 0;
    h2_receive(s->h2, &s->stream->in);
    changed |= h2_send(s->h2, &s->stream->out);
    const char *ending =
        s->stream->end != STREAM_OPEN ? stream_problem(s->stream) : h2_ending(s->h2);
    if (ending)
        server_close(s, CLAIM_LOST, ending);
    else if (h2_capacity(s->h2) == 0)
        s->retired = true;
    return changed;
}

static bool step(struct server *s) {
    if (s->problem)
        return false;
    if (s->state == CLAIM_DIALLING)
        return await_dial(s);
    if (s->state == CLAIM_SECURING)
        return secure(s);
    return s->h2 ? carry_http2(s) : http1_carry(s);
}

bool server_is_carrying(const struct server *s) {
    return s->leg || (s->h2 && h2_leg_count(s->h2) > 0);
}

static void run(void *context) {
    struct server *s = context;
    while (step(s) || (s->stream && stream_pump(s->stream)))
        ;
    pool_review(s);
    if (!s->problem || s->claim_count)
        return;
    if (s->has_permit)
        permit_release(s->proxy, s->permit);
    task_cancel(&s->task);
    free(s->problem);
    free(s);
}

struct server *server_dial(struct proxy *p, const struct want *w) {
    struct server *s = xcalloc(1, sizeof *s);
    *s = (struct server){
        .proxy = p,
        .task = { .run = run, .context = s },
        .to = *w->to,
        .origin = w->origin,
        .manner = w->manner,
        .reserved = w->fresh && w->manner != MANNER_UNDECIDED,
        .pass = pass_hold(w->pass),
        .idle_seconds = POOL_IDLE_SECONDS,
    };
    s->dial = dial_connect(p, w->to, w->pass->permit, task_waker(&s->task));
    p->servers++;
    return s;
}
