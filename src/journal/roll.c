#include "journal/roll.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/otlp.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { BLOCK = 16384 };

struct roll {
    int dir_fd, fd;
    char *name;
    struct roll_limits limits;
    uint64_t size;
    uint64_t guests; /* Bytes of theirs in the file, once `counted`. */
    bool counted;
};

/* Shrinks r->size to the end of the last whole line. */
static bool find_last_line_end(struct roll *r) {
    char block[4096];
    while (r->size) {
        size_t len = r->size < sizeof block ? r->size : sizeof block;
        ssize_t got = pread(r->fd, block, len, (off_t)(r->size - len));
        if (got < 0)
            return false;
        const char *newline = memrchr(block, '\n', (size_t)got);
        r->size -= len;
        if (newline) {
            r->size += (size_t)(newline - block) + 1;
            break;
        }
    }
    return true;
}

/* So that a mistyped path spoils no file of the operator's. A power cut may leave only zeros in one
 * of ours. */
static bool holds_lines(int fd, const struct stat *st) {
    char bytes[32];
    ssize_t got = S_ISREG(st->st_mode) ? pread(fd, bytes, sizeof bytes, 0) : -1;
    if (got < 0)
        return false;
    struct slice head = { bytes, (size_t)got };
    for (enum otlp_signal signal = 0; signal < OTLP_SIGNALS; signal++) {
        SCOPED(buf_free) struct buf opening = { 0 };
        otlp_open_line(&opening, signal);
        if (slice_starts(head, buf_slice(&opening)) || slice_starts(buf_slice(&opening), head))
            return true;
    }
    return (st->st_mode & 0777) == 0600 && memcmp(bytes, (char[sizeof bytes]){ 0 }, head.len) == 0;
}

static bool file_open(struct roll *r, struct err *e) {
    struct stat st;
    drop_fd(&r->fd);
    r->fd =
        openat(r->dir_fd, r->name,
               O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (r->fd < 0 || fstat(r->fd, &st) < 0)
        return err_set(e, "open %s: %m", r->name);
    if (!holds_lines(r->fd, &st))
        return err_set(e, "%s holds something other than records; move it, or name another file",
                       r->name);
    if (flock(r->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return err_set(e, "another box is writing %s; give each a file of its own", r->name);
    r->size = (uint64_t)st.st_size;
    if (!find_last_line_end(r) ||
        (r->size < (uint64_t)st.st_size && ftruncate(r->fd, (off_t)r->size) < 0))
        return err_set(e, "remove the unfinished last line of %s: %m", r->name);
    r->guests = 0;
    r->counted = r->size == 0 || !r->limits.is_guest;
    return true;
}

struct roll *roll_open(int dir_fd, const char *name, struct roll_limits limits, struct err *e) {
    struct roll *r = xcalloc(1, sizeof *r);
    *r = (struct roll){ dir_fd, -1, xstrdup(name), .limits = limits };
    if (file_open(r, e))
        return r;
    roll_close(r);
    return NULL;
}

/* What earlier runs left is read only when it matters, which in most runs it never does. */
static void count_guests(struct roll *r) {
    char block[BLOCK];
    bool at_line_start = true, guest = false;
    for (uint64_t at = 0; !r->counted && at < r->size;) {
        ssize_t got = pread(r->fd, block, sizeof block, (off_t)at);
        if (got <= 0)
            break;
        struct slice rest = { block, (size_t)got }, piece;
        while (rest.len && (got < BLOCK || !at_line_start || rest.len >= ROLL_BEGINNING)) {
            if (at_line_start)
                guest = r->limits.is_guest(rest);
            size_t before = rest.len;
            if (!(at_line_start = slice_cut(&rest, '\n', &piece)))
                rest.len = 0;
            r->guests += guest ? before - rest.len : 0;
            at += before - rest.len;
        }
    }
    r->counted = true;
}

static bool rotate(struct roll *r, struct err *e) {
    for (unsigned n = r->limits.older_files; n > 0; n--) {
        SCOPED(drop_str) char *to = xformat("%s.%u", r->name, n);
        SCOPED(drop_str) char *numbered = xformat("%s.%u", r->name, n - 1);
        const char *from = n > 1 ? numbered : r->name;
        if (renameat(r->dir_fd, from, r->dir_fd, to) < 0 && errno != ENOENT)
            return err_set(e, "rotate %s: %m", from);
    }
    return file_open(r, e);
}

/* Someone may have emptied the file, as logrotate's copytruncate does, so a part that was written
 * is found from the end. */
static bool write_whole(struct roll *r, struct slice lines, struct err *e) {
    if (write_all(r->fd, lines.ptr, lines.len)) {
        r->size += lines.len;
        return true;
    }
    err_format(e, "append to %s: %m", r->name);
    off_t end = lseek(r->fd, 0, SEEK_END);
    r->size = end < 0 ? 0 : (uint64_t)end;
    if (end < 0 || !find_last_line_end(r) || ftruncate(r->fd, (off_t)r->size) < 0)
        drop_fd(&r->fd); /* Or the next line would be joined to it. */
    r->guests = 0;
    r->counted = !r->limits.is_guest;
    return false;
}

bool roll_append(struct roll *r, struct slice lines, struct err *e) {
    if (r->size + lines.len > r->limits.own_bytes) {
        count_guests(r);
        uint64_t own = r->size - r->guests;
        if (own && own + lines.len > r->limits.own_bytes && !rotate(r, e))
            return false;
    }
    return write_whole(r, lines, e);
}

bool roll_append_guest(struct roll *r, struct slice lines) {
    struct err ignored;
    count_guests(r);
    if (r->guests + lines.len > r->limits.guest_bytes || !write_whole(r, lines, &ignored))
        return false;
    r->guests += lines.len;
    return true;
}

void roll_close(struct roll *r) {
    if (!r)
        return;
    drop_fd(&r->fd);
    free(r->name);
    free(r);
}
