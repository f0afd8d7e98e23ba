#include "journal/reader.h"

#include "base/mem.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { READ_BYTES = 64 << 10 };

struct journal_reader {
    int dir_fd;
    struct segment_range range;
    bool one_segment;           /* `range` was given, and reading ends with its oldest. */
    struct journal_position at; /* Its segment is 0 until the first one has been opened. */

    /* The open file, as large as it was when opened, and the part of it last read. */
    int fd;
    struct segment_name name;
    uint64_t size, window_offset;
    struct buf window;

    uint64_t torn;
    enum journal_step stopped; /* Why a helper returned false. */
};

struct journal_reader *journal_reader_new(int dir_fd, const struct journal_position *from) {
    struct journal_reader *r = xcalloc(1, sizeof *r);
    r->dir_fd = dir_fd;
    r->fd = -1;
    if (from)
        r->at = *from;
    return r;
}

void journal_reader_free(struct journal_reader *r) {
    if (!r)
        return;
    drop_fd(&r->fd);
    buf_free(&r->window);
    free(r);
}

struct journal_position journal_reader_position(const struct journal_reader *r) {
    return r->at;
}

uint64_t journal_reader_torn(const struct journal_reader *r) {
    return r->torn;
}

static bool damaged(struct journal_reader *r, const char *how, struct err *e) {
    r->stopped = JOURNAL_DAMAGED;
    return err_set(e, "%s %s", r->name.text, how);
}

static bool record_damaged(struct journal_reader *r, const char *how, struct err *e) {
    r->stopped = JOURNAL_DAMAGED;
    return err_set(e, "record %" PRIu64 ", at byte %" PRIu64 " of %s, %s", r->at.sequence + 1,
                   r->at.offset, r->name.text, how);
}

/* Gives `len` bytes from `offset`, or as many as the file holds. */
static bool view(struct journal_reader *r, uint64_t offset, size_t len, struct slice *out,
                 struct err *e) {
    uint64_t left = offset < r->size ? r->size - offset : 0;
    if (len > left)
        len = left;
    if (offset < r->window_offset || offset - r->window_offset + len > r->window.len) {
        size_t want = len > READ_BYTES ? len : left < READ_BYTES ? left : READ_BYTES;
        r->window_offset = offset;
        buf_truncate(&r->window, 0);
        while (r->window.len < len) {
            size_t step = want - r->window.len;
            char *room = buf_reserve(&r->window, step);
            ssize_t got = TEMP_FAILURE_RETRY(pread(r->fd, room, step, offset + r->window.len));
            if (got < 0)
                return err_set(e, "read %s: %m", r->name.text);
            if (got == 0)
                return err_set(e, "%s shrank while it was being read", r->name.text);
            buf_grew(&r->window, (size_t)got);
        }
    }
    *out = (struct slice){ buf_str(&r->window) + (offset - r->window_offset), len };
    return true;
}

