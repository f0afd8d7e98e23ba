/* The first byte says what the rest is: `q` a request, `e` an event stream, and otherwise a reply:
 * to a HEAD if it is `h`, to a request for a WebSocket if it is `w`, or else to a GET. */
#include "gateway/http/h1.h"
#include "gateway/http/sse.h"
#include "gateway/http/target.h"
#include "monitor.h"

struct received {
    struct leg *leg;
    struct buf content, unread;
};

static void received_free(struct received *r) {
    leg_disown(r->leg);
    buf_free(&r->content);
    buf_free(&r->unread);
}

static struct received receive(unsigned kind, struct pieces pieces) {
    struct h1_reader reader = { .method = kind == 'q' ? NULL : kind == 'h' ? "HEAD" : "GET" };
    struct received r = { .leg = leg_new() };
    r.leg->upgrade = kind == 'w';
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        buf_add(&r.unread, piece);
        while (h1_read(&reader, &r.unread, r.leg))
            buf_pour(&r.content, &r.leg->in.data);
    }
    if (h1_is_hungry(&reader, r.leg) && !h1_read_end(&reader, r.leg))
        leg_fault(r.leg, 0, "it was cut short");
    return r;
}

static bool is_carriers(const struct http_field *f) {
    static const char *const names[] = { "connection", "content-length", "host",
                                         "transfer-encoding", "upgrade" };
    for (size_t i = 0; i < COUNT(names); i++)
        if (slice_is_nocase(f->name, names[i]))
            return true;
    return false;
}

static void describe_head(struct buf *out, const struct http_head *h) {
    buf_printf(out, "%.*s %.*s %u\n", SLICE_ARG(h->method), SLICE_ARG(h->target), h->status);
    for (size_t i = 0; i < h->field_count; i++) {
        const struct http_field *f = &h->fields[i];
        REQUIRE(http_is_token(f->name) && http_is_text(f->value));
        if (!is_carriers(f))
            buf_printf(out, "%.*s:%.*s\n", SLICE_ARG(f->name), SLICE_ARG(f->value));
    }
}

static struct buf describe(const struct received *r) {
    const struct message *m = &r->leg->in;
    struct buf text = { 0 };
    buf_printf(&text, "%d %u %s\n", m->state, m->fault, m->problem ? m->problem : "");
    for (size_t i = 0; i < m->interim_count; i++)
        describe_head(&text, &m->interims[i]);
    if (m->headed)
        describe_head(&text, &m->head);
    buf_add(&text, buf_slice(&r->content));
    if (m->state == MESSAGE_WHOLE) {
        describe_head(&text, &m->trailers);
        buf_add(&text, buf_slice(&r->unread));
    }
    return text;
}

static void require_alike(const struct received *a, const struct received *b) {
    SCOPED(buf_free) struct buf one = describe(a);
    SCOPED(buf_free) struct buf other = describe(b);
    REQUIRE(slice_eq(buf_slice(&one), buf_slice(&other)));
}

/* What the gateway would send on is this message, and no part of a second. */
static void check_forwarding(unsigned kind, struct received *r) {
    struct leg *l = r->leg;
    struct h1_writer writer = { 0 };
    SCOPED(buf_free) struct buf sent = { 0 };
    l->authority = SLICE("api.test");
    l->out = l->in;
    l->out.data = (struct buf){ 0 };
    l->out.head.fields = NULL;
    l->out.head.field_count = 0;
    for (size_t i = 0; i < l->in.head.field_count; i++) {
        const struct http_field *f = &l->in.head.fields[i];
        if (!is_carriers(f))
            http_add_field(&l->arena, &l->out.head, f->name, f->value);
    }
    buf_add(&l->out.data, buf_slice(&r->content));
    REQUIRE(h1_write(&writer, l, &sent) && writer.state == MESSAGE_WHOLE);
    SCOPED(received_free) struct received again = receive(kind, pieces_whole(buf_slice(&sent)));
    buf_free(&r->unread);
    require_alike(r, &again);
}

