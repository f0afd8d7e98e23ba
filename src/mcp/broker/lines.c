#include "mcp/broker/lines.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { READ_MAX = 64 << 10 };

/* On a file, RWF_NOWAIT fails in a way that poll cannot wait out. */
static bool suits_nowait(int fd) {
    struct stat st;
    return fstat(fd, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
}

struct inlet inlet_of(int fd) {
    return (struct inlet){ fd, .nowait = suits_nowait(fd) };
}

struct slice inlet_read(struct inlet *in) {
    static char bytes[READ_MAX];
    struct iovec room = { bytes, sizeof bytes };
    ssize_t len = in->nowait ? preadv2(in->fd, &room, 1, -1, RWF_NOWAIT) : -1;
    if (!in->nowait || (len < 0 && errno == EOPNOTSUPP)) {
        in->nowait = false;
        len = read(in->fd, bytes, sizeof bytes);
    }
    if (len > 0)
        return (struct slice){ bytes, (size_t)len };
    in->ended = len == 0 || (errno != EAGAIN && errno != EINTR);
    return in->ended ? SLICE("\n") : SLICE("");
}

static void extend(struct inlet *in, struct slice part) {
    if (in->overlong) {
        skim_add(&in->skim, part);
        return;
    }
    buf_add(&in->line, part);
    in->overlong = in->line.len > FRAME_MAX;
    if (in->overlong)
        skim_add(&in->skim, buf_slice(&in->line));
}

bool inlet_take(struct inlet *in, struct slice *bytes) {
    for (struct slice part; slice_cut(bytes, '\n', &part);) {
        extend(in, part);
        if (in->overlong || strspn(buf_str(&in->line), " \t\r") < in->line.len)
            return true;
        inlet_clear(in);
    }
    extend(in, *bytes);
    bytes->len = 0;
    return false;
}

bool inlet_parse(struct inlet *in, enum frame_source from, struct frame *out,
                 struct frame_fault *fault) {
    if (frame_parse(&in->line, from, out, fault))
        return true;
    if (!in->overlong)
        skim_add(&in->skim, buf_slice(&in->line));
    return false;
}

void inlet_clear(struct inlet *in) {
    buf_free(&in->line);
    in->overlong = false;
    in->skim = (struct skim){ 0 };
}

struct outlet outlet_of(int fd) {
    return (struct outlet){ fd, .nowait = suits_nowait(fd) };
}

void outlet_add(struct outlet *out, struct buf *line) {
    if (out->broken) {
        buf_free(line);
        return;
    }
    buf_pour(&out->bytes, line);
    buf_add_char(&out->bytes, '\n');
}

/* Before Linux 6.4 a pipe has no RWF_NOWAIT. One that polls as writable has room for PIPE_BUF. */
static ssize_t write_some(struct outlet *out) {
    struct iovec rest = { out->bytes.ptr + out->written, outlet_backlog(out) };
    if (out->nowait) {
        ssize_t len = pwritev2(out->fd, &rest, 1, -1, RWF_NOWAIT);
        if (len >= 0 || errno != EOPNOTSUPP)
            return len;
        out->nowait = false;
    }
    if (poll(&(struct pollfd){ out->fd, POLLOUT, 0 }, 1, 0) > 0)
        return write(out->fd, rest.iov_base, rest.iov_len < PIPE_BUF ? rest.iov_len : PIPE_BUF);
    errno = EAGAIN;
    return -1;
}

bool outlet_flush(struct outlet *out) {
    bool moved = false;
    while (outlet_backlog(out) && !out->full && !out->broken) {
        ssize_t len = write_some(out);
        out->full = len < 0 && (errno == EAGAIN || errno == EINTR);
        out->broken = len <= 0 && !out->full;
        out->written += len > 0 ? (size_t)len : 0;
        moved |= len > 0;
    }
    if (out->broken || !outlet_backlog(out)) {
        buf_free(&out->bytes);
        out->written = 0;
    } else if (out->written > outlet_backlog(out)) {
        buf_consume(&out->bytes, out->written);
        out->written = 0;
    }
    return moved;
}
