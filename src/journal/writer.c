#include "journal/format.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/mem.h"
#include "journal/durable.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

struct journal {
    int dir_fd;
    uint64_t segment_bytes, growth;
    struct journal_position end;
    struct buf unwritten;              /* The frames before `end` that are only staged. */
    _Atomic uint64_t appended, synced; /* Sequence numbers. */

    /* Held to sync `fd`, to replace it, to rewrite the index, and to set `failure`. An ordinary
     * append never takes it, so it does not wait for the disk. */
    pthread_mutex_t lock;
    int fd;
    atomic_bool failed; /* `failure` is fixed once this is set. */
    struct err failure;
};

static bool index_read(int dir_fd, struct segment_range *range, struct err *e) {
    SCOPED(buf_free) struct buf index = { 0 };
    if (!read_file(dir_fd, INDEX_FILE, INDEX_BYTES, &index))
        return err_set(e, "read " INDEX_FILE ": %m");
    return format_parse_index(buf_slice(&index), range) ||
           err_set(e, INDEX_FILE " fails its check");
}

static bool index_write(int dir_fd, struct segment_range range, struct err *e) {
    SCOPED(buf_free) struct buf index = { 0 };
    format_put_index(&index, range);
    return durable_replace(dir_fd, INDEX_FILE, buf_slice(&index)) ||
           err_set(e, "write " INDEX_FILE ": %m");
}

/* The segment is on disk before the index lists it, and is listed before it gets a record. */
static bool segment_create(int dir_fd, uint64_t oldest, const struct journal_position *start,
                           struct err *e) {
    SCOPED(buf_free) struct buf header = { 0 };
    struct segment_name name = segment_name(start->segment);
    format_put_header(&header, start);
    if (!durable_replace(dir_fd, name.text, buf_slice(&header)))
        return err_set(e, "create %s: %m", name.text);
    return index_write(dir_fd, (struct segment_range){ oldest, start->segment }, e);
}

bool journal_create(int dir_fd, struct err *e) {
    return segment_create(dir_fd, 1, &(struct journal_position){ .segment = 1 }, e);
}

