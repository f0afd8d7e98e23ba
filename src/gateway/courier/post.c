#include "gateway/courier/post.h"

#include "gateway/http/h1.h"
#include "gateway/loop/alarm.h"

#include <jansson.h>
#include <stdio.h>

/* Nothing else runs in this process, so a request is a sequence of waits. */
struct attempt {
    struct collector *to;
    struct task task;
    struct alarm *alarm;
    struct leg *leg;
    struct buf reply;
    struct err *e;
};

static void ignore(void *context) {
    (void)context;
}

static const struct waker nobody = { ignore, NULL };

/* False once the time is up. */
static bool await_change(struct attempt *a) {
    uv_loop_t *loop = &a->to->proxy.loop;
    if (alarm_await(&a->alarm, loop, POST_SECONDS, &a->task))
        return err_set(a->e, "the collector did not answer within %d s", POST_SECONDS);
    uv_run(loop, UV_RUN_ONCE);
    tasks_run();
    return true;
}

static void hang_up(struct collector *c) {
    if (c->stream)
        stream_discard(c->stream);
    c->stream = NULL;
}

static bool dial(struct attempt *a) {
    struct dial *d = dial_for_operator(&a->to->proxy, &a->to->at, nobody);
    struct dial_result r = dial_take(d);
    while (r.state == DIAL_PENDING && await_change(a))
        r = dial_take(d);
    if (r.state != DIAL_PENDING && r.state != DIAL_DONE)
        err_format(a->e, "%.*s", SLICE_ARG(r.why));
    a->to->stream = r.stream;
    dial_free(d);
    return r.stream != NULL;
}

static bool secure(struct attempt *a) {
    struct stream *s = a->to->stream;
    const struct host *host = &a->to->at.host;
    SSL *tls = tls_connect_to(&a->to->proxy.tls, host, false);
    if (!tls)
        return err_set(a->e, "TLS cannot be started");
    stream_start_tls(s, tls);
    while (s->handshaking)
        if (!stream_pump(s) && s->handshaking && !await_change(a))
            return false;
    if (!s->secured)
        tls_explain_failure(tls, host, stream_problem(s), a->e);
    return s->secured;
}

static void compose(struct attempt *a, enum otlp_signal signal, struct slice lines) {
    const struct collector *c = a->to;
    struct leg *l = a->leg = leg_new();
    struct message *m = &l->out;
    SCOPED(buf_free) struct buf authority = { 0 };
    endpoint_add(&authority, &c->at);
    l->authority = arena_copy(&l->arena, buf_slice(&authority));
    m->head.method = SLICE("POST");
    m->head.target =
        slice_of(arena_format(&l->arena, "%s%s", c->base_path, otlp_names[signal].path));
    http_add_field(&l->arena, &m->head, SLICE("User-Agent"), SLICE("boxwood/" BOX_VERSION));
    http_add_field(&l->arena, &m->head, SLICE("Content-Type"), SLICE("application/json"));
    if (c->secret.name.len)
        http_add_field(&l->arena, &m->head, c->secret.name, c->secret.value);
    otlp_merge(&m->data, signal, lines);
    m->length = (int64_t)m->data.len;
    m->headed = true;
    m->state = MESSAGE_WHOLE;
}

/* True if the reply was read to its end. Its status counts even if not. */
static bool exchange(struct attempt *a) {
    struct stream *s = a->to->stream;
    struct leg *l = a->leg;
    struct h1_reader reader = { .method = "POST" };
    h1_write(&(struct h1_writer){ 0 }, l, &s->out);
    while (l->in.state == MESSAGE_OPEN && a->reply.len <= POST_REPLY_MAX) {
        bool changed = stream_pump(s);
        changed |= h1_read(&reader, &s->in, l);
        stream_want(s, l->in.headed ? 0 : HTTP_HEAD_MAX);
        buf_pour(&a->reply, &l->in.data);
        if (!changed && s->end != STREAM_OPEN)
            return err_set(a->e, "no reply came: %s", stream_problem(s));
        if (!changed && !await_change(a))
            return false;
    }
    return l->in.state == MESSAGE_WHOLE || err_set(a->e, "the collector's reply is not HTTP/1.1");
}

/* Seconds, or a date. */
static unsigned retry_after(struct leg *l) {
    struct slice value;
    struct tm date = { 0 };
    uint64_t seconds = 0;
    if (!http_field_count(&l->in.head, "retry-after", &value))
        return 0;
    if (!slice_to_u64(value, UINT64_MAX, &seconds) &&
        strptime(arena_str(&l->arena, value), "%a, %d %b %Y %H:%M:%S GMT", &date)) {
        time_t left = timegm(&date) - time(NULL);
        seconds = left > 0 ? (uint64_t)left : 0;
    }
    return seconds < RETRY_AFTER_MAX ? (unsigned)seconds : RETRY_AFTER_MAX;
}

static uint64_t rejected(const struct buf *reply, enum otlp_signal signal) {
    static const char *const members[OTLP_SIGNALS] = { [OTLP_LOGS] = "rejectedLogRecords",
                                                       [OTLP_TRACES] = "rejectedSpans",
                                                       [OTLP_METRICS] = "rejectedDataPoints" };
    json_t *root = json_loadb(buf_str(reply), reply->len, 0, NULL);
    const json_t *value = json_object_get(json_object_get(root, "partialSuccess"), members[signal]);
    uint64_t count = (uint64_t)json_integer_value(value);
    if (json_is_string(value) &&
        !slice_to_u64(slice_of(json_string_value(value)), UINT32_MAX, &count))
        count = 0;
    json_decref(root);
    return count <= UINT32_MAX ? count : 0;
}

/* The loop has not run since the last request, so its clock and the kept connection are stale. */
static void catch_up(struct collector *c) {
    uv_run(&c->proxy.loop, UV_RUN_NOWAIT);
    if (c->stream)
        stream_pump(c->stream);
    if (c->stream && (c->stream->end != STREAM_OPEN || c->stream->deaf || c->stream->in.len))
        hang_up(c);
}

struct receipt collector_post(struct collector *c, enum otlp_signal signal, struct slice lines) {
    struct err e;
    struct attempt a = { c, { .run = ignore }, .e = &e };
    struct receipt r = { 0 };
    catch_up(c);
    compose(&a, signal, lines);
    bool whole = (c->stream || (dial(&a) && (!c->at.tls || secure(&a)))) && exchange(&a);
    const struct message *reply = &a.leg->in;
    if (reply->headed)
        r = (struct receipt){ reply->head.status, retry_after(a.leg),
                              .rejected = rejected(&a.reply, signal) };
    else
        snprintf(r.problem, sizeof r.problem, "%.*s", (int)sizeof r.problem - 1, e.msg);
    if (!whole || c->stream->out.len || !http_keeps_alive(&reply->head))
        hang_up(c);
    alarm_clear(&a.alarm);
    task_cancel(&a.task);
    leg_disown(a.leg);
    buf_free(&a.reply);
    return r;
}
