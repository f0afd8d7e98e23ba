/* One request at a time from an HTTP/1.x client. */
#include "gateway/client/inside.h"

/* A client that has stopped sending may still be reading, but more likely it has gone. */
enum { ABANDONED_REPLY_SECONDS = 2, ABANDONED_REQUEST_SECONDS = 60 };

static void drop_leg(struct session *s) {
    leg_drop(s->leg, "the reply came first");
    s->leg = NULL;
    s->started = false;
}

static bool on_connect(struct session *s) {
    struct endpoint *to = &s->visitor->tunnel;
    const struct message *m = &s->leg->in;
    if (!host_port_parse(m->head.target, &to->host, &to->port) || to->port == 0)
        return session_decline(s, 400, "the request is malformed: CONNECT takes HOST:PORT");
    if (m->state != MESSAGE_WHOLE || m->length > 0 || m->length == LENGTH_UNKNOWN)
        return session_decline(s, 400, "the request is malformed: a CONNECT has a body");
    s->visitor->fixed = true;
    drop_leg(s);
    return session_enter(s, STAGE_NAME);
}

static bool open_leg(struct session *s) {
    struct stream *client = s->client;
    /* Some clients follow a body with a blank line (RFC 9112 2.2). */
    struct slice in = buf_slice(&client->in);
    while (slice_skip(&in, SLICE("\r\n")))
        ;
    buf_consume(&client->in, client->in.len - in.len);
    if (s->visitor->proxy->draining || client->deaf || (in.len == 0 && client->end != STREAM_OPEN))
        return session_end(s, STREAM_CLOSED);
    if (in.len == 0 || !stream_has_room(client))
        return false;
    s->leg = exchange_leg_new(s->visitor->proxy);
    s->leg->carrier = &s->task;
    s->reader = (struct h1_reader){ 0 };
    s->writer = (struct h1_writer){ 0 };
    return true;
}

static bool read_head(struct session *s) {
    struct leg *l = s->leg;
    struct stream *client = s->client;
    h1_read(&s->reader, &client->in, l);
    stream_want(client, l->in.headed ? 0 : HTTP_HEAD_MAX);
    if (!l->in.headed && l->in.state == MESSAGE_OPEN) {
        if (client->end != STREAM_OPEN)
            return session_end(s, STREAM_CLOSED);
        if (!alarm_await(&s->alarm, &s->visitor->proxy->loop, SESSION_HEAD_SECONDS, &s->task))
            return false;
        return session_decline_slow(s);
    }
    alarm_clear(&s->alarm);
    if (l->in.headed && !s->visitor->fixed && slice_is(l->in.head.method, "CONNECT"))
        return on_connect(s);
    s->writer.old_peer = l->in.head.http10;
    s->started = true;
    exchange_start(s->visitor, l);
    return true;
}

bool session_decline_slow(struct session *s) {
    SCOPED(drop_str)
    char *text = xformat("a request's head must be complete within %d s", SESSION_HEAD_SECONDS);
    s->captured = false;
    return session_decline(s, 408, text);
}

static bool read_body(struct session *s) {
    struct stream *client = s->client;
    bool changed = h1_read(&s->reader, &client->in, s->leg);
    if (client->end == STREAM_OPEN || !h1_is_hungry(&s->reader, s->leg))
        return changed;
    if (client->end == STREAM_BROKEN || !h1_read_end(&s->reader, s->leg))
        leg_fault(s->leg, 400, "its body ends early");
    return true;
}

static bool write_reply(struct session *s) {
    struct leg *l = s->leg;
    struct h1_writer *w = &s->writer;
    if (l->out.headed && !w->head_sent) {
        w->last = l->last || !http_keeps_alive(&l->in.head) ||
                  (l->in.state != MESSAGE_WHOLE && !l->upgrade);
        if (l->out.head.status == 101)
            h1_switch(&s->reader);
    }
    return h1_write(w, l, &s->client->out);
}

static bool carry(struct session *s) {
    struct stream *client = s->client;
    const struct h1_writer *w = &s->writer;
    bool changed = read_body(s);
    if (client->deaf)
        return session_end(s, STREAM_BROKEN);
    changed |= write_reply(s);
    if (client->end != STREAM_OPEN && !s->leg->hung_up) {
        s->leg->hung_up = true;
        task_wake(s->leg->owner);
    }
    if (client->end != STREAM_OPEN)
        stream_limit_idle(client, client->out.len ? STREAM_IDLE_SECONDS
                                  : w->head_sent  ? ABANDONED_REPLY_SECONDS
                                                  : ABANDONED_REQUEST_SECONDS);
    /* Framing shows the client a cut; where there is none, only a reset can. */
    if (w->state == MESSAGE_CUT)
        return session_end(s, w->framing == FRAMING_CLOSE ? STREAM_BROKEN : STREAM_DROPPED);
    if (w->state == MESSAGE_OPEN)
        return changed;
    if (w->last && s->leg->owner) { /* The server may want the rest of the request. */
        if (w->framing == FRAMING_CLOSE)
            stream_finish(client, STREAM_CLOSED);
        return changed;
    }
    drop_leg(s);
    return !w->last || session_end(s, STREAM_CLOSED);
}

bool step_http1(struct session *s) {
    return !s->leg ? open_leg(s) : !s->started ? read_head(s) : carry(s);
}
