/* retrial.h: decides a box's recorded requests again, under another policy. Rules see the past as
 * it was recorded, not as it would have been under them. */
#pragma once

#include "policy/review/past.h"

enum ruling_kind { RULING_DENY, RULING_PERMIT, RULING_ASK };

const char *ruling_name(enum ruling_kind kind);

/* Lasts as long as its moment. */
struct rehearing {
    enum ruling_kind was, now;
    struct slice was_rule, rule;
    bool stands;       /* No rule decided it, so it was not tried again. */
    bool by_default;   /* It is now denied because nothing matches. */
    const char *doubt; /* Why the journal cannot show that `now` is right; or null. */
};

struct retrial {
    const struct config *config;
    const struct rules *rules;
    struct past past;
    struct dw_engine *engine;
    bool has_gap;     /* Some records have expired. */
    int64_t gap_time; /* Of the first one after them. */
};

/* Borrows both. */
MUST_USE struct retrial retrial_open(const struct config *c, const struct rules *rules);
void retrial_close(struct retrial *r); /* Fits SCOPED. */

/* As past_next, but gives only requests, each once. */
MUST_USE enum journal_step retrial_next(struct retrial *r, struct moment *m, struct rehearing *out,
                                        struct err *e);
