#include "gateway/client/session.h"

#include "gateway/compose.h"
#include "gateway/exchange.h"

enum { TLS_HANDSHAKE_RECORD = 22 };

_Static_assert((int)STREAM_BUFFER >= (int)HTTP_HEAD_MAX, "a whole head must fit in a stream");

enum stage {
    STAGE_HEAD,      /* Reading a request's head. */
    STAGE_DIAL,      /* Connecting, for a CONNECT. */
    STAGE_SNIFF,     /* Waiting for the tunnel's first byte. */
    STAGE_HANDSHAKE, /* TLS with the client. */
    STAGE_EXCHANGE,
    STAGE_OVER,
};

struct session {
    struct link link;
    enum stage stage;
    enum stream_end how; /* Once it is over. */
    struct endpoint tunnel;
    struct arena arena; /* Holds the current head. */
    struct http_head head;
    size_t scanned;
    struct exchange *exchange;
};

static bool enter(struct session *s, enum stage stage) {
    s->stage = stage;
    return true;
}

static bool end(struct session *s, enum stream_end how) {
    s->how = how;
    return enter(s, STAGE_OVER);
}

static bool end_with(struct session *s, unsigned status, const char *text) {
    compose_notice(&s->link.client->out,
                   (struct notice){ .status = status, .text = text, .last = true });
    return end(s, STREAM_CLOSED);
}

static bool end_malformed(struct session *s, unsigned status, struct err *e) {
    err_prefix(e, "the request is malformed");
    return end_with(s, status, e->msg);
}

static bool parse_connect(struct session *s, struct err *e) {
    struct http_body body;
    if (s->link.tunnel)
        return err_set(e, "a CONNECT is inside a tunnel");
    if (!host_port_parse(s->head.target, &s->tunnel.host, &s->tunnel.port) || s->tunnel.port == 0)
        return err_set(e, "CONNECT takes HOST:PORT");
    return http_request_body(&s->head, &body, e) &&
           (body.at == BODY_AT_END || err_set(e, "a CONNECT has a body"));
}

static bool on_head(struct session *s) {
    struct link *link = &s->link;
    struct err e;
    arena_reset(&s->arena);
    if (!http_parse_request(&s->arena, (struct slice){ link->client->in.ptr, s->scanned }, &s->head,
                            &e))
        return end_malformed(s, 400, &e);
    buf_consume(&link->client->in, s->scanned);
    s->scanned = 0;
    if (!slice_is(s->head.method, "CONNECT")) {
        s->exchange = exchange_start(link, &s->head);
        return enter(s, STAGE_EXCHANGE);
    }
    if (!parse_connect(s, &e))
        return end_malformed(s, 400, &e);
    link->tunnel = &s->tunnel;
    upstream_close(&link->upstream);
    link->upstream = upstream_open(link->proxy, &s->tunnel, link->waker);
    return enter(s, STAGE_DIAL);
}

static bool step_head(struct session *s) {
    struct stream *client = s->link.client;
    if (s->link.proxy->draining)
        return end(s, STREAM_CLOSED);
    if (!stream_has_room(client))
        return false;
    /* Some clients follow a body with a blank line (RFC 9112 2.2). */
    struct slice in = buf_slice(&client->in);
    while (slice_skip(&in, SLICE("\r\n")))
        ;
    buf_consume(&client->in, client->in.len - in.len);

    enum head_scan scan = http_head_scan(buf_slice(&client->in), &s->scanned);
    if (scan == HEAD_WHOLE)
        return on_head(s);
    if (scan == HEAD_TOO_LONG) {
        struct err e;
        err_format(&e, "its head is longer than %d bytes", HTTP_HEAD_MAX);
        return end_malformed(s, 431, &e);
    }
    return client->end != STREAM_OPEN && end(s, STREAM_CLOSED);
}

static bool step_dial(struct session *s) {
    const struct upstream *u = s->link.upstream;
    if (u->state == UPSTREAM_PENDING)
        return false;
    if (u->state != UPSTREAM_CONNECTED)
        return end_with(s, u->state == UPSTREAM_REFUSED ? 403 : 502, buf_str(&u->why));
    buf_add_str(&s->link.client->out, "HTTP/1.1 200 Connection established\r\n\r\n");
    return enter(s, STAGE_SNIFF);
}

/* A tunnel carries TLS or, as from Node's fetch, plain HTTP. Nothing passes through unread. */
static bool step_sniff(struct session *s) {
    struct stream *client = s->link.client;
    if (client->in.len == 0 || client->out.len > 0)
        return client->end != STREAM_OPEN && end(s, STREAM_CLOSED);
    s->tunnel.tls = client->in.ptr[0] == TLS_HANDSHAKE_RECORD;
    if (!s->tunnel.tls)
        return enter(s, STAGE_HEAD);
    SSL *tls = tls_accept_as(&s->link.proxy->tls, &s->tunnel.host);
    if (!tls)
        return end(s, STREAM_BROKEN);
    stream_start_tls(client, tls);
    return enter(s, STAGE_HANDSHAKE);
}

static bool step_handshake(struct session *s) {
    if (s->link.client->handshaking)
        return false;
    s->link.misdirected = tls_names_another(s->link.client->tls, &s->tunnel.host);
    return enter(s, STAGE_HEAD);
}

static bool step_exchange(struct session *s) {
    enum stream_end how;
    if (!exchange_finish(s->exchange, &how))
        return exchange_step(s->exchange);
    s->exchange = NULL;
    return how == STREAM_OPEN ? enter(s, STAGE_HEAD) : end(s, how);
}

static void advance(void *context) {
    static bool (*const steps[])(struct session *) = {
        [STAGE_HEAD] = step_head,         [STAGE_DIAL] = step_dial,
        [STAGE_SNIFF] = step_sniff,       [STAGE_HANDSHAKE] = step_handshake,
        [STAGE_EXCHANGE] = step_exchange,
    };
    struct session *s = context;
    struct link *link = &s->link;
    while (s->stage != STAGE_OVER) {
        /* Step for as long as possible first, so that a head and its body leave in one write. */
        if (steps[s->stage](s))
            continue;
        bool changed = stream_pump(link->client);
        if (link->upstream && link->upstream->state == UPSTREAM_CONNECTED)
            changed |= stream_pump(link->upstream->stream);
        if (!changed)
            return;
    }
    upstream_close(&link->upstream);
    stream_close(link->client, s->how);
    arena_free(&s->arena);
    free(s);
}

static struct session *session_new(struct proxy *p, int fd) {
    struct session *s = xcalloc(1, sizeof *s);
    s->link = (struct link){ .proxy = p, .waker = { advance, s } };
    s->link.client = stream_new(&p->loop, fd, s->link.waker);
    s->link.client->census = &p->connections;
    p->connections++;
    return s;
}

void session_start(struct proxy *p, struct arrival a) {
    struct session *s = session_new(p, a.fd);
    if (a.captured) {
        s->tunnel = *a.captured;
        s->link.tunnel = &s->tunnel;
        s->stage = STAGE_SNIFF;
    }
    advance(s);
}

void session_turn_away(struct proxy *p, struct arrival a, size_t limit) {
    SCOPED(drop_str) char *text = xformat("the gateway takes at most %zu connections", limit);
    struct session *s = session_new(p, a.fd);
    end_with(s, 503, text);
    advance(s);
}
