#include "mediate/denials.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/mem.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>

enum { FILE_MAX = 16 << 20, BURST = 50, REFILL_MS = 100 };

struct denials {
    pthread_mutex_t mutex;
    int file;
    size_t written;
    int64_t spent_until; /* Each line on a stream moves this on by REFILL_MS. */
};

struct denials *denials_new(int file) {
    struct denials *d = xcalloc(1, sizeof *d);
    pthread_mutex_init(&d->mutex, NULL);
    d->file = file;
    return d;
}

void denials_free(struct denials *d) {
    if (d)
        drop_fd(&d->file);
    free(d);
}

/* The file is a courtesy, since the journal has every refusal: when it is full it starts again. */
static void append(struct denials *d, struct slice line) {
    LOCKED(&d->mutex);
    if (d->written > FILE_MAX && ftruncate(d->file, 0) == 0)
        d->written = 0;
    if (write_all(d->file, line.ptr, line.len))
        d->written += line.len;
}

static bool within_rate(struct denials *d) {
    LOCKED(&d->mutex);
    int64_t now = monotonic_ms();
    if (d->spent_until - now >= BURST * REFILL_MS)
        return false;
    d->spent_until = (d->spent_until > now ? d->spent_until : now) + REFILL_MS;
    return true;
}

/* A terminal in raw mode belongs to a full-screen program. */
static bool is_line_terminal(int stream) {
    struct termios modes;
    return tcgetattr(stream, &modes) == 0 && modes.c_lflag & ICANON;
}

static bool is_unix_socket(int stream) {
    int domain;
    return getsockopt(stream, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof domain }) == 0 &&
           domain == AF_UNIX;
}

/* The stream's flags are shared with the workload, so O_NONBLOCK is not ours to set. */
static ssize_t offer(int stream, struct slice line) {
    struct stat st;
    if (fstat(stream, &st) < 0)
        return -1;
    if (S_ISSOCK(st.st_mode))
        return is_unix_socket(stream)
                   ? send(stream, line.ptr, line.len, MSG_DONTWAIT | MSG_NOSIGNAL)
                   : -1;
    if (S_ISFIFO(st.st_mode)) {
        struct iovec whole = { (void *)line.ptr, line.len };
        ssize_t wrote = pwritev2(stream, &whole, 1, -1, RWF_NOWAIT);
        if (wrote >= 0 || errno != EOPNOTSUPP)
            return wrote;
    } else if (!S_ISREG(st.st_mode) && !is_line_terminal(stream)) {
        return -1;
    }
    struct pollfd ready = { stream, POLLOUT, 0 };
    return poll(&ready, 1, 0) == 1 && ready.revents == POLLOUT ? write(stream, line.ptr, line.len)
                                                               : -1;
}

void denials_tell(struct denials *d, struct slice text, int stream) {
    SCOPED(buf_free) struct buf line = { 0 };
    buf_printf(&line, "box: %.*s\n", SLICE_ARG(text));
    append(d, (struct slice){ line.ptr + strlen("box: "), text.len + 1 });
    if (stream >= 0 && within_rate(d))
        offer(stream, buf_slice(&line));
}
