/* report.h: what `box doctor` found, and its two printed forms. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

struct remedy {
    const char *cause, *fix;
};

struct check {
    const char *name;
    bool ok;
    const char *detail; /* What it gives, or else what happened when it was tried. */
    struct remedy *remedies;
    size_t remedy_count;
};

struct report {
    struct arena arena;
    struct check *checks;
    size_t count;
    const char *isolation; /* What a box gets here, or null if none can run. */
    bool must_be_named;    /* The default, "auto", does not arrive at it. */
};

/* Copies `detail`. */
void report_check(struct report *r, const char *name, bool ok, const char *detail);

/* For the last check. Borrows both texts. */
void report_remedy(struct report *r, const char *cause, const char *fix);

void report_add_text(struct buf *out, const struct report *r);
void report_add_json(struct buf *out, const struct report *r);
