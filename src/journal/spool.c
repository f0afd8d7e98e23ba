#include "journal/spool.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/durable.h"
#include "journal/otlp.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MARK_DIGITS = 15, MARK_BYTES = MARK_DIGITS + 1, FILES_MAX = 1 << 24 };

static char *file_name(const struct spool *s, uint64_t number) {
    return xformat("%s.%" PRIu64, s->name, number);
}

static int file_open(const struct spool *s, uint64_t number, int flags) {
    SCOPED(drop_str) char *name = file_name(s, number);
    return openat(s->dir_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static bool write_mark(int fd, uint64_t at) {
    char mark[32];
    snprintf(mark, sizeof mark, "%0*" PRIu64 "\n", MARK_DIGITS, at);
    return pwrite(fd, mark, MARK_BYTES, 0) == MARK_BYTES;
}

/* A mark that names no line's start is damaged, and the file is sent again. */
static uint64_t read_mark(int fd) {
    char digits[MARK_DIGITS], before;
    uint64_t at;
    bool sound = read_exactly(fd, 0, digits, sizeof digits) &&
                 slice_to_u64((struct slice){ digits, sizeof digits }, INT64_MAX, &at) &&
                 at >= MARK_BYTES && read_exactly(fd, at - 1, &before, 1) && before == '\n';
    return sound ? at : MARK_BYTES;
}

static uint64_t bytes_after(int fd, uint64_t at) {
    struct stat st;
    return fstat(fd, &st) == 0 && (uint64_t)st.st_size > at ? (uint64_t)st.st_size - at : 0;
}

static void note_file(struct spool *s, struct slice name) {
    uint64_t number;
    if (!slice_skip(&name, slice_of(s->name)) || !slice_skip(&name, SLICE(".")) ||
        !slice_to_u64(name, FILES_MAX, &number))
        return;
    SCOPED(drop_fd) int fd = file_open(s, number, O_RDONLY);
    s->waiting += bytes_after(fd, read_mark(fd));
    if (s->first == s->next || number < s->first)
        s->first = number;
    if (number >= s->next)
        s->next = number + 1;
}

bool spool_open(struct spool *s, int dir_fd, const char *name, struct err *e) {
    *s = (struct spool){ 0, dir_fd, name, .first = 1, .next = 1, .reading = -1, .writing = -1 };
    SCOPED(drop_fd) int fd = directory_open(dir_fd, ".");
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return err_set(e, "list the spool: %m");
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(dir));)
        note_file(s, slice_of(entry->d_name));
    closedir(dir);
    return true;
}

/* No file is added to after a failure, or by a later run, so an unfinished line is always last. */
bool spool_append(struct spool *s, struct slice lines, struct err *e) {
    if (s->writing < 0 || s->written >= SPOOL_FILE_BYTES) {
        drop_fd(&s->writing);
        SCOPED(drop_fd) int fd = file_open(s, s->next, O_WRONLY | O_CREAT | O_TRUNC);
        if (fd < 0 || !write_mark(fd, MARK_BYTES) || lseek(fd, MARK_BYTES, SEEK_SET) < 0)
            return err_set(e, "add a file to the spool: %m");
        s->writing = take_fd(&fd);
        s->written = MARK_BYTES;
        s->next++;
    }
    bool whole = write_all(s->writing, lines.ptr, lines.len);
    if (!whole)
        err_format(e, "append to the spool: %m");
    uint64_t added = whole ? lines.len : bytes_after(s->writing, s->written);
    s->written += added;
    s->waiting += added;
    if (!whole)
        drop_fd(&s->writing);
    return whole;
}

static void remove_first(struct spool *s) {
    SCOPED(drop_str) char *name = file_name(s, s->first++);
    uint64_t torn = s->reading < 0 ? 0 : bytes_after(s->reading, s->read_at);
    s->waiting = s->first == s->next || torn > s->waiting ? 0 : s->waiting - torn;
    unlinkat(s->dir_fd, name, 0);
    drop_fd(&s->reading);
    if (s->first == s->next) {
        drop_fd(&s->writing);
        s->first = s->next = 1; /* A spool that keeps up makes a file for every batch. */
    }
}

/* Leaves `out` empty if the first file has no whole line left. */
static bool read_lines(struct spool *s, size_t bytes, struct buf *out) {
    for (size_t whole = 0; out->len <= OTLP_LINE_MAX;) {
        char *room = buf_reserve(out, bytes);
        ssize_t got = pread(s->reading, room, bytes, (off_t)(s->read_at + out->len));
        if (got < 0)
            return false;
        /* A long line goes alone, so that a collector that refuses it refuses no other. */
        const char *newline =
            out->len ? memchr(room, '\n', (size_t)got) : memrchr(room, '\n', (size_t)got);
        buf_grew(out, (size_t)got);
        if (newline)
            whole = (size_t)(newline - out->ptr) + 1;
        if (newline || got == 0) {
            buf_truncate(out, whole);
            return true;
        }
    }
    buf_truncate(out, 0);
    return true;
}

bool spool_peek(struct spool *s, size_t bytes, struct buf *out, struct err *e) {
    buf_truncate(out, 0);
    while (s->first < s->next) {
        if (s->reading < 0 && (s->reading = file_open(s, s->first, O_RDWR)) >= 0)
            s->read_at = read_mark(s->reading);
        if (s->reading < 0 ? errno != ENOENT : !read_lines(s, bytes, out))
            return err_set(e, "read the spool: %m");
        if (out->len)
            break;
        remove_first(s);
    }
    return true;
}

void spool_take(struct spool *s, size_t bytes) {
    s->read_at += bytes;
    s->waiting -= bytes < s->waiting ? bytes : s->waiting;
    if (bytes_after(s->reading, s->read_at) == 0)
        remove_first(s);
    else
        write_mark(s->reading, s->read_at); /* If this fails, the next run repeats some lines. */
}

void spool_close(struct spool *s) {
    if (s->writing >= 0 && fdatasync(s->writing) == 0)
        fsync(s->dir_fd);
    drop_fd(&s->reading);
    drop_fd(&s->writing);
}
