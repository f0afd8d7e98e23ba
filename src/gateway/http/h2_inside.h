/* h2_inside.h: what the halves of the HTTP/2 carrier share. */
#pragma once

#include "gateway/http/h2.h"

#include <nghttp2/nghttp2.h>

/* One stream. Callbacks find it by its number, so it may end before nghttp2 has done with it. */
struct lane {
    LIST_ENTRY(lane) place;
    int32_t id;
    struct leg *leg;

    struct http_head head; /* Being read. */
    size_t head_bytes;
    struct slice authority;
    struct buf cookies;
    bool started, bodiless;
    bool follows; /* A reply had come on the connection when this stream was opened. */
    uint64_t received;
    size_t owed;          /* Received, and not yet given back to the window. */
    size_t window, taken; /* `taken` counts since the window last grew. */

    size_t interims_sent;
    bool head_queued, head_sent, deferred;
};

struct h2 {
    nghttp2_session *session;
    struct task *task;
    struct h2_hooks hooks;
    bool to_client, has_replied;
    LIST_HEAD(, lane) lanes;
    size_t lane_count;
    const char *broken;
};

struct lane *lane_new(struct h2 *h, int32_t id, struct leg *l);
struct lane *lane_find(const struct h2 *h, int32_t id);
void lane_end(struct h2 *h, struct lane *lane, const char *problem);
void lane_reset(struct h2 *h, struct lane *lane, uint32_t code);
void lane_reopen_window(struct h2 *h, struct lane *lane);

void h2_set_reading(nghttp2_session_callbacks *callbacks);
void h2_set_writing(nghttp2_session_callbacks *callbacks);
