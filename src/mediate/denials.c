#include "mediate/denials.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/mem.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <termios.h>

enum { FILE_MAX = 16 << 20, BURST = 50, REFILL_MS = 100 };

struct denials {
    pthread_mutex_t mutex;
    int file;
    size_t written;
    int64_t spent_until; /* Each line on a stream moves this on by REFILL_MS. */
    bool flooded;        /* Lines have been left out since the allowance was last whole. */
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

/* What a stream gets in place of `line`: itself, one notice of a flood, or nothing. */
static struct slice ration(struct denials *d, struct slice line) {
    LOCKED(&d->mutex);
    int64_t now = monotonic_ms();
    if (d->spent_until <= now) {
        d->spent_until = now;
        d->flooded = false;
    }
    if (d->spent_until - now < BURST * REFILL_MS) {
        d->spent_until += REFILL_MS;
        return line;
    }
    if (d->flooded)
        return SLICE("");
    d->flooded = true;
    return SLICE("box: too many refusals to show; the file $BOX_DENIALS has them all.\n");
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

/* The stream's flags are shared with the workload, so O_NONBLOCK needs a description of our own.
 * Polling first would not do: the room may be too little, or gone by the time of the write. */
static ssize_t write_reopened(const char *path, struct slice line) {
    SCOPED(drop_fd) int own = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return own < 0 ? -1 : write(own, line.ptr, line.len);
}

static ssize_t offer(int stream, struct slice line) {
    struct stat st;
    int access = fcntl(stream, F_GETFL) & O_ACCMODE;
    if ((access != O_WRONLY && access != O_RDWR) || fstat(stream, &st) < 0)
        return -1;
    if (S_ISREG(st.st_mode))
        return write(stream, line.ptr, line.len);
    if (S_ISSOCK(st.st_mode))
        return is_unix_socket(stream)
                   ? send(stream, line.ptr, line.len, MSG_DONTWAIT | MSG_NOSIGNAL)
                   : -1;
    SCOPED(drop_str) char *path = xformat("/proc/self/fd/%d", stream);
    if (S_ISFIFO(st.st_mode)) {
        struct iovec whole = { (void *)line.ptr, line.len };
        ssize_t wrote = pwritev2(stream, &whole, 1, -1, RWF_NOWAIT);
        return wrote >= 0 || errno != EOPNOTSUPP ? wrote : write_reopened(path, line);
    }
    if (!is_line_terminal(stream))
        return -1;
    /* After `su`, the operator's terminal opens by this name alone. */
    if (tcgetsid(stream) == getsid(0))
        return write_reopened("/dev/tty", line);
    /* Opened again, /dev/tty or /dev/ptmx would be another terminal. */
    return major(st.st_rdev) == TTYAUX_MAJOR ? -1 : write_reopened(path, line);
}

void denials_tell(struct denials *d, struct slice text, int stream) {
    SCOPED(buf_free) struct buf line = { 0 };
    buf_printf(&line, "box: %.*s\n", SLICE_ARG(text));
    append(d, (struct slice){ line.ptr + strlen("box: "), text.len + 1 });
    struct slice shown = stream < 0 ? SLICE("") : ration(d, buf_slice(&line));
    if (shown.len)
        offer(stream, shown);
}
