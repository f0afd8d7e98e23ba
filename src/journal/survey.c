#include "journal/survey.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/durable.h"
#include "journal/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#define MAGIC SLICE("BOXWOODV1")

enum { CACHE_MAX = 16 << 20, COARSEST_TICK_SECONDS = 2 };

static uint64_t nanoseconds(struct timespec t) {
    return (uint64_t)t.tv_sec * 1000000000 + (uint64_t)t.tv_nsec;
}

static struct file_stamp stamp_of(int dir_fd, uint64_t segment) {
    struct stat st;
    if (fstatat(dir_fd, segment_name(segment).text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct file_stamp){ 0 };
    return (struct file_stamp){ (uint64_t)st.st_size, st.st_ino, nanoseconds(st.st_mtim),
                                nanoseconds(st.st_ctim) };
}

/* File times advance in ticks, so a write in the same tick as the last one would leave them as they
 * are. Setting the modification time back by a tick makes sure that the next write moves it. */
static struct file_stamp stamp_take(int dir_fd, uint64_t segment) {
    struct file_stamp stamp = stamp_of(dir_fd, segment);
    time_t safe = (time_t)(stamp.changed / 1000000000) - COARSEST_TICK_SECONDS;
    if ((time_t)(stamp.modified / 1000000000) <= safe)
        return stamp;
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = safe } };
    if (utimensat(dir_fd, segment_name(segment).text, times, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct file_stamp){ 0 };
    return stamp_of(dir_fd, segment);
}

static struct surveyed *add_segment(struct survey *s) {
    s->segments = xgrow(s->segments, s->count, &s->cap, sizeof *s->segments);
    s->segments[s->count] = (struct surveyed){ 0 };
    return &s->segments[s->count++];
}

void survey_free(struct survey *s) {
    free(s->segments);
    *s = (struct survey){ 0 };
}

/* Leaves `cached` empty unless the file is whole. */
static void cache_load(struct survey *cached, int dir_fd) {
    SCOPED(buf_free) struct buf file = { 0 };
    unsigned char chain[DIGEST_BYTES] = { 0 };
    if (!read_file(dir_fd, SURVEY_FILE, CACHE_MAX, &file) ||
        !digest_tag_holds(buf_slice(&file), chain))
        return;
    struct wire in = { .rest = { file.ptr, file.len - TAG_BYTES } };
    if (!slice_skip(&in.rest, MAGIC))
        return;
    cached->uptime = (int64_t)wire_u64(&in, INT64_MAX / 2);
    cached->boot_time = wire_i64(&in);
    while (in.rest.len) {
        struct surveyed *segment = add_segment(cached);
        segment->extent.start = format_get_position(&in);
        segment->extent.end = format_get_position(&in);
        segment->stamp.size = wire_u64(&in, UINT64_MAX);
        segment->stamp.inode = wire_u64(&in, UINT64_MAX);
        segment->stamp.modified = wire_u64(&in, UINT64_MAX);
        segment->stamp.changed = wire_u64(&in, UINT64_MAX);
        segment->uptime = (int64_t)wire_u64(&in, (uint64_t)cached->uptime);
    }
    if (!wire_done(&in) || cached->boot_time < 0)
        survey_free(cached);
}

/* Written in place and never synced: one that a crash tears fails its check. */
void survey_save(const struct survey *s) {
    if (s->count == 1 && !s->segments[0].stamp.size)
        return;
    SCOPED(buf_free) struct buf file = { 0 };
    unsigned char chain[DIGEST_BYTES] = { 0 };
    buf_add(&file, MAGIC);
    wire_put_u64(&file, (uint64_t)s->uptime);
    wire_put_i64(&file, s->boot_time);
    for (size_t i = 0; i < s->count; i++) {
        const struct surveyed *segment = &s->segments[i];
        format_put_position(&file, &segment->extent.start);
        format_put_position(&file, &segment->extent.end);
        wire_put_u64(&file, segment->stamp.size);
        wire_put_u64(&file, segment->stamp.inode);
        wire_put_u64(&file, segment->stamp.modified);
        wire_put_u64(&file, segment->stamp.changed);
        wire_put_u64(&file, (uint64_t)segment->uptime);
    }
    digest_add_tag(&file, 0, chain);
    SCOPED(drop_fd)
    int fd = openat(s->dir_fd, SURVEY_FILE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && (!write_all(fd, file.ptr, file.len) || ftruncate(fd, (off_t)file.len) < 0))
        unlinkat(s->dir_fd, SURVEY_FILE, 0);
}

/* If the machine has started again unnoticed, even more time has passed than this counts. */
void survey_keep_time(struct survey *s, int64_t boot_time) {
    if (boot_time < 0)
        return;
    s->uptime += boot_time >= s->boot_time ? boot_time - s->boot_time : boot_time;
    s->boot_time = boot_time;
}

