/* From each leg's `out` to frames. */
#include "gateway/http/h2_inside.h"

enum { ADDED_FIELDS = 5 };

/* nghttp2 copies these, and puts the names in lower case. */
struct pairs {
    nghttp2_nv *items;
    size_t count;
};

static void add_pair(struct pairs *p, struct slice name, struct slice value, bool sensitive) {
    p->items[p->count++] = (nghttp2_nv){
        .name = (uint8_t *)name.ptr,
        .namelen = name.len,
        .value = (uint8_t *)(value.ptr ? value.ptr : ""),
        .valuelen = value.len,
        .flags = sensitive ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE,
    };
}

static struct pairs pairs_of(struct leg *l, const struct http_head *h, int64_t length) {
    struct arena *a = &l->arena;
    struct pairs p = { arena_alloc(a, h->field_count + ADDED_FIELDS, sizeof *p.items), 0 };
    if (h->status) {
        add_pair(&p, SLICE(":status"), slice_of(arena_format(a, "%u", h->status)), false);
    } else if (h->method.len) {
        add_pair(&p, SLICE(":method"), h->method, false);
        add_pair(&p, SLICE(":scheme"), l->tls ? SLICE("https") : SLICE("http"), false);
        add_pair(&p, SLICE(":authority"), l->authority, false);
        add_pair(&p, SLICE(":path"), h->target, true); /* The query may hold a secret. */
    }
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++)
        add_pair(&p, f->name, f->value, f->sensitive);
    if (length >= 0)
        add_pair(&p, SLICE("content-length"), slice_of(arena_format(a, "%jd", (intmax_t)length)),
                 false);
    return p;
}

static ssize_t give_content(nghttp2_session *session, int32_t id, uint8_t *room, size_t most,
                            uint32_t *flags, nghttp2_data_source *source, void *context) {
    (void)source;
    struct lane *lane = lane_find(context, id);
    if (!lane)
        return NGHTTP2_ERR_DEFERRED;
    struct message *m = &lane->leg->out;
    size_t len = m->data.len < most ? m->data.len : most;
    memcpy(room, buf_str(&m->data), len);
    buf_consume(&m->data, len);
    if (len && message_has_room(m))
        task_wake(lane->leg->owner);
    if (m->data.len || m->state != MESSAGE_WHOLE) {
        lane->deferred = len == 0;
        return len ? (ssize_t)len : NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (m->trailers.field_count) {
        struct pairs p = pairs_of(lane->leg, &m->trailers, LENGTH_NONE);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, p.items, p.count) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)len;
}

/* Null if the head is all of it. */
static const nghttp2_data_provider *provider_for(const struct message *m) {
    static const nghttp2_data_provider provider = { .read_callback = give_content };
    return m->state == MESSAGE_WHOLE && !m->data.len && !m->trailers.field_count ? NULL : &provider;
}

void h2_request(struct h2 *h, struct leg *l) {
    struct pairs p = pairs_of(l, &l->out.head, l->out.length);
    int32_t id =
        nghttp2_submit_request(h->session, NULL, p.items, p.count, provider_for(&l->out), NULL);
    struct lane *lane = lane_new(h, id, l);
    lane->started = lane->head_queued = true;
    lane->bodiless = slice_is(l->out.head.method, "HEAD");
    if (id < 0) {
        l->unsent = l->unprocessed = true;
        lane_end(h, lane, nghttp2_strerror(id));
    }
}

static bool queue_reply(struct h2 *h, struct lane *lane) {
    struct leg *l = lane->leg;
    while (lane->interims_sent < l->out.interim_count) {
        struct pairs p = pairs_of(l, &l->out.interims[lane->interims_sent++], LENGTH_NONE);
        if (nghttp2_submit_headers(h->session, NGHTTP2_FLAG_NONE, lane->id, NULL, p.items, p.count,
                                   NULL) < 0)
            return false;
    }
    if (!l->out.headed || lane->head_queued)
        return true;
    lane->head_queued = true;
    struct pairs p = pairs_of(l, &l->out.head, l->out.length);
    return !nghttp2_submit_response(h->session, lane->id, p.items, p.count, provider_for(&l->out));
}

/* A reset overtakes what is queued, so a client gets one only after all that it is due. */
static bool must_reset(struct h2 *h, struct lane *lane) {
    const struct leg *l = lane->leg;
    if (!h->to_client)
        return !l->owner || l->out.state == MESSAGE_CUT || l->in.state == MESSAGE_CUT;
    return !queue_reply(h, lane) || (l->out.state == MESSAGE_CUT &&
                                     (!l->out.headed || (lane->head_sent && !l->out.data.len)));
}

static void tend(struct h2 *h, struct lane *lane) {
    const struct message *m = &lane->leg->out;
    if (must_reset(h, lane)) {
        lane_reset(h, lane, h->to_client ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
        return;
    }
    lane_reopen_window(h, lane);
    if (lane->deferred && (m->data.len || m->state == MESSAGE_WHOLE)) {
        lane->deferred = false;
        nghttp2_session_resume_data(h->session, lane->id);
    }
}

static int on_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    (void)session;
    const struct h2 *h = context;
    struct lane *lane = lane_find(h, frame->hd.stream_id);
    if (!lane || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    /* A reply's status comes first, and an interim one begins with 1. */
    lane->head_sent = lane->head_sent || !h->to_client || frame->headers.nva[0].value[0] != '1';
    return 0;
}

/* Left alone, a stream whose reply or trailers could not be sent would stay open. */
static int on_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int cause,
                       void *context) {
    (void)session, (void)cause;
    struct lane *lane = lane_find(context, frame->hd.stream_id);
    if (lane && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        lane_reset(context, lane, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

void h2_set_writing(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_not_sent);
}

bool h2_send(struct h2 *h, struct buf *to) {
    size_t before = to->len;
    for (struct lane *lane = LIST_FIRST(&h->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, place);
        tend(h, lane);
    }
    while (!h->broken && to->len < 2 * (size_t)MESSAGE_ROOM) {
        const uint8_t *bytes;
        ssize_t len = nghttp2_session_mem_send(h->session, &bytes);
        if (len < 0)
            h->broken = nghttp2_strerror((int)len);
        if (len <= 0)
            break;
        buf_add(to, (struct slice){ (const char *)bytes, (size_t)len });
    }
    return to->len != before;
}
