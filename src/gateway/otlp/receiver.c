#include "gateway/otlp/receiver.h"

#include "base/json.h"
#include "base/wire.h"
#include "gateway/exchange/exchange.h"
#include "gateway/http/h1.h"
#include "gateway/otlp/clean.h"
#include "gateway/otlp/conduit.h"

#define TYPE_PROTOBUF "application/x-protobuf"
#define TYPE_JSON "application/json"

static size_t connections, held;

struct guest {
    struct task task;
    struct stream *stream;
    struct leg *leg; /* Both of its ends are ours. */
    struct h1_reader reader;
    struct h1_writer writer;
    bool greeted;
    struct buf body;
    const char *dropped; /* Why the body is read but not kept. */
};

static void forget_body(struct guest *g) {
    held -= g->body.len;
    buf_free(&g->body);
}

static void forget_request(struct guest *g) {
    forget_body(g);
    if (g->leg)
        leg_disown(g->leg);
    *g = (struct guest){ g->task, .stream = g->stream };
}

static void gather(struct guest *g, struct buf *data) {
    if (g->body.len + data->len > OTLP_BODY_MAX)
        g->dropped = "it is too large";
    else if (held + data->len > RECEIVER_HELD_MAX)
        g->dropped = "too much is being sent at once";
    if (g->dropped) {
        forget_body(g);
        buf_free(data);
    }
    held += data->len;
    buf_pour(&g->body, data);
}

/* A partial success with only a message is a warning, which a client logs and does not retry. */
static void put_success(struct leg *l, enum otlp_encoding encoding, const char *dropped) {
    enum { PARTIAL_SUCCESS = 1 << 3 | 2, ERROR_MESSAGE = 2 << 3 | 2 }; /* Protobuf's tags. */
    SCOPED(buf_free) struct buf inner = { 0 };
    struct message *m = &l->out;
    struct slice text =
        slice_of(dropped ? arena_format(&l->arena, "box dropped this request: %s", dropped) : "");
    if (encoding == OTLP_JSON && dropped) {
        buf_add_str(&m->data, "{\"partialSuccess\":{\"errorMessage\":");
        json_add_string(&m->data, text);
        buf_add_str(&m->data, "}}");
    } else if (encoding == OTLP_JSON) {
        buf_add_str(&m->data, "{}");
    } else if (dropped) {
        wire_put_u64(&inner, ERROR_MESSAGE);
        wire_put_slice(&inner, text);
        wire_put_u64(&m->data, PARTIAL_SUCCESS);
        wire_put_slice(&m->data, buf_slice(&inner));
    }
    m->head.status = 200;
    http_add_field(&l->arena, &m->head, SLICE("Content-Type"),
                   slice_of(encoding == OTLP_JSON ? TYPE_JSON : TYPE_PROTOBUF));
    m->length = (int64_t)m->data.len;
    m->headed = true;
    m->state = MESSAGE_WHOLE;
}

static void relay(struct guest *g, enum otlp_signal signal, enum otlp_encoding encoding) {
    SCOPED(buf_free) struct buf resources = { 0 };
    struct err e;
    const char *dropped = g->dropped;
    if (!dropped && !otlp_clean(signal, encoding, buf_slice(&g->body), &resources, &e))
        dropped = e.msg;
    if (!dropped && !conduit_add(signal, buf_slice(&resources)))
        dropped = "the queue is full";
    put_success(g->leg, encoding, dropped);
}

/* OTLP_SIGNALS if it is none's. */
static enum otlp_signal signal_at(struct slice target) {
    struct slice path = target;
    slice_cut(&target, '?', &path);
    enum otlp_signal signal = 0;
    while (signal < OTLP_SIGNALS && !slice_is(path, otlp_names[signal].path))
        signal++;
    return signal;
}

static void answer(struct guest *g) {
    struct leg *l = g->leg;
    const struct http_head *h = &l->in.head;
    enum otlp_signal signal = signal_at(h->target);
    struct slice type;
    if (l->in.state == MESSAGE_CUT) {
        exchange_put_notice(l, l->in.fault ? l->in.fault : 400, "the request is malformed");
    } else if (signal == OTLP_SIGNALS) {
        exchange_put_notice(l, 404, "telemetry goes to /v1/traces, /v1/logs or /v1/metrics");
    } else if (!slice_is(h->method, "POST")) {
        exchange_put_notice(l, 405, "telemetry is sent with POST");
        http_add_field(&l->arena, &l->out.head, SLICE("Allow"), SLICE("POST"));
    } else if (!http_uncompressed_type(h, &type) ||
               !(slice_is_nocase(type, TYPE_JSON) || slice_is_nocase(type, TYPE_PROTOBUF))) {
        exchange_put_notice(l, 415,
                            "send " TYPE_PROTOBUF " or " TYPE_JSON ", with compression off");
    } else {
        relay(g, signal, slice_is_nocase(type, TYPE_JSON) ? OTLP_JSON : OTLP_PROTOBUF);
    }
    g->writer.old_peer = h->http10;
    g->writer.last = l->in.state != MESSAGE_WHOLE || !http_keeps_alive(h);
}

/* True if anything changed. */
static bool read_request(struct guest *g) {
    struct stream *s = g->stream;
    struct message *m = &g->leg->in;
    bool changed = h1_read(&g->reader, &s->in, g->leg);
    stream_want(s, m->headed ? 0 : HTTP_HEAD_MAX);
    gather(g, &m->data);
    if (m->state != MESSAGE_OPEN || g->leg->upgrade) {
        answer(g);
        return true;
    }
    if (m->headed && !g->greeted && !m->head.http10 &&
        http_field_lists(&m->head, "expect", SLICE("100-continue")))
        buf_add_str(&s->out, "HTTP/1.1 100 Continue\r\n\r\n");
    g->greeted = m->headed;
    return changed;
}

enum progress { PROGRESS_NONE, PROGRESS_SOME, PROGRESS_OVER };

static enum progress step(struct guest *g) {
    struct stream *s = g->stream;
    if (s->deaf)
        return PROGRESS_OVER;
    if (!g->leg)
        g->leg = leg_new();
    if (!g->leg->out.headed)
        return read_request(g)         ? PROGRESS_SOME
               : s->end == STREAM_OPEN ? PROGRESS_NONE
                                       : PROGRESS_OVER;
    if (!h1_write(&g->writer, g->leg, &s->out))
        return PROGRESS_NONE;
    if (g->writer.last)
        return PROGRESS_OVER;
    forget_request(g);
    return PROGRESS_SOME;
}

static void run(void *context) {
    struct guest *g = context;
    for (enum progress p; (p = step(g)) != PROGRESS_OVER;)
        if (p == PROGRESS_NONE && !stream_pump(g->stream))
            return;
    forget_request(g);
    stream_close(g->stream, STREAM_CLOSED);
    task_cancel(&g->task);
    free(g);
}

void receiver_serve(uv_loop_t *loop, int fd) {
    if (connections == RECEIVER_CONNECTIONS_MAX) {
        close(fd);
        return;
    }
    struct guest *g = xcalloc(1, sizeof *g);
    g->task = (struct task){ .run = run, .context = g };
    g->stream = stream_new(loop, fd, task_waker(&g->task));
    g->stream->census = &connections;
    connections++;
    stream_limit_idle(g->stream, RECEIVER_IDLE_SECONDS);
    task_wake(&g->task);
}