/* Verifies the oldest segment of `range` into `segment`, from the end of `known` on. The stamp is
 * taken first, so that it never vouches for a write that came after the reading. */
static enum journal_step verify(struct survey *s, struct surveyed *segment,
                                struct segment_range range, struct segment_extent known,
                                bool stamped, struct err *e) {
    struct file_stamp stamp =
        stamped ? stamp_take(s->dir_fd, range.oldest) : (struct file_stamp){ 0 };
    enum journal_step step = reader_check(s->dir_fd, range, &known, e);
    if (step != JOURNAL_END)
        return step;
    if (!format_continues(&known.end, &segment->extent.end))
        segment->uptime = s->uptime;
    segment->extent = known;
    segment->stamp = stamp;
    return JOURNAL_END;
}

static bool is_unchanged(int dir_fd, const struct surveyed *segment) {
    const struct journal_position *end = &segment->extent.end;
    struct file_stamp now = stamp_of(dir_fd, end->segment);
    return now.size && now.size == end->offset && memcmp(&now, &segment->stamp, sizeof now) == 0;
}

static enum journal_step check_in_line(const struct survey *s, struct err *e) {
    const struct journal_position *start = &survey_newest(s)->start;
    if (s->count == 1 || format_continues(&s->segments[s->count - 2].extent.end, start))
        return JOURNAL_END;
    err_format(e, "%s " SEGMENT_OUT_OF_LINE, segment_name(start->segment).text);
    return JOURNAL_DAMAGED;
}

static const struct surveyed *find(const struct survey *s, uint64_t segment) {
    uint64_t index = s->count ? segment - s->segments[0].extent.start.segment : 0;
    return index < s->count ? &s->segments[index] : NULL;
}

enum journal_step survey_take(struct survey *s, int dir_fd, int64_t boot_time, struct err *e) {
    SCOPED(survey_free) struct survey cached = { 0 };
    cache_load(&cached, dir_fd);
    survey_keep_time(&cached, boot_time);
    *s = (struct survey){ dir_fd, .uptime = cached.uptime, .boot_time = cached.boot_time };

    struct segment_range rest;
    enum journal_step step = reader_list(dir_fd, &rest, e);
    for (; step == JOURNAL_END && rest.oldest <= rest.newest; rest.oldest++) {
        const struct surveyed *before = find(&cached, rest.oldest);
        struct surveyed *segment = add_segment(s);
        if (before)
            *segment = *before;
        if (!before || !is_unchanged(dir_fd, segment))
            step = verify(s, segment, rest, (struct segment_extent){ 0 }, rest.oldest < rest.newest,
                          e);
        if (step == JOURNAL_END)
            step = check_in_line(s, e);
    }
    return step;
}

enum journal_step survey_catch_up(struct survey *s, uint64_t newest, struct err *e) {
    enum journal_step step = JOURNAL_END;
    while (step == JOURNAL_END && survey_newest(s)->start.segment < newest) {
        struct surveyed *filled = &s->segments[s->count - 1];
        struct segment_range rest = { filled->extent.start.segment, newest };
        step = verify(s, filled, rest, (struct segment_extent){ 0 }, true, e);
        if (step == JOURNAL_END)
            step = check_in_line(s, e);
        if (step != JOURNAL_END)
            break;
        struct journal_position start = filled->extent.end;
        start.segment++;
        start.offset = HEADER_BYTES;
        *add_segment(s) = (struct surveyed){ { start, start, 0 }, .uptime = s->uptime };
    }
    return step;
}

enum journal_step survey_finish(struct survey *s, uint64_t trust_from, struct err *e) {
    struct surveyed *last = &s->segments[s->count - 1];
    struct segment_extent known = last->extent;
    uint64_t segment = known.start.segment;
    last->stamp = (struct file_stamp){ 0 };
    if (stamp_of(s->dir_fd, segment).size < trust_from)
        return JOURNAL_END;
    if (known.end.offset < trust_from)
        known = (struct segment_extent){ 0 };
    return verify(s, last, (struct segment_range){ segment, segment }, known, true, e);
}

void survey_forget(struct survey *s, size_t count) {
    s->count -= count;
    memmove(s->segments, s->segments + count, s->count * sizeof *s->segments);
}

/* The tag that ends a record is the start of the chain's value there. */
bool survey_holds(const struct survey *s, const struct journal_position *at) {
    const struct surveyed *segment = find(s, at->segment);
    if (!segment || at->offset < HEADER_BYTES || at->offset > segment->extent.end.offset)
        return false;
    if (at->offset == HEADER_BYTES)
        return format_continues(&segment->extent.start, at);
    unsigned char tag[TAG_BYTES];
    SCOPED(drop_fd)
    int fd = openat(s->dir_fd, segment_name(at->segment).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && read_exactly(fd, at->offset - TAG_BYTES, tag, sizeof tag) &&
           memcmp(tag, at->chain, sizeof tag) == 0;
}
