#include "base/decimal.h"
#include "gateway/http/h1.h"
#include "gateway/http/status.h"

static void add_number(struct buf *to, int64_t n) {
    buf_add(to, decimal_of(&(struct decimal){ 0 }, n));
}

static void add_fields(struct buf *to, const struct http_head *h) {
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++) {
        buf_add(to, f->name);
        buf_add_str(to, ": ");
        buf_add(to, f->value);
        buf_add_str(to, "\r\n");
    }
}

static void add_status_line(struct buf *to, const struct http_head *h) {
    buf_add_str(to, "HTTP/1.1 ");
    add_number(to, h->status);
    buf_add_char(to, ' ');
    buf_add(to, h->reason.len ? h->reason : slice_of(http_reason(h->status)));
    buf_add_str(to, "\r\n");
}

static void add_request_line(struct buf *to, const struct leg *l) {
    const struct http_head *h = &l->out.head;
    buf_add(to, h->method);
    buf_add_char(to, ' ');
    buf_add(to, h->target);
    buf_add_str(to, " HTTP/1.1\r\nHost: ");
    buf_add(to, l->authority);
    buf_add_str(to, "\r\n");
    if (http_field_count(h, "te", NULL))
        buf_add_str(to, "Connection: TE\r\n");
}

static enum framing framing_for(const struct h1_writer *w, const struct message *m) {
    if (m->length == LENGTH_NONE)
        return FRAMING_NONE;
    /* HTTP/2 can give both a length and trailers. */
    bool trailed = (m->state == MESSAGE_WHOLE && m->trailers.field_count) ||
                   http_field_count(&m->head, "trailer", NULL);
    if (m->length >= 0 && (!trailed || w->old_peer))
        return FRAMING_LENGTH;
    return w->old_peer ? FRAMING_CLOSE : FRAMING_CHUNKED;
}

static void write_head(struct h1_writer *w, const struct leg *l, struct buf *to) {
    const struct message *m = &l->out;
    bool switches = m->head.status ? m->head.status == 101 : l->upgrade;
    w->head_sent = true;
    w->framing = switches ? FRAMING_CLOSE : framing_for(w, m);
    w->last |= w->framing == FRAMING_CLOSE;
    w->left = m->length >= 0 && !switches ? (uint64_t)m->length : UINT64_MAX;
    if (m->head.status)
        add_status_line(to, &m->head);
    else
        add_request_line(to, l);
    add_fields(to, &m->head);
    if (w->framing == FRAMING_LENGTH) {
        buf_add_str(to, "Content-Length: ");
        add_number(to, m->length);
        buf_add_str(to, "\r\n");
    }
    if (w->framing == FRAMING_CHUNKED)
        buf_add_str(to, "Transfer-Encoding: chunked\r\n");
    if (switches)
        buf_add_str(to, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (w->last)
        buf_add_str(to, "Connection: close\r\n");
    buf_add_str(to, "\r\n");
}

/* Content past the declared length would be taken for another message, which nobody has judged. */
static void write_content(struct h1_writer *w, struct buf *data, struct buf *to) {
    if (w->framing == FRAMING_NONE || data->len > w->left) {
        w->state = MESSAGE_CUT;
        return;
    }
    w->left -= data->len;
    if (w->framing == FRAMING_CHUNKED)
        buf_printf(to, "%zx\r\n", data->len);
    buf_pour(to, data);
    if (w->framing == FRAMING_CHUNKED)
        buf_add_str(to, "\r\n");
}

static void write_end(struct h1_writer *w, const struct message *m, struct buf *to) {
    w->state = w->framing == FRAMING_LENGTH && w->left ? MESSAGE_CUT : m->state;
    if (w->state == MESSAGE_WHOLE && w->framing == FRAMING_CHUNKED) {
        buf_add_str(to, "0\r\n");
        add_fields(to, &m->trailers);
        buf_add_str(to, "\r\n");
    }
}

bool h1_write(struct h1_writer *w, struct leg *l, struct buf *to) {
    struct message *m = &l->out;
    size_t before = to->len;
    if (w->state != MESSAGE_OPEN || before >= MESSAGE_ROOM)
        return false;
    for (; w->interims_sent < m->interim_count && !w->old_peer; w->interims_sent++) {
        add_status_line(to, &m->interims[w->interims_sent]);
        add_fields(to, &m->interims[w->interims_sent]);
        buf_add_str(to, "\r\n");
    }
    if (m->headed && !w->head_sent)
        write_head(w, l, to);
    if (m->data.len) {
        write_content(w, &m->data, to);
        task_wake(l->owner);
    }
    if (w->state == MESSAGE_OPEN && m->state != MESSAGE_OPEN)
        write_end(w, m, to);
    return to->len != before || w->state != MESSAGE_OPEN;
}
