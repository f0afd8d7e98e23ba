#include "gateway/capture/stub.h"

#include "config/capture.h"
#include "gateway/capture/dns.h"
#include "gateway/capture/interfaces.h"
#include "gateway/net/stream.h"

struct asker {
    struct names *names;
    struct stream *stream;
};

struct standin_end {
    struct stub *stub;
    uv_poll_t poll;
    int fd;
    bool is_netlink;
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

static void unlist(struct standin_end *end) {
    struct stub *s = end->stub;
    size_t total = s->standin_count;
    s->standin_count = 0;
    for (size_t i = 0; i < total; i++)
        if (s->standins[i] != end)
            s->standins[s->standin_count++] = s->standins[i];
}

static void on_standin_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void close_standin(struct standin_end *end) {
    unlist(end);
    uv_close((uv_handle_t *)&end->poll, on_standin_closed);
    close(end->fd);
}

static void on_standin(uv_poll_t *poll, int status, int events) {
    struct standin_end *end = poll->data;
    char bytes[DNS_QUERY_MAX + 1];
    ssize_t len = recv(end->fd, bytes, sizeof bytes, MSG_DONTWAIT | MSG_PEEK);
    if (len < 0 && errno == EAGAIN && status == 0 && !(events & UV_DISCONNECT))
        return;
    if (len < 0 || status < 0 || events & UV_DISCONNECT) {
        close_standin(end);
        return;
    }
    const struct slice message = { bytes, (size_t)len };
    SCOPED(buf_free) struct buf answer = { 0 };
    if (slice_eq(message, (struct slice){ INTERFACES_MARK, sizeof INTERFACES_MARK }))
        end->is_netlink = true;
    else if (end->is_netlink)
        interfaces_answer(message, &answer);
    else
        names_answer(end->stub->names, message, &answer);
    if (answer.len)
        send(end->fd, answer.ptr, answer.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    recv(end->fd, bytes, 1, MSG_DONTWAIT); /* Tells the monitor that any answer has been sent. */
    unlist(end);
    end->stub->standins[end->stub->standin_count++] = end;
}

void stub_serve_standin(struct stub *s, uv_loop_t *loop, int fd) {
    if (s->standin_count == STUB_STANDINS_MAX)
        close_standin(s->standins[0]);
    struct standin_end *end = s->standins[s->standin_count++] = xcalloc(1, sizeof *end);
    *end = (struct standin_end){ s, .fd = fd };
    int failure = uv_poll_init(loop, &end->poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    end->poll.data = end;
    uv_poll_start(&end->poll, UV_READABLE | UV_DISCONNECT, on_standin);
    uv_unref((uv_handle_t *)&end->poll);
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
