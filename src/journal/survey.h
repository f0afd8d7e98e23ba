/* survey.h: which segments a journal has, and that each is sound, without reading them all at every
 * start. A file beside the journal remembers how each segment's inode looked when its bytes were
 * last verified, and one that looks different is verified again. That file is only a cache.
 *
 * The calls that verify give JOURNAL_END when all is well. Not thread-safe. */
#pragma once

#include "journal/journal.h"

#define SURVEY_FILE "verified"

struct segment_extent {
    struct journal_position start, end;
    uint64_t torn; /* Bytes of an unfinished record after `end`. */
};

/* Any write to a file changes its stamp. No file has a stamp of zeros. */
struct file_stamp {
    uint64_t size, inode, modified, changed;
};

struct surveyed {
    struct segment_extent extent;
    struct file_stamp stamp;
    int64_t uptime; /* The survey's, when it first saw the segment end where it does. */
};

/* Zeroed memory may be freed. */
struct survey {
    int dir_fd;
    struct surveyed *segments; /* Oldest first; at least one. The last may have grown since. */
    size_t count, cap;

    /* Nanoseconds that have certainly passed since the first survey, whatever the wall clock did.
     */
    int64_t uptime, boot_time;
};

/* Borrows the directory. `boot_time` is the time since the machine started. Changes no file's
 * content. */
MUST_USE enum journal_step survey_take(struct survey *s, int dir_fd, int64_t boot_time,
                                       struct err *e);
void survey_free(struct survey *s);

void survey_keep_time(struct survey *s, int64_t boot_time);

/* Reads back each segment that a writer has filled before `newest`. Safe beside that writer. */
MUST_USE enum journal_step survey_catch_up(struct survey *s, uint64_t newest, struct err *e);

/* Once the writer has synced and stopped: reads back what it added to the newest segment. One of
 * less than `trust_from` bytes is cheap to verify, and will be verified whole at the next start. */
MUST_USE enum journal_step survey_finish(struct survey *s, uint64_t trust_from, struct err *e);

/* Writes the cache, if it would spare any work. A failure costs only time, so it is ignored. */
void survey_save(const struct survey *s);

void survey_forget(struct survey *s, size_t count); /* The oldest, once they have been dropped. */

/* Whether `at` is a place in this very journal. */
bool survey_holds(const struct survey *s, const struct journal_position *at);

static inline const struct segment_extent *survey_newest(const struct survey *s) {
    return &s->segments[s->count - 1].extent;
}
