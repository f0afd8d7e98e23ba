#include "gateway/capture/stub.h"

#include "gateway/capture/dns.h"
#include "gateway/net/stream.h"

struct asker {
    struct names *names;
    struct stream *stream;
};

bool stub_serve_datagram(struct stub *s, int fd) {
    char message[DNS_QUERY_MAX + 1];
    union address from;
    socklen_t from_size = sizeof from;
    ssize_t len = recvfrom(fd, message, sizeof message, MSG_DONTWAIT, &from.any, &from_size);
    if (len < 0)
        return false;
    SCOPED(buf_free) struct buf answer = { 0 };
    names_answer(s->names, (struct slice){ message, (size_t)len }, &answer);
    if (answer.len) /* If it is lost, the client asks again. */
        sendto(fd, answer.ptr, answer.len, MSG_DONTWAIT, &from.any, from_size);
    return true;
}

/* Each message follows its length in two bytes. False if the client is to be dropped. */
static bool answer_waiting(struct asker *a) {
    struct stream *s = a->stream;
    uint16_t prefix;
    while (stream_has_room(s) && s->in.len >= sizeof prefix) {
        memcpy(&prefix, s->in.ptr, sizeof prefix);
        struct slice message = { s->in.ptr + sizeof prefix, ntohs(prefix) };
        if (message.len > DNS_QUERY_MAX)
            return false;
        if (s->in.len < sizeof prefix + message.len)
            break;
        SCOPED(buf_free) struct buf answer = { 0 };
        names_answer(a->names, message, &answer);
        if (answer.len == 0)
            return false;
        prefix = htons((uint16_t)answer.len);
        buf_add(&s->out, (struct slice){ (const char *)&prefix, sizeof prefix });
        buf_add(&s->out, buf_slice(&answer));
        buf_consume(&s->in, sizeof prefix + message.len);
    }
    return true;
}

static void on_stream(void *context) {
    struct asker *a = context;
    bool sound;
    do
        sound = answer_waiting(a);
    while (sound && stream_pump(a->stream));
    if (sound && !a->stream->deaf && (a->stream->end == STREAM_OPEN || a->stream->out.len))
        return;
    stream_close(a->stream, STREAM_CLOSED);
    free(a);
}

void stub_serve_stream(struct stub *s, uv_loop_t *loop, int fd) {
    if (s->connections == STUB_CONNECTIONS_MAX) {
        close(fd);
        return;
    }
    struct asker *a = xcalloc(1, sizeof *a);
    *a = (struct asker){ s->names, stream_new(loop, fd, (struct waker){ on_stream, a }) };
    a->stream->census = &s->connections;
    s->connections++;
    stream_limit_idle(a->stream, STUB_IDLE_SECONDS);
}