/* Opens the segment of `end` for appending there. */
static bool segment_resume(struct journal *j, struct err *e) {
    struct segment_name name = segment_name(j->end.segment);
    struct stat st;
    drop_fd(&j->fd);
    j->fd = openat(j->dir_fd, name.text, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (j->fd < 0 || fstat(j->fd, &st) < 0)
        return err_set(e, "open %s: %m", name.text);
    /* The cut is synced, or a power cut could mix the old tail with new records. */
    if ((uint64_t)st.st_size > j->end.offset &&
        (ftruncate(j->fd, (off_t)j->end.offset) < 0 || fdatasync(j->fd) < 0))
        return err_set(e, "cut the torn tail of %s: %m", name.text);
    return true;
}

struct journal *journal_resume(int dir_fd, struct journal_position end, uint64_t segment_bytes,
                               struct err *e) {
    struct journal *j = xcalloc(1, sizeof *j);
    j->dir_fd = dir_fd;
    j->segment_bytes = segment_bytes;
    j->end = end;
    j->appended = end.sequence; /* `synced` stays 0: the last writer may have been killed. */
    j->fd = -1;
    pthread_mutex_init(&j->lock, NULL);
    if (segment_resume(j, e))
        return j;
    journal_close(j);
    return NULL;
}

static bool healthy(const struct journal *j, struct err *e) {
    if (!j->failed)
        return true;
    *e = j->failure;
    return false;
}

/* Nothing may follow a failed write, or the torn record would lie inside the journal. A failed sync
 * is as final, because the kernel reports lost pages only once. Needs the lock. */
static bool poison(struct journal *j, const struct err *e) {
    if (!j->failed) {
        j->failure = *e;
        j->failed = true;
    }
    return false;
}

/* Needs the lock. */
static bool sync_through(struct journal *j, uint64_t sequence, struct err *e) {
    uint64_t appended = j->appended;
    if (j->synced >= sequence || j->synced == appended)
        return true;
    if (fdatasync(j->fd) < 0)
        return err_set(e, "sync: %m");
    j->synced = appended;
    return true;
}

bool journal_sync(struct journal *j, uint64_t sequence, struct err *e) {
    if (j->synced >= sequence)
        return healthy(j, e);
    pthread_mutex_lock(&j->lock);
    /* What came before a failed append is still worth syncing. */
    bool ok = j->fd < 0 || sync_through(j, sequence, e) || poison(j, e);
    pthread_mutex_unlock(&j->lock);
    return ok && healthy(j, e);
}

/* Needs the lock. */
static bool segment_next(struct journal *j, struct err *e) {
    struct segment_range range;
    if (!index_read(j->dir_fd, &range, e))
        return false;
    struct journal_position start = j->end;
    start.segment++;
    start.offset = HEADER_BYTES;
    if (!sync_through(j, JOURNAL_ALL, e) || !segment_create(j->dir_fd, range.oldest, &start, e))
        return false;
    j->end = start;
    j->growth += HEADER_BYTES;
    return segment_resume(j, e);
}

static bool write_out(struct journal *j, struct err *e) {
    if (!write_all(j->fd, j->unwritten.ptr, j->unwritten.len))
        return err_set(e, "append to %s: %m", segment_name(j->end.segment).text);
    buf_truncate(&j->unwritten, 0);
    j->appended = j->end.sequence;
    return true;
}

static bool stage(struct journal *j, int64_t time, struct slice bytes, struct err *e) {
    if (bytes.len > JOURNAL_RECORD_MAX)
        return err_set(e, "a record of %zu bytes is past the limit of %d MiB", bytes.len,
                       JOURNAL_RECORD_MAX >> 20);
    if (j->end.offset >= j->segment_bytes) {
        if (!write_out(j, e))
            return false;
        pthread_mutex_lock(&j->lock);
        bool ok = healthy(j, e) && (segment_next(j, e) || poison(j, e));
        pthread_mutex_unlock(&j->lock);
        if (!ok)
            return false;
    }
    size_t before = j->unwritten.len;
    format_put_frame(&j->unwritten, &j->end, time > j->end.time ? time : j->end.time, bytes);
    j->growth += j->unwritten.len - before;
    return true;
}

static bool give_up(struct journal *j, const struct err *e) {
    LOCKED(&j->lock);
    return poison(j, e);
}

bool journal_stage(struct journal *j, int64_t time, struct slice bytes, struct err *e) {
    return (healthy(j, e) && stage(j, time, bytes, e)) || give_up(j, e);
}

bool journal_flush(struct journal *j, struct err *e) {
    return (healthy(j, e) && write_out(j, e)) || give_up(j, e);
}

bool journal_append(struct journal *j, int64_t time, struct slice bytes, struct err *e) {
    return journal_stage(j, time, bytes, e) && journal_flush(j, e);
}

struct journal_position journal_end(const struct journal *j) {
    return j->end;
}

uint64_t journal_growth(const struct journal *j) {
    return j->growth;
}

static bool index_raise(struct journal *j, uint64_t oldest, struct err *e) {
    LOCKED(&j->lock);
    struct segment_range range;
    if (!index_read(j->dir_fd, &range, e))
        return false;
    if (oldest > range.newest)
        return err_set(e, "the newest segment cannot be dropped");
    return oldest <= range.oldest ||
           index_write(j->dir_fd, (struct segment_range){ oldest, range.newest }, e);
}

/* Deleting from the oldest up keeps what a crash leaves next to the journal, where it is found. */
bool journal_drop_before(struct journal *j, uint64_t oldest, struct err *e) {
    uint64_t first = oldest;
    while (first > 1 && faccessat(j->dir_fd, segment_name(first - 1).text, F_OK, 0) == 0)
        first--;
    if (first < oldest && !index_raise(j, oldest, e))
        return false;
    for (; first < oldest; first++)
        if (unlinkat(j->dir_fd, segment_name(first).text, 0) < 0)
            return err_set(e, "delete %s: %m", segment_name(first).text);
    return true;
}

void journal_close(struct journal *j) {
    if (!j)
        return;
    drop_fd(&j->fd);
    buf_free(&j->unwritten);
    pthread_mutex_destroy(&j->lock);
    free(j);
}
