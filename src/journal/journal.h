/* journal.h: an append-only, hash-chained sequence of opaque records, each with a time, kept in one
 * directory. docs/history.md gives the format. The caller keeps a second writer out. */
#pragma once

#include "base/err.h"
#include "journal/digest.h"

enum {
    JOURNAL_RECORD_MAX = 64 << 20,
    JOURNAL_SEGMENT_BYTES = 16 << 20, /* The usual size at which a new segment begins. */
};

/* A place between two records, and all that is needed to go on from there. */
struct journal_position {
    uint64_t segment, offset;
    uint64_t sequence; /* Of the record before, or 0. Records are numbered from 1. */
    int64_t time;      /* Of the record before, or 0. */
    unsigned char chain[DIGEST_BYTES];
};

/* Makes an empty journal in the directory, over whatever an interrupted call left there. */
MUST_USE bool journal_create(int dir_fd, struct err *e);

/* Reading changes nothing, holds one record at a time, and is safe beside a writer. A segment that
 * is dropped before the reader gets to it counts as missing. */
struct journal_reader;

struct journal_record {
    uint64_t sequence;
    int64_t time;
    struct slice bytes; /* Valid until the reader's next call. */
};

enum journal_step {
    JOURNAL_FAILED,  /* An I/O error, or a newer format. The journal may be sound. */
    JOURNAL_DAMAGED, /* Something is missing or has changed. */
    JOURNAL_END,     /* No more for now; a later call sees what has been appended since. */
    JOURNAL_RECORD,
};

/* Borrows the directory. A null `from` starts at the oldest record. */
MUST_USE struct journal_reader *journal_reader_new(int dir_fd, const struct journal_position *from);
void journal_reader_free(struct journal_reader *r);

/* Verifies and gives the next record. `e` names files relative to the directory. */
MUST_USE enum journal_step journal_next(struct journal_reader *r, struct journal_record *out,
                                        struct err *e);
struct journal_position journal_reader_position(const struct journal_reader *r);

/* After JOURNAL_DAMAGED: if a writer has dropped the reader's segment, moves the reader to the
 * oldest record that is left, and is true. */
bool journal_reader_skip_dropped(struct journal_reader *r);

/* After JOURNAL_END: how many bytes of an unfinished record follow the last whole one. */
uint64_t journal_reader_torn(const struct journal_reader *r);

/* Writing. Only journal_sync and journal_drop_before may be called while another thread uses the
 * journal. Once an append or a sync has failed, every later one fails with the same cause. */
struct journal;

/* Borrows the directory, and cuts off whatever follows `end`, which must be where a reader reached
 * JOURNAL_END. Null after an error. */
MUST_USE struct journal *journal_resume(int dir_fd, struct journal_position end,
                                        uint64_t segment_bytes, struct err *e);

/* On return the record survives the death of the process. A time earlier than the last record's is
 * raised to it. */
MUST_USE bool journal_append(struct journal *j, int64_t time, struct slice bytes, struct err *e);

/* The two halves of an append. A staged record has its place, but is written only by the next
 * flush or append, and no sync covers it until then. */
MUST_USE bool journal_stage(struct journal *j, int64_t time, struct slice bytes, struct err *e);
MUST_USE bool journal_flush(struct journal *j, struct err *e);

struct journal_position journal_end(const struct journal *j);
uint64_t journal_growth(const struct journal *j); /* Bytes added since journal_resume. */

/* Makes `oldest` the oldest segment, and deletes those before it. After a crash the journal is
 * whole, with or without them, and the next call deletes what was left. */
MUST_USE bool journal_drop_before(struct journal *j, uint64_t oldest, struct err *e);

/* On return the records up to `sequence` survive a power cut. Costs nothing if they already do.
 * JOURNAL_ALL stands for every record appended so far. */
#define JOURNAL_ALL UINT64_MAX
MUST_USE bool journal_sync(struct journal *j, uint64_t sequence, struct err *e);

void journal_close(struct journal *j); /* Does not sync. */

static inline void drop_journal_reader(struct journal_reader **r) {
    journal_reader_free(*r);
}
