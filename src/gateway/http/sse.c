#include "gateway/http/sse.h"

enum { SEARCH_BYTES = 1024 };

/* A stretch at a time, or each line that ends in CR would cost a search of all the rest for LF. */
static size_t line_length(struct slice in) {
    struct slice rest = in, part;
    while (rest.len &&
           slice_take(&rest, rest.len < SEARCH_BYTES ? rest.len : SEARCH_BYTES, &part)) {
        const char *lf = memchr(part.ptr, '\n', part.len);
        const char *cr = memchr(part.ptr, '\r', lf ? (size_t)(lf - part.ptr) : part.len);
        if (cr || lf)
            return (size_t)((cr ? cr : lf) - in.ptr);
    }
    return in.len;
}

static void begin_data(struct sse *s) {
    if (s->has_data)
        buf_add_char(&s->data, '\n');
    s->has_data = true;
    s->at = SSE_AT_VALUE;
    buf_truncate(&s->line, 0);
}

/* Data goes straight to its buffer, so that the caller can empty that while a long line lasts. */
static void take_text(struct sse *s, struct slice text) {
    struct slice next;
    while (s->at == SSE_AT_NAME && s->line.len < strlen("data:") && slice_take(&text, 1, &next)) {
        buf_add(&s->line, next);
        if (slice_is(buf_slice(&s->line), "\xef\xbb\xbf"))
            buf_truncate(&s->line, 0);
        if (slice_is(buf_slice(&s->line), "data:"))
            begin_data(s);
    }
    if (s->at == SSE_AT_VALUE && text.len) {
        slice_skip(&text, SLICE(" "));
        s->at = SSE_IN_DATA;
    }
    buf_add(s->at == SSE_AT_NAME ? &s->line : &s->data, text);
}

/* True if that ends the event. */
static bool end_line(struct sse *s) {
    if (s->at == SSE_AT_NAME && slice_is(buf_slice(&s->line), "data"))
        begin_data(s);
    bool was_data = s->at != SSE_AT_NAME;
    struct slice line = buf_slice(&s->line), type = line;
    s->at = SSE_AT_NAME;
    if (line.len == 0)
        return !was_data;
    bool lone_comment = line.ptr[0] == ':' && !s->has_data && !s->others.len;
    s->has_id |= slice_starts(line, SLICE("id:"));
    if (slice_skip(&type, SLICE("event")) && (!type.len || slice_skip(&type, SLICE(":")))) {
        slice_skip(&type, SLICE(" "));
        s->is_foreign = type.len && !slice_is(type, "message");
    }
    buf_add(&s->others, line);
    buf_add_char(&s->others, '\n');
    buf_free(&s->line);
    return lone_comment;
}

bool sse_read(struct sse *s, struct slice *in) {
    for (struct slice text, ending; in->len;) {
        if (s->after_cr)
            slice_skip(in, SLICE("\n"));
        s->after_cr = false;
        if (slice_take(in, line_length(*in), &text))
            take_text(s, text);
        if (!slice_take(in, 1, &ending))
            break;
        s->after_cr = ending.ptr[0] == '\r';
        if (end_line(s))
            return true;
    }
    return false;
}

void sse_write(const struct sse *s, struct slice data, struct buf *out) {
    if (!s->has_data && !s->others.len)
        return;
    buf_add(out, buf_slice(&s->others));
    for (bool more = s->has_data; more;) {
        struct slice line = data;
        more = slice_cut(&data, '\n', &line);
        buf_add_str(out, "data: ");
        buf_add(out, line);
        buf_add_char(out, '\n');
    }
    buf_add_char(out, '\n');
}

void sse_next(struct sse *s) {
    buf_free(&s->data);
    buf_free(&s->others);
    buf_free(&s->line);
    *s = (struct sse){ .after_cr = s->after_cr };
}
