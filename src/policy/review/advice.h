/* advice.h: from what a box refused by default to the rules that would allow it. docs/log.md says
 * how far each refusal is generalised. */
#pragma once

#include "policy/review/draft.h"
#include "policy/review/retrial.h"

enum omission {
    OMIT_SECRET,
    OMIT_FORBIDDEN,
    OMIT_CONDITIONAL,
    OMIT_UNSPELLABLE,
    OMIT_TOO_MANY,
    OMISSIONS
};

/* Zeroed memory is empty. */
struct advice {
    struct draft draft;
    struct {
        uint64_t count;
        const char *first; /* Its action and subject. Inert. */
    } omitted[OMISSIONS];
};

const char *omission_reason(enum omission why);

/* Reads the whole journal, and gives JOURNAL_END when all is well. */
MUST_USE enum journal_step advice_take(struct advice *out, struct retrial *r, struct err *e);
void advice_free(struct advice *a); /* Fits SCOPED. */