/* Makes `name` the open file, and gives its first bytes. */
static bool file_open(struct journal_reader *r, struct segment_name name, struct slice *start,
                      struct err *e) {
    struct stat st;
    drop_fd(&r->fd);
    buf_truncate(&r->window, 0);
    r->name = name;
    r->fd = openat(r->dir_fd, name.text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (r->fd < 0 && errno == ENOENT)
        return damaged(r, "is missing", e);
    if (r->fd < 0 || fstat(r->fd, &st) < 0)
        return err_set(e, "open %s: %m", name.text);
    if (!S_ISREG(st.st_mode))
        return damaged(r, "is not a regular file", e);
    r->size = (uint64_t)st.st_size;
    if (!view(r, 0, HEADER_BYTES, start, e))
        return false;
    if (format_version(*start) > FORMAT_VERSION)
        return err_set(e, "%s has format %u, and this Boxwood reads up to %d; use a newer Boxwood",
                       name.text, format_version(*start), FORMAT_VERSION);
    return true;
}

static bool index_load(struct journal_reader *r, struct err *e) {
    struct slice file;
    if (!file_open(r, (struct segment_name){ INDEX_FILE }, &file, e))
        return false;
    return format_parse_index(file, &r->range) || damaged(r, "fails its check", e);
}

/* A crash can leave a segment that the index does not list yet, but never with a record in it. A
 * live writer lists a segment before filling it, so the index is read again after looking. */
static bool index_check_current(struct journal_reader *r, struct err *e) {
    uint64_t newest = r->range.newest;
    struct stat st;
    if (fstatat(r->dir_fd, segment_name(newest + 1).text, &st, 0) < 0 || st.st_size <= HEADER_BYTES)
        return true;
    return index_load(r, e) &&
           (r->range.newest > newest || damaged(r, "is older than the segments beside it", e));
}

static bool segment_open(struct journal_reader *r, uint64_t segment, struct journal_position *start,
                         struct err *e) {
    struct slice file;
    if (!file_open(r, segment_name(segment), &file, e))
        return false;
    if (!format_parse_header(file, start))
        return damaged(r, "has a header that fails its check", e);
    return start->segment == segment || damaged(r, "holds another segment", e);
}

static bool begin(struct journal_reader *r, struct err *e) {
    struct journal_position start;
    if (!r->one_segment && (!index_load(r, e) || !index_check_current(r, e)))
        return false;
    uint64_t segment = r->at.segment ? r->at.segment : r->range.oldest;
    if (segment < r->range.oldest || segment > r->range.newest)
        return damaged(r, "does not list the segment to start from", e);
    if (!segment_open(r, segment, &start, e))
        return false;
    if (!r->at.segment)
        r->at = start;
    return r->at.offset <= r->size || damaged(r, "ends before the place to start from", e);
}

static bool segment_advance(struct journal_reader *r, struct err *e) {
    struct journal_position start;
    if (!segment_open(r, r->at.segment + 1, &start, e))
        return false;
    if (!format_continues(&r->at, &start))
        return damaged(r, SEGMENT_OUT_OF_LINE, e);
    r->at = start;
    return true;
}

/* No whole record is left in this file. Only the newest segment may end so. */
static bool tail(struct journal_reader *r, struct err *e) {
    if (r->at.segment < r->range.newest && r->at.offset < r->size)
        return record_damaged(r, "is cut short", e);
    r->torn = r->size - r->at.offset;
    r->stopped = JOURNAL_END;
    return false;
}

/* After a power cut some filesystems keep a file's new size but show zeros for the data that was
 * lost. A frame that fails its check is such a tail if the file is all zeros from `offset`, which
 * the caller puts before at least eight bytes of the tag: no flipped byte can bring that about. */
static bool tail_if_blank(struct journal_reader *r, uint64_t offset, struct err *e) {
    struct slice part;
    for (; offset < r->size; offset += part.len) {
        if (!view(r, offset, READ_BYTES, &part, e))
            return false;
        for (size_t i = 0; i < part.len; i++)
            if (part.ptr[i])
                return record_damaged(r, "fails its check", e);
    }
    return tail(r, e);
}

static bool record_read(struct journal_reader *r, struct journal_record *out, struct err *e) {
    if (r->fd < 0 && !begin(r, e))
        return false;
    while (!r->one_segment && r->at.offset == r->size && r->at.segment < r->range.newest)
        if (!segment_advance(r, e))
            return false;

    struct slice frame;
    size_t frame_bytes;
    if (!view(r, r->at.offset, LENGTH_BYTES, &frame, e))
        return false;
    if (frame.len < LENGTH_BYTES)
        return tail(r, e);
    if (!format_parse_length(frame.ptr, &frame_bytes))
        return tail_if_blank(r, r->at.offset + LENGTH_BYTES, e);
    if (!view(r, r->at.offset, frame_bytes, &frame, e))
        return false;
    if (frame.len < frame_bytes)
        return tail(r, e);
    return format_parse_frame(frame, &r->at, out) ||
           tail_if_blank(r, r->at.offset + frame_bytes - TAG_BYTES / 2, e);
}

enum journal_step journal_next(struct journal_reader *r, struct journal_record *out,
                               struct err *e) {
    r->stopped = JOURNAL_FAILED;
    r->torn = 0;
    if (record_read(r, out, e))
        return JOURNAL_RECORD;
    drop_fd(&r->fd); /* The next call looks at the directory afresh. */
    return r->stopped;
}

enum journal_step reader_list(int dir_fd, struct segment_range *out, struct err *e) {
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(dir_fd, NULL);
    if (!index_load(r, e) || !index_check_current(r, e))
        return r->stopped;
    *out = r->range;
    return JOURNAL_END;
}

bool journal_reader_skip_dropped(struct journal_reader *r) {
    struct segment_range range = { 0 };
    struct err e;
    if (!r->at.segment || reader_list(r->dir_fd, &range, &e) != JOURNAL_END ||
        r->at.segment >= range.oldest)
        return false;
    r->at = (struct journal_position){ 0 };
    return true;
}

enum journal_step reader_check(int dir_fd, struct segment_range range, struct segment_extent *known,
                               struct err *e) {
    bool fresh = known->end.segment == 0;
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(dir_fd, &known->end);
    r->range = range;
    r->one_segment = true;
    if (!begin(r, e))
        return r->stopped;
    if (fresh)
        known->start = r->at;
    for (struct journal_record record; record_read(r, &record, e);)
        ;
    known->end = r->at;
    known->torn = r->torn;
    return r->stopped;
}
