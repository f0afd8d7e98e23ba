/* The frames in a reply: one as its body, or one in each event. */
#include "gateway/remote/errand.h"

enum { EVENT_FIELDS_MAX = 65536 };

static bool awaits_reply(const struct errand *r) {
    return r->id[0] && !r->answered;
}

bool errand_reads_reply(struct errand *r, const struct message *reply) {
    struct slice type;
    bool readable = reply->length != LENGTH_NONE && reply->length != 0 &&
                    http_uncompressed_type(&reply->head, &type);
    r->status = reply->head.status;
    if (!r->session.len) /* The reply to `initialize` begins one. */
        http_field_count(&reply->head, "mcp-session-id", &r->session);
    bool json = readable && slice_is_nocase(type, "application/json");
    if (readable && slice_is_nocase(type, "text/event-stream"))
        r->form = ERRAND_EVENTS;
    else if (json && r->call && mcp_call_needs_reply(r->call))
        r->form = ERRAND_JSON;
    else
        errand_lose_call(r);
    if (json && r->form == ERRAND_UNREAD) /* This is its reply, so no other will come. */
        opening_close(&r->server->openings, &r->opening);
    return r->form != ERRAND_UNREAD;
}

static void keep_count(struct errand *r) {
    struct buf *data = &r->event.data;
    r->too_long |= data->len > FRAME_MAX || (data->len > MESSAGE_PIECE && *r->held > r->held_max);
    if (r->too_long) {
        skim_add(&r->skim, buf_slice(data));
        buf_free(data);
    }
    *r->held = *r->held - r->counted + data->len;
    r->counted = data->len;
}

static void next_frame(struct errand *r) {
    r->resumable |= r->event.has_id;
    sse_next(&r->event);
    r->too_long = r->settling = false;
    r->skim = (struct skim){ 0 };
    keep_count(r);
}

static void pass(struct errand *r, struct slice text, struct buf *out) {
    if (r->form == ERRAND_EVENTS)
        sse_write(&r->event, text, out);
    else
        buf_add(out, text);
    next_frame(r);
}

static void lose_call(struct errand *r) {
    errand_lose_call(r);
    r->answered = true;
}

static void pass_error(struct errand *r, const char *subject, const char *problem,
                       struct buf *out) {
    SCOPED(buf_free) struct buf frame = { 0 };
    SCOPED(drop_str)
    char *text = xformat("box: %s MCP server \"%s\" %s", subject, r->server->mcp.name, problem);
    frame_add_error(&frame, r->id, RPC_INTERNAL, text);
    lose_call(r);
    r->event.has_data = true;
    pass(r, buf_slice(&frame), out);
}

static void take_unreadable(struct errand *r, const char *problem, struct buf *out) {
    skim_add(&r->skim, buf_slice(&r->event.data));
    bool is_ours = r->form == ERRAND_JSON || (!r->skim.has_method && !strcmp(r->skim.id, r->id));
    if (r->status >= 300 && !r->too_long) /* It may be a proxy's or a login's, and not MCP. */
        pass(r, buf_slice(&r->event.data), out);
    else if (awaits_reply(r) && is_ours)
        pass_error(r, "the reply of", problem, out);
    else
        next_frame(r);
}

/* Frees the id. True if this is the reply that the exchange is for. */
static bool take_reply(struct errand *r, const struct frame *f) {
    struct openings *all = &r->server->openings;
    if (awaits_reply(r) && strcmp(f->id, r->id) == 0) {
        opening_close(all, &r->opening);
        return r->answered = true;
    }
    struct opening *late = opening_next(all, NULL, r->session, f->id);
    if (late && !late->errand)
        opening_close(all, &late);
    return false;
}

static void take_frame(struct errand *r, struct buf *out) {
    SCOPED(frame_free) struct frame f = { 0 };
    struct buf *text = &r->event.data;
    struct frame_fault fault;
    if (r->too_long) {
        err_format(&fault.why, "is longer than %d MiB, or too many long ones came at once",
                   FRAME_MAX >> 20);
        take_unreadable(r, fault.why.msg, out);
        return;
    }
    if (r->event.is_foreign || (r->form == ERRAND_EVENTS && text->len == 0)) {
        pass(r, buf_slice(text), out);
        return;
    }
    if (!frame_parse(text, FROM_SERVER, &f, &fault)) {
        take_unreadable(r, fault.why.msg, out);
        return;
    }
    if (f.kind == FRAME_REQUEST)
        asked_note(&r->server->mcp.asked, r->session, &f);
    r->settling = f.kind == FRAME_REPLY && take_reply(r, &f) && r->call;
    if (r->settling)
        mcp_call_settle(r->call, &f);
    else
        pass(r, buf_slice(text), out);
}

static bool read_content(struct errand *r, struct message *from, struct message *to) {
    struct slice in = buf_slice(&from->data);
    if (r->form == ERRAND_JSON)
        buf_pour(&r->event.data, &from->data);
    while (r->form == ERRAND_EVENTS && !r->settling && sse_read(&r->event, &in)) {
        keep_count(r);
        take_frame(r, &to->data);
    }
    if (r->form == ERRAND_EVENTS)
        buf_consume(&from->data, from->data.len - in.len);
    if (!r->settling)
        keep_count(r);
    if (r->event.others.len + r->event.line.len > EVENT_FIELDS_MAX) {
        from->state = MESSAGE_CUT;
        buf_free(&from->data);
    }
    return true;
}

/* A client would wait long for a reply that a stream ends without, unless it can resume. */
static bool read_end(struct errand *r, struct message *from, struct message *to) {
    if (r->form == ERRAND_JSON && from->state == MESSAGE_WHOLE && (r->counted || r->too_long)) {
        take_frame(r, &to->data);
        return true;
    }
    to->state = from->state;
    to->trailers = from->trailers;
    if (awaits_reply(r) && r->status < 300 && !r->resumable && !r->cancelled &&
        (r->form == ERRAND_EVENTS || from->state == MESSAGE_CUT)) {
        next_frame(r);
        pass_error(r, "the stream from", "ended with no reply", &to->data);
        to->state = MESSAGE_WHOLE;
    }
    lose_call(r);
    return true;
}

bool errand_relay(struct errand *r, struct message *from, struct message *to) {
    if (to->state != MESSAGE_OPEN || !message_has_room(to))
        return false;
    if (r->settling) {
        enum mcp_state state = mcp_call_state(r->call);
        if (state != MCP_SETTLING)
            pass(r,
                 state == MCP_REPLACED ? slice_of(mcp_call_text(r->call))
                                       : buf_slice(&r->event.data),
                 &to->data);
        return state != MCP_SETTLING;
    }
    if (from->data.len)
        return read_content(r, from, to);
    return from->state != MESSAGE_OPEN && read_end(r, from, to);
}
