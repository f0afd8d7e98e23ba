#include "gateway/otlp/conduit.h"

#include "base/err.h"

static struct {
    uv_poll_t poll;
    int fd;
    struct buf queue;
    size_t sent;
} conduit;

static void on_writable(uv_poll_t *poll, int status, int events) {
    (void)events;
    bool broken = status < 0;
    while (!broken && conduit.sent < conduit.queue.len) {
        size_t left = conduit.queue.len - conduit.sent;
        ssize_t sent = send(conduit.fd, conduit.queue.ptr + conduit.sent,
                            left < CONDUIT_PIECE ? left : CONDUIT_PIECE, MSG_DONTWAIT);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        broken = sent < 0;
        conduit.sent += broken ? 0 : (size_t)sent;
    }
    buf_free(&conduit.queue);
    conduit.sent = 0;
    uv_poll_stop(poll);
}

void conduit_start(uv_loop_t *loop, int fd) {
    int failure = uv_poll_init(loop, &conduit.poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    conduit.fd = fd;
}

bool conduit_add(enum otlp_signal signal, struct slice resources) {
    if (conduit.queue.len - conduit.sent + resources.len > CONDUIT_QUEUE_MAX)
        return false;
    if (conduit.sent > conduit.queue.len / 2) {
        buf_consume(&conduit.queue, conduit.sent);
        conduit.sent = 0;
    }
    for (struct slice line; slice_cut(&resources, '\n', &line);) {
        buf_add_char(&conduit.queue, (char)('0' + signal));
        buf_add(&conduit.queue, line);
        buf_add_char(&conduit.queue, '\n');
    }
    uv_poll_start(&conduit.poll, UV_WRITABLE, on_writable);
    return true;
}

bool conduit_is_idle(void) {
    return conduit.queue.len == 0;
}