/* A target has one spelling, which the monitor accepts. */
static void check_target(struct leg *l, const struct endpoint *tunnel) {
    struct target t, again;
    struct err e;
    if (!target_parse(&l->arena, &l->in.head, tunnel, &t, &e))
        return;
    SCOPED(buf_free) struct buf url = { 0 };
    buf_add_str(&url, "http://");
    endpoint_add(&url, &(struct endpoint){ t.endpoint.host, t.endpoint.port, false });
    buf_add_str(&url, t.path);
    buf_add(&url, t.query);
    REQUIRE(target_parse(&l->arena, &(struct http_head){ .target = buf_slice(&url) }, NULL, &again,
                         &e));
    REQUIRE(endpoint_same_place(&t.endpoint, &again.endpoint) && strcmp(t.path, again.path) == 0 &&
            slice_eq(t.query, again.query));
    require_monitor_accepts(&(struct channel_call){
        .request = { ACTION_HTTP_REQUEST,
                     .http = { t.endpoint.host.text, "GET", t.path, t.endpoint.port } } });
}

static void check_message(unsigned kind, struct slice input) {
    static const struct endpoint tunnel = { { HOST_NAME, "api.test" }, 443, true };
    SCOPED(received_free) struct received whole = receive(kind, pieces_whole(input));
    SCOPED(received_free) struct received pieced = receive(kind, pieces_of(input));
    require_alike(&whole, &pieced);
    const struct message *m = &whole.leg->in;
    struct slice type;
    if (m->headed && http_plain_type(&m->head, &type))
        REQUIRE(http_uncompressed_type(&m->head, &type) && !slice_has(type, ';'));
    if (m->headed && kind == 'q') {
        check_target(whole.leg, NULL);
        check_target(whole.leg, &tunnel);
    }
    if (m->state != MESSAGE_WHOLE)
        return;
    REQUIRE(m->length == LENGTH_UNKNOWN ||
            whole.content.len == (m->length == LENGTH_NONE ? 0 : (uint64_t)m->length));
    /* Writing adds a few fields and blanks, which could pass a limit. */
    if (m->head.field_count + 4 <= HTTP_FIELDS_MAX && input.len < HTTP_CHUNK_LINE_MAX)
        check_forwarding(kind, &whole);
}

struct events {
    struct buf written; /* Every event. */
    struct buf meaning; /* Of those that have data. */
};

static void events_free(struct events *all) {
    buf_free(&all->written);
    buf_free(&all->meaning);
}

/* As a client that follows the HTML standard would take these lines: the last type counts. */
static bool is_message(struct slice lines) {
    struct slice type = SLICE("");
    for (struct slice line; slice_cut(&lines, '\n', &line);)
        if (slice_skip(&line, SLICE("event")) && (!line.len || slice_skip(&line, SLICE(":"))))
            type = line;
    slice_skip(&type, SLICE(" "));
    return !type.len || slice_is(type, "message");
}

static struct events read_events(struct pieces pieces) {
    struct events all = { 0 };
    SCOPED(sse_next) struct sse s = { 0 };
    for (struct slice piece; pieces_next(&pieces, &piece);)
        for (; sse_read(&s, &piece); sse_next(&s)) {
            sse_write(&s, buf_slice(&s.data), &all.written);
            REQUIRE(s.is_foreign == !is_message(buf_slice(&s.others)));
            if (!s.has_data)
                continue;
            wire_put_u64(&all.meaning, s.has_id * 2 + s.is_foreign);
            wire_put_slice(&all.meaning, buf_slice(&s.data));
        }
    return all;
}

static void check_events(struct slice input) {
    SCOPED(events_free) struct events whole = read_events(pieces_whole(input));
    SCOPED(events_free) struct events pieced = read_events(pieces_of(input));
    SCOPED(events_free) struct events again = read_events(pieces_whole(buf_slice(&whole.written)));
    REQUIRE(slice_eq(buf_slice(&whole.written), buf_slice(&pieced.written)));
    REQUIRE(slice_eq(buf_slice(&whole.meaning), buf_slice(&pieced.meaning)));
    REQUIRE(slice_eq(buf_slice(&whole.meaning), buf_slice(&again.meaning)));
}

void fuzz_one(struct slice input) {
    unsigned kind = fuzz_byte(&input);
    if (kind == 'e')
        check_events(input);
    else
        check_message(kind, input);
}
