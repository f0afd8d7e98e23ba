/* One leg at a time to an HTTP/1.1 server. */
#include "gateway/server/inside.h"

/* A server that leaves a body unread would take it for the next request, which nobody has judged
 * (RFC 9110 9.3.1). One that is told to close reads no other (RFC 9112 9.6). */
static bool may_go_unread(const struct message *m) {
    return m->length != LENGTH_NONE && m->length != 0 && !method_takes_body(m->head.method);
}

void http1_send(struct server *s, struct leg *l) {
    s->leg = l;
    l->carrier = &s->task;
    s->reader = (struct h1_reader){ .method = arena_str(&l->arena, l->out.head.method) };
    s->writer = (struct h1_writer){ .last = may_go_unread(&l->out) };
    s->heard = false;
}

static bool close_for(struct server *s, const char *problem) {
    server_close(s, CLAIM_LOST, problem);
    return false;
}

/* A request that sets out just as the server closes is lost, so we close first. */
static void heed_keep_alive(struct server *s, const struct http_head *reply) {
    struct slice hint, first;
    uint64_t seconds;
    if (!http_field_count(reply, "keep-alive", &hint) || !slice_skip(&hint, SLICE("timeout=")))
        return;
    if (slice_to_u64(slice_cut(&hint, ',', &first) ? first : hint, POOL_IDLE_SECONDS, &seconds))
        s->idle_seconds = seconds > 1 ? (unsigned)seconds - 1 : 1;
}

static bool finish(struct server *s) {
    struct leg *l = s->leg;
    if (s->writer.state != MESSAGE_WHOLE || s->writer.last || !http_keeps_alive(&l->in.head))
        return close_for(s, "the server closed it");
    heed_keep_alive(s, &l->in.head);
    s->leg = NULL;
    s->used = true;
    leg_drop(l, "");
    return true;
}

static bool send_request(struct server *s) {
    struct stream *stream = s->stream;
    bool changed = h1_write(&s->writer, s->leg, &stream->out);
    /* The server sees a cut body end early. It may still act, so its status is still awaited. */
    if (changed && s->writer.state != MESSAGE_OPEN &&
        (s->leg->upgrade || s->writer.state == MESSAGE_CUT))
        stream_finish(stream, s->writer.state == MESSAGE_CUT ? STREAM_DROPPED : STREAM_CLOSED);
    return changed;
}

/* A server that has replied may go on reading. */
static bool is_still_sending(const struct server *s) {
    const struct stream *stream = s->stream;
    const struct leg *l = s->leg;
    bool switched = l->in.head.status == 101;
    if (stream->deaf || (!switched && (l->upgrade || stream->end != STREAM_OPEN)))
        return false;
    return s->writer.state == MESSAGE_OPEN || stream->out.len > 0;
}

bool http1_carry(struct server *s) {
    struct stream *stream = s->stream;
    struct leg *l = s->leg;
    /* It would be taken for the next reply, though it may belong to an earlier request. */
    if (stream->in.len && (!l || !s->writer.head_sent))
        return close_for(s, "the server sent bytes before it was asked");
    if (!l)
        return stream->end != STREAM_OPEN && close_for(s, stream_problem(stream));
    if (!l->owner)
        return close_for(s, "it was given up");

    bool changed = send_request(s);
    s->heard |= stream->in.len > 0;
    changed |= h1_read(&s->reader, &stream->in, l);
    if (l->in.head.status == 101)
        stream_owe_end(stream, &s->proxy->awaited);
    stream_want(stream, l->in.headed ? 0 : HTTP_HEAD_MAX);
    if (stream->end != STREAM_OPEN && h1_is_hungry(&s->reader, l) &&
        (stream->end == STREAM_BROKEN || !h1_read_end(&s->reader, l))) {
        l->raced = s->used && !s->heard;
        return close_for(s, stream_problem(stream));
    }
    if (l->in.state == MESSAGE_CUT)
        return close_for(s, "its reply was malformed");
    return l->in.state == MESSAGE_WHOLE && !is_still_sending(s) ? finish(s) : changed;
}
