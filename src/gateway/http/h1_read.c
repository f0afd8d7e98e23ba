#include "gateway/http/h1.h"

static bool malformed(const struct h1_reader *r, struct leg *l, const struct err *e) {
    leg_fault(l, r->method ? 502 : 400, e->msg);
    return true;
}

static int64_t length_of(const struct http_body *b) {
    return b->framing == FRAMING_NONE     ? LENGTH_NONE
           : b->framing == FRAMING_LENGTH ? (int64_t)b->length
                                          : LENGTH_UNKNOWN;
}

void h1_switch(struct h1_reader *r) {
    r->body = (struct http_body){ .framing = FRAMING_CLOSE, .at = BODY_AT_DATA };
}

static bool asks_for_websocket(const struct http_head *h) {
    return slice_is(h->method, "GET") && !h->http10 &&
           http_field_lists(h, "upgrade", SLICE("websocket")) &&
           http_field_lists(h, "connection", SLICE("upgrade"));
}

static bool take_request(struct h1_reader *r, struct slice text, struct leg *l, struct err *e) {
    if (!http_parse_request(&l->arena, text, &l->in.head, e) ||
        !http_request_body(&l->in.head, &r->body, e))
        return false;
    l->in.headed = true;
    l->upgrade = r->body.at == BODY_AT_END && asks_for_websocket(&l->in.head);
    return true;
}

static bool take_reply(struct h1_reader *r, struct slice text, struct leg *l, struct err *e) {
    struct http_head h;
    if (!http_parse_reply(&l->arena, text, &h, e))
        return false;
    if (!leg_take_reply(l, &h))
        return true;
    if (h.status != 101)
        return http_reply_body(&h, slice_of(r->method), &r->body, e);
    h1_switch(r);
    return true;
}

static bool read_head(struct h1_reader *r, struct buf *from, struct leg *l) {
    struct err e;
    enum head_scan scan = http_head_scan(buf_slice(from), &r->scanned);
    if (scan == HEAD_PARTIAL)
        return false;
    if (scan == HEAD_TOO_LONG) {
        err_format(&e, "its head is longer than %d bytes", HTTP_HEAD_MAX);
        leg_fault(l, r->method ? 502 : 431, e.msg);
        return true;
    }
    struct slice text = { from->ptr, r->scanned };
    if (!(r->method ? take_reply : take_request)(r, text, l, &e))
        return malformed(r, l, &e);
    buf_consume(from, r->scanned);
    r->scanned = 0;
    l->in.length = length_of(&r->body);
    return true;
}

static bool add_trailer(struct leg *l, struct slice line, struct err *e) {
    struct http_head *t = &l->in.trailers;
    if (t->field_count == HTTP_FIELDS_MAX)
        return err_set(e, "there are more than %d trailers", HTTP_FIELDS_MAX);
    return http_parse_field(arena_copy(&l->arena, line),
                            ARENA_PUSH(&l->arena, t->fields, t->field_count), e);
}

static bool read_body(struct h1_reader *r, struct buf *from, struct leg *l) {
    struct slice in = buf_slice(from), piece;
    struct err e;
    enum body_step step;
    while ((step = http_body_next(&r->body, &in, &piece, &e)) != BODY_HUNGRY && step != BODY_END) {
        if (step == BODY_BAD || (step == BODY_TRAILER && !add_trailer(l, piece, &e)))
            return malformed(r, l, &e);
        if (step == BODY_DATA && piece.len == from->len) {
            buf_pour(&l->in.data, from);
            return true;
        }
        if (step == BODY_DATA)
            buf_add(&l->in.data, piece);
    }
    size_t used = from->len - in.len;
    buf_consume(from, used);
    if (step == BODY_END)
        l->in.state = MESSAGE_WHOLE;
    return used > 0 || step == BODY_END;
}

bool h1_is_hungry(const struct h1_reader *r, const struct leg *l) {
    if (l->in.state != MESSAGE_OPEN)
        return false;
    bool awaits_switch = !r->method && l->upgrade && r->body.framing != FRAMING_CLOSE;
    return !l->in.headed ||
           (!awaits_switch && (message_has_room(&l->in) || r->body.at == BODY_AT_END));
}

bool h1_read(struct h1_reader *r, struct buf *from, struct leg *l) {
    bool changed = false;
    while (h1_is_hungry(r, l) && (l->in.headed ? read_body : read_head)(r, from, l))
        changed = true;
    if (changed)
        task_wake(l->owner);
    return changed;
}

bool h1_read_end(const struct h1_reader *r, struct leg *l) {
    if (r->body.framing != FRAMING_CLOSE)
        return false;
    l->in.state = MESSAGE_WHOLE;
    task_wake(l->owner);
    return true;
}
