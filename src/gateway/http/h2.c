/* The connection, its streams and their windows. */
#include "gateway/http/h2_inside.h"

struct lane *lane_new(struct h2 *h, int32_t id, struct leg *l) {
    struct lane *lane = xcalloc(1, sizeof *lane);
    *lane = (struct lane){ .id = id, .leg = l, .window = NGHTTP2_INITIAL_WINDOW_SIZE };
    lane->follows = h->has_replied;
    l->carrier = h->task;
    l->http2 = true;
    LIST_INSERT_HEAD(&h->lanes, lane, place);
    h->lane_count++;
    return lane;
}

struct lane *lane_find(const struct h2 *h, int32_t id) {
    struct lane *lane = LIST_FIRST(&h->lanes);
    while (lane && lane->id != id)
        lane = LIST_NEXT(lane, place);
    return lane;
}

void lane_end(struct h2 *h, struct lane *lane, const char *problem) {
    leg_drop(lane->leg, problem);
    LIST_REMOVE(lane, place);
    h->lane_count--;
    buf_free(&lane->cookies);
    free(lane);
}

void lane_reset(struct h2 *h, struct lane *lane, uint32_t code) {
    nghttp2_submit_rst_stream(h->session, NGHTTP2_FLAG_NONE, lane->id, code);
    lane_end(h, lane, "the stream was given up");
}

/* A distant server needs a wide window, and a thousand stalled streams cannot each have one. */
void lane_reopen_window(struct h2 *h, struct lane *lane) {
    size_t taken = lane->owed - (lane->leg->in.data.len - lane->leg->in.taken);
    if (taken == 0)
        return;
    nghttp2_session_consume_stream(h->session, lane->id, taken);
    lane->owed -= taken;
    lane->taken += taken;
    if (h->to_client || lane->taken < lane->window || lane->window * 2 > H2_WINDOW_MAX ||
        !leg_charge(lane->leg, lane->window))
        return;
    lane->window *= 2;
    lane->taken = 0;
    nghttp2_session_set_local_window_size(h->session, NGHTTP2_FLAG_NONE, lane->id,
                                          (int32_t)lane->window);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context) {
    (void)session;
    struct lane *lane = lane_find(context, id);
    if (!lane)
        return 0;
    struct leg *l = lane->leg;
    l->needs_http1 = code == NGHTTP2_HTTP_1_1_REQUIRED;
    l->unprocessed = (code == NGHTTP2_REFUSED_STREAM || l->needs_http1) && !l->in.headed;
    l->unsent = l->unprocessed && !lane->head_sent;
    const char *problem = "";
    if (l->in.state == MESSAGE_OPEN)
        problem = arena_format(&l->arena, "the HTTP/2 stream ended with %s",
                               nghttp2_http2_strerror(code));
    lane_end(context, lane, problem);
    return 0;
}

static struct h2 *h2_new(struct task *task, bool to_client) {
    struct h2 *h = xcalloc(1, sizeof *h);
    *h = (struct h2){ .task = task, .to_client = to_client };
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
        die("gateway: out of memory");
    h2_set_reading(callbacks);
    h2_set_writing(callbacks);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * (size_t)HTTP_HEAD_MAX);
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_STREAMS_MAX },
        { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
    };
    /* Only streams are held back, so that one which stalls keeps no other waiting. */
    if ((to_client ? nghttp2_session_server_new2
                   : nghttp2_session_client_new2)(&h->session, callbacks, h, options) ||
        nghttp2_submit_settings(h->session, NGHTTP2_FLAG_NONE, &settings[!to_client], 1) ||
        nghttp2_session_set_local_window_size(h->session, NGHTTP2_FLAG_NONE, 0, 1 << 30))
        die("gateway: out of memory");
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return h;
}

struct h2 *h2_new_to_client(struct task *task, struct h2_hooks hooks) {
    struct h2 *h = h2_new(task, true);
    h->hooks = hooks;
    return h;
}

struct h2 *h2_new_to_server(struct task *task) {
    return h2_new(task, false);
}

void h2_free(struct h2 *h, const char *problem) {
    if (!h)
        return;
    bool sound = !h2_ending(h);
    for (struct lane *lane = LIST_FIRST(&h->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, place);
        const struct message *in = &lane->leg->in;
        lane->leg->raced =
            sound && lane->follows && !in->headed && !in->interim_count && !in->fault;
        lane_end(h, lane, problem);
    }
    nghttp2_session_del(h->session);
    free(h);
}

void h2_wind_down(struct h2 *h) {
    nghttp2_submit_goaway(h->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(h->session), NGHTTP2_NO_ERROR,
                          NULL, 0);
}

/* No other frame may come within a head, so it is the newest stream's. */
bool h2_is_within_head(const struct h2 *h) {
    return !LIST_EMPTY(&h->lanes) && !LIST_FIRST(&h->lanes)->started;
}

size_t h2_leg_count(const struct h2 *h) {
    return h->lane_count;
}

size_t h2_capacity(const struct h2 *h) {
    if (h->broken || !nghttp2_session_check_request_allowed(h->session))
        return 0;
    uint32_t theirs =
        nghttp2_session_get_remote_settings(h->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return theirs < H2_STREAMS_MAX ? theirs : H2_STREAMS_MAX;
}

const char *h2_ending(const struct h2 *h) {
    if (h->broken || nghttp2_session_want_read(h->session) ||
        nghttp2_session_want_write(h->session))
        return h->broken;
    return "the HTTP/2 session was ended, or its rules were broken";
}
