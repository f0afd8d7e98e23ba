#include "gateway/net/stream.h"

#include "base/err.h"
#include "base/mem.h"

#include <netinet/tcp.h>
#include <openssl/err.h>

enum {
    RECORD_SIZE = 16384,             /* The most that one TLS read or write moves. */
    TURN_BUDGET = 8 * STREAM_BUFFER, /* Bytes read before other connections get a turn. */
    LINGER_SECONDS = 10,
    PROBE_SECONDS = 45,
    BUFFER_KEEPERS_MAX = 128, /* Streams whose TLS keeps its buffers between records. */
};

static size_t open_streams;

static void on_poll(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

/* A deadline moves with every byte, so a timer that is early is left to find that out. */
static void postpone(struct stream *s, uint64_t ms) {
    s->deadline = uv_now(s->timer.loop) + ms;
    if (s->timer_due && s->timer_due <= s->deadline)
        return;
    s->timer_due = s->deadline;
    uv_timer_start(&s->timer, on_timer, ms, 0);
}

static void set_deadline(struct stream *s, unsigned seconds) {
    s->idle_ms = 0;
    postpone(s, seconds * 1000ull);
}

void stream_limit_idle(struct stream *s, unsigned seconds) {
    if (s->idle_ms == seconds * 1000ull)
        return;
    set_deadline(s, seconds);
    s->idle_ms = seconds * 1000ull;
}

static int awaited(const struct stream *s) {
    return (s->end == STREAM_OPEN ? s->read_awaits : 0) | (s->deaf ? 0 : s->write_awaits);
}

static void poll_for(struct stream *s, int events) {
    if (events != s->events)
        uv_poll_start(&s->poll, events, on_poll);
    s->events = events;
}

/* An event is mostly awaited again before the loop next waits, so it is given up only once it has
 * come unwanted. */
static void watch(struct stream *s) {
    if (awaited(s) & ~s->events)
        poll_for(s, awaited(s));
}

static void set_option(const struct stream *s, int level, int name, int value) {
    setsockopt(s->tap.fd, level, name, &value, sizeof value);
}

static void close_with_reset(const struct stream *s, bool resets) {
    const struct linger at_once = { resets, 0 };
    setsockopt(s->tap.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

struct stream *stream_new(uv_loop_t *loop, int fd, struct waker waker) {
    struct stream *s = xcalloc(1, sizeof *s);
    *s = (struct stream){ .waker = waker, .tap.fd = fd, .handles = 2, .read_awaits = UV_READABLE };
    set_option(s, IPPROTO_TCP, TCP_NODELAY, 1);
    int failure = uv_poll_init(loop, &s->poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    uv_timer_init(loop, &s->timer);
    s->poll.data = s->timer.data = s;
    open_streams++;
    stream_limit_idle(s, STREAM_IDLE_SECONDS);
    watch(s);
    return s;
}

void stream_await_connect(struct stream *s, unsigned seconds) {
    /* A client's own probes end at the gateway, and a NAT forgets a silent connection. */
    set_option(s, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(s, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    set_option(s, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    s->connecting = true;
    s->read_awaits = UV_WRITABLE;
    set_deadline(s, seconds);
    watch(s);
}

static void go_deaf(struct stream *s, const char *problem) {
    s->deaf = true;
    if (!s->problem)
        s->problem = problem;
}

static void break_off(struct stream *s, const char *problem) {
    go_deaf(s, problem);
    s->connecting = s->handshaking = false;
    if (s->end == STREAM_OPEN)
        s->end = STREAM_BROKEN;
}

void stream_start_tls(struct stream *s, SSL *tls) {
    s->tls = tls;
    s->handshaking = true;
    s->read_awaits = 0;
    set_deadline(s, STREAM_HANDSHAKE_SECONDS);
    BIO *bio = tap_bio_new(&s->tap);
    SSL_set_bio(tls, bio, bio);
    if (open_streams <= BUFFER_KEEPERS_MAX)
        SSL_clear_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    buf_pour(&s->tap.early, &s->in);
    if (s->end != STREAM_OPEN)
        break_off(s, "the connection was closed");
}

/* What one attempt to move bytes came to. */
struct attempt {
    size_t moved;
    int awaits;
    enum stream_end end;
    const char *problem;
};

static struct attempt plain_attempt(ssize_t result, int event) {
    if (result > 0)
        return (struct attempt){ .moved = (size_t)result };
    if (result == 0)
        return (struct attempt){ .end = STREAM_CLOSED };
    if (errno == EAGAIN || errno == EINTR)
        return (struct attempt){ .awaits = event };
    return (struct attempt){ .end = STREAM_BROKEN, .problem = strerrordesc_np(errno) };
}

static struct attempt tls_attempt(struct stream *s, int result) {
    int cause = errno, kind = SSL_get_error(s->tls, result);
    unsigned long code = ERR_peek_error();
    /* After a success too: SSL_get_error would blame what is left on the next connection. */
    if (code)
        ERR_clear_error();
    if (result > 0)
        return (struct attempt){ .moved = (size_t)result };
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return (struct attempt){ .awaits =
                                     kind == SSL_ERROR_WANT_READ ? UV_READABLE : UV_WRITABLE };
    if (kind == SSL_ERROR_ZERO_RETURN) {
        /* SSL_OP_IGNORE_UNEXPECTED_EOF reports both endings alike, but only this one reads EOF. */
        return (struct attempt){ .end = s->tap.ended ? STREAM_DROPPED : STREAM_CLOSED };
    }
    const char *problem = code ? ERR_reason_error_string(code) : strerrordesc_np(cause);
    return (struct attempt){ .end = STREAM_BROKEN, .problem = problem ? problem : "TLS failed" };
}

static bool shake_hands(struct stream *s) {
    while (s->handshaking && !s->read_awaits) {
        struct attempt a = tls_attempt(s, SSL_do_handshake(s->tls));
        s->read_awaits = a.awaits;
        if (a.end != STREAM_OPEN) {
            break_off(s, a.problem ? a.problem : "the connection was closed");
        } else if (a.moved) {
            s->handshaking = false;
            s->secured = true;
            stream_limit_idle(s, STREAM_IDLE_SECONDS);
        }
    }
    return !s->handshaking;
}

static bool fill(struct stream *s) {
    size_t before = s->in.len, full = s->wanted > STREAM_BUFFER ? s->wanted : STREAM_BUFFER;
    while (s->end == STREAM_OPEN && !s->read_awaits && s->in.len < full) {
        /* Polling would not show bytes that TLS has already taken from the socket. */
        if (s->tap.budget == 0 && !s->tap.early.len && !(s->tls && SSL_has_pending(s->tls))) {
            s->read_awaits = UV_READABLE;
            break;
        }
        size_t len = s->in.len ? RECORD_SIZE : STREAM_BUFFER;
        char *room = buf_reserve(&s->in, len);
        struct attempt a = s->tls ? tls_attempt(s, SSL_read(s->tls, room, (int)len))
                                  : plain_attempt(tap_read(&s->tap, room, len), UV_READABLE);
        buf_grew(&s->in, a.moved);
        s->read_awaits = a.awaits;
        if (a.end == STREAM_BROKEN)
            break_off(s, a.problem);
        else if (a.end != STREAM_OPEN) /* A write may have taken the error that a read would get. */
            s->end = s->deaf && s->tap.ended ? STREAM_BROKEN : a.end;
        if (a.end != STREAM_OPEN)
            return true;
    }
    return s->in.len != before;
}

static bool flush(struct stream *s) {
    size_t sent = 0;
    while (sent < s->out.len && !s->deaf && !s->write_awaits) {
        const char *from = s->out.ptr + sent;
        size_t len = s->out.len - sent;
        s->tap.more = s->tls && len > RECORD_SIZE;
        struct attempt a = s->tls ? tls_attempt(s, SSL_write(s->tls, from, (int)len))
                                  : plain_attempt(tap_write(&s->tap, from, len), UV_WRITABLE);
        s->tap.more = false;
        sent += a.moved;
        s->write_awaits = a.awaits;
        if (a.end != STREAM_OPEN) /* The peer may have answered before it stopped listening. */
            go_deaf(s, a.problem);
    }
    if (s->deaf)
        sent = s->out.len;
    if (sent == s->out.len)
        buf_free(&s->out);
    else if (sent)
        buf_consume(&s->out, sent);
    return sent > 0;
}

void stream_owe_end(struct stream *s, size_t *debts) {
    if (s->debts || s->finished)
        return;
    s->debts = debts;
    ++*debts;
    close_with_reset(s, true);
}

static void clear_debt(struct stream *s) {
    if (s->debts)
        --*s->debts;
    s->debts = NULL;
}

/* Ends our direction, once everything before the end has been sent. */
static void send_end(struct stream *s) {
    if (!s->finishing || s->finished || s->out.len > 0 || s->write_awaits)
        return;
    if (s->closing == STREAM_CLOSED && s->tls && !s->deaf) {
        int result = SSL_shutdown(s->tls);
        if (result < 0 && tls_attempt(s, result).awaits == UV_WRITABLE) {
            s->write_awaits = UV_WRITABLE;
            return;
        }
    }
    s->finished = true;
    if (s->closing == STREAM_BROKEN)
        return;
    if (s->debts)
        close_with_reset(s, false);
    clear_debt(s);
    shutdown(s->tap.fd, SHUT_WR);
}

bool stream_pump(struct stream *s) {
    bool changed = s->handshaking && shake_hands(s);
    if (!s->connecting && !s->handshaking) {
        changed |= flush(s);
        send_end(s);
        changed |= fill(s);
    }
    if (changed && s->idle_ms)
        postpone(s, s->idle_ms);
    if (s->in.len == 0) /* An idle connection holds no buffer. */
        buf_free(&s->in);
    watch(s);
    return changed;
}

void stream_finish(struct stream *s, enum stream_end how) {
    s->closing = how;
    s->finishing = true;
}

static void on_handle_closed(uv_handle_t *handle) {
    struct stream *s = handle->data;
    if (--s->handles == 0)
        free(s);
}

void stream_discard(struct stream *s) {
    uv_close((uv_handle_t *)&s->poll, on_handle_closed);
    uv_close((uv_handle_t *)&s->timer, on_handle_closed);
    if (s->closing == STREAM_BROKEN)
        close_with_reset(s, true);
    clear_debt(s);
    SSL_free(s->tls);
    close(s->tap.fd);
    buf_free(&s->in);
    buf_free(&s->tap.early);
    buf_wipe(&s->out);
    open_streams--;
    if (s->census)
        --*s->census;
}

/* Closing a socket with unread input resets it, and the peer could lose our last words. So input is
 * read and dropped until the peer closes too, or LINGER_SECONDS after those words. */
static void linger(void *context) {
    struct stream *s = context;
    do
        buf_truncate(&s->in, 0);
    while (stream_pump(s));
    if (s->deaf || (s->finished && (s->end != STREAM_OPEN || s->closing == STREAM_BROKEN)))
        stream_discard(s);
    else if (s->finished && s->idle_ms)
        set_deadline(s, LINGER_SECONDS);
}

void stream_close(struct stream *s, enum stream_end how) {
    stream_finish(s, how);
    s->waker = (struct waker){ linger, s };
    linger(s);
}

static void settle_connect(struct stream *s) {
    int cause = 0;
    if (getsockopt(s->tap.fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause }) < 0)
        cause = errno;
    s->connecting = false;
    stream_limit_idle(s, STREAM_IDLE_SECONDS);
    if (cause)
        break_off(s, strerrordesc_np(cause));
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct stream *s = poll->data;
    if (status < 0) { /* libuv has stopped polling. Reading or writing will name the error. */
        s->events = 0;
        events = UV_READABLE | UV_WRITABLE;
    }
    if (events & ~awaited(s))
        poll_for(s, awaited(s));
    s->read_awaits &= ~events;
    s->write_awaits &= ~events;
    s->tap.budget = TURN_BUDGET;
    if (s->connecting)
        settle_connect(s);
    stream_pump(s);
    s->waker.wake(s->waker.context);
}

static void on_timer(uv_timer_t *timer) {
    struct stream *s = timer->data;
    uint64_t now = uv_now(timer->loop);
    s->timer_due = 0;
    if (now < s->deadline) {
        postpone(s, s->deadline - now);
        return;
    }
    break_off(s, "timed out");
    s->waker.wake(s->waker.context);
}
