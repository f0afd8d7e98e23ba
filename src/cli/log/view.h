/* view.h: entries of the journal as lines, for people or as JSON. Hostile text comes out inert. */
#pragma once

#include "policy/review/past.h"

enum colour { COLOUR_NONE, COLOUR_DIM, COLOUR_GREEN, COLOUR_RED, COLOUR_YELLOW };

/* Standard output, buffered. */
struct view {
    struct buf text;
    bool json, coloured;
    bool over;  /* It takes no more. */
    int status; /* To exit with. A reader that has left is no failure. */
};

MUST_USE struct view view_open(bool json);
void view_close(struct view *v); /* Does not flush. Fits SCOPED. */

void view_end_line(struct view *v);
void view_flush(struct view *v);
void view_wait(struct view *v, int milliseconds); /* Less, if the reader leaves. */

/* Flushes, prints `e` unless `step` is the end, and gives the status to exit with. */
MUST_USE int view_finish(struct view *v, enum journal_step step, const struct err *e);

/* For people: the time, a word in a column of `width`, and what the entry is about. */
void view_begin_line(struct view *v, struct past *p, const struct moment *m, enum colour colour,
                     const char *word, int width);
void view_add_remark(struct view *v, struct slice remark); /* If it is not empty. */

/* As JSON: begins an object with `time`, `action`, `subject`, `verdict`, `rule` and `record`. */
void view_begin_object(struct view *v, struct past *p, const struct moment *m, struct slice verdict,
                       struct slice rule);
void view_add_string(struct view *v, const char *name, struct slice text);
void view_add_member(struct view *v, const struct moment *m, const char *name); /* If present. */
