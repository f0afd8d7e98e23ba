/* past.h: a box's journal, for the commands that only look at it. Takes no lock, changes nothing,
 * holds one entry at a time, and is safe beside a run. All that an entry holds is hostile. */
#pragma once

#include "journal/journal.h"
#include "policy/entry.h"

/* Valid until the next call of past_next. */
struct moment {
    uint64_t number; /* Of its record. */
    int64_t time;
    uint64_t expired; /* How many records just before it have been dropped unread. */
    struct entry entry;
    struct dw_value members;
};

struct past {
    char *private_path, *path; /* The second is the journal's. */
    int fd;                    /* -1 while the box has not run. */
    struct journal_reader *reader;
    uint64_t last;      /* The number of the last record read. */
    struct arena arena; /* Lasts as long as the moment, and is the caller's to use too. */
};

/* The box need not exist yet. */
MUST_USE struct past past_of(const struct config *c);
void past_close(struct past *p); /* Fits SCOPED. */

/* After JOURNAL_END, a later call gives what has been recorded since, even by a new box that has
 * taken the directory's name. `e` is fit to be printed. */
MUST_USE enum journal_step past_next(struct past *p, struct moment *out, struct err *e);

static inline bool past_exists(const struct past *p) {
    return p->fd >= 0;
}

/* Each is empty, or false, if the entry lacks the member. moment_rule is the first of a list. */
struct slice moment_string(const struct moment *m, const char *name);
struct slice moment_rule(const struct moment *m, const char *list);
bool moment_is(const struct moment *m, const char *name, const char *text);
