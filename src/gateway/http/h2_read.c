/* From frames to each leg's `in`. */
#include "gateway/http/h2_inside.h"

enum { FIELD_OVERHEAD = 4, UNSENT_FRAMES_MAX = 4096 };

static void start(struct h2 *h, struct lane *lane) {
    if (h->to_client && !lane->started)
        h->hooks.start(h->hooks.context, lane->leg);
    lane->started = true;
}

static void fault(struct h2 *h, struct lane *lane, unsigned status, const char *problem) {
    leg_fault(lane->leg, h->to_client ? status : 502, problem);
    start(h, lane);
}

static struct lane *lane_reading(const struct h2 *h, int32_t id) {
    struct lane *lane = lane_find(h, id);
    return lane && lane->leg->in.state == MESSAGE_OPEN ? lane : NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    struct h2 *h = context;
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct leg *l = h->hooks.open(h->hooks.context);
    if (l)
        lane_new(h, id, l);
    else
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
    return 0;
}

/* nghttp2 has checked which of these may come, and that each comes once. */
static bool take_pseudo(struct lane *lane, struct slice name, struct slice value) {
    struct http_head *head = &lane->head;
    uint64_t status;
    if (slice_is(name, ":status")) {
        head->status = slice_to_u64(value, 999, &status) ? (unsigned)status : 0;
        return head->status >= 100;
    }
    value = arena_copy(&lane->leg->arena, value);
    if (slice_is(name, ":method"))
        head->method = value;
    else if (slice_is(name, ":path"))
        head->target = value;
    else if (slice_is(name, ":authority"))
        lane->authority = value;
    return http_is_word(value);
}

static bool take_field(struct lane *lane, struct slice name, struct slice value) {
    if (slice_starts(name, SLICE(":")))
        return take_pseudo(lane, name, value);
    if (!http_is_token(name) || !http_is_text(value))
        return false;
    value = http_trim(value);
    if (slice_is(name, "cookie")) { /* HTTP/1.1 takes only one (RFC 9113 8.2.3). */
        buf_add_str(&lane->cookies, lane->cookies.len ? "; " : "");
        buf_add(&lane->cookies, value);
    } else if (!slice_is(name, "host") || !slice_eq(value, lane->authority)) {
        struct arena *a = &lane->leg->arena;
        http_add_field(a, &lane->head, arena_copy(a, name), arena_copy(a, value));
    }
    return true;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context) {
    (void)session, (void)flags;
    struct h2 *h = context;
    struct lane *lane = lane_reading(h, frame->hd.stream_id);
    if (!lane)
        return 0;
    struct arena *a = &lane->leg->arena;
    lane->head_bytes += name_len + value_len + FIELD_OVERHEAD;
    if (lane->head_bytes > HTTP_HEAD_MAX)
        fault(h, lane, 431, arena_format(a, "its head is longer than %d bytes", HTTP_HEAD_MAX));
    else if (!take_field(lane, (struct slice){ (const char *)name, name_len },
                         (struct slice){ (const char *)value, value_len }))
        fault(h, lane, 400, "a header holds a character that HTTP does not allow there");
    else if (lane->head.field_count > HTTP_FIELDS_MAX)
        fault(h, lane, 400, arena_format(a, "there are more than %d headers", HTTP_FIELDS_MAX));
    return 0;
}

static struct http_head finish_head(struct lane *lane) {
    struct arena *a = &lane->leg->arena;
    struct http_head head = lane->head;
    if (lane->authority.len)
        http_add_field(a, &head, SLICE("host"), lane->authority);
    if (lane->cookies.len)
        http_add_field(a, &head, SLICE("cookie"), arena_copy(a, buf_slice(&lane->cookies)));
    lane->head = (struct http_head){ 0 };
    lane->head_bytes = lane->authority.len = 0;
    buf_free(&lane->cookies);
    return head;
}

static int64_t length_of(const struct lane *lane, const struct http_head *head, bool ends) {
    struct slice text;
    uint64_t length;
    if (lane->bodiless || head->status == 204 || head->status == 304)
        return LENGTH_NONE;
    if (http_field_count(head, "content-length", &text) && slice_to_u64(text, INT64_MAX, &length))
        return (int64_t)length;
    return ends && !head->status ? LENGTH_NONE : LENGTH_UNKNOWN;
}

static void on_head(struct h2 *h, struct lane *lane, bool ends) {
    struct message *m = &lane->leg->in;
    struct http_head head = finish_head(lane);
    if (m->headed) {
        m->trailers = head;
    } else if (h->to_client || leg_take_reply(lane->leg, &head)) {
        m->head = head;
        m->headed = true;
        h->has_replied = !h->to_client;
        m->length = length_of(lane, &head, ends);
        start(h, lane);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    (void)session;
    struct lane *lane = lane_reading(context, frame->hd.stream_id);
    if (!lane || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    struct message *m = &lane->leg->in;
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_HEADERS)
        on_head(context, lane, ends);
    if (ends && m->headed && m->length > 0 && lane->received < (uint64_t)m->length)
        fault(context, lane, 400, "its body is shorter than its Content-Length");
    if (ends && m->headed && m->state == MESSAGE_OPEN)
        m->state = MESSAGE_WHOLE;
    task_wake(lane->leg->owner);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *context) {
    (void)flags;
    struct lane *lane = lane_find(context, id);
    nghttp2_session_consume_connection(session, len);
    if (!lane)
        return 0;
    /* What nobody wants is read all the same. A reset would be allowed (RFC 9113 8.1), but some
     * clients then lose the reply, and with it the reason for a refusal. */
    struct message *m = &lane->leg->in;
    lane->owed += len;
    lane->received += len;
    /* nghttp2 checks this too, but not for a length with blanks around it. */
    if (m->length != LENGTH_UNKNOWN && lane->received > (m->length > 0 ? (uint64_t)m->length : 0))
        fault(context, lane, 400, "its body is longer than its head declares");
    if (lane->leg->owner && m->state == MESSAGE_OPEN)
        buf_add(&m->data, (struct slice){ (const char *)data, len });
    task_wake(lane->leg->owner);
    return 0;
}

void h2_set_reading(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    /* Otherwise such a field would be dropped in silence. */
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
}

void h2_receive(struct h2 *h, struct buf *from) {
    if (from->len && !h->broken) {
        ssize_t result = nghttp2_session_mem_recv(h->session, (uint8_t *)from->ptr, from->len);
        if (result < 0)
            h->broken = nghttp2_strerror((int)result);
        else if (nghttp2_session_get_outbound_queue_size(h->session) > UNSENT_FRAMES_MAX)
            h->broken = "the peer sends HTTP/2 frames and does not read the answers";
    }
    buf_truncate(from, 0);
}
