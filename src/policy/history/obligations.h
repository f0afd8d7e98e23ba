/* obligations.h: which of a policy's obligations are open in the run at hand. All of it follows
 * from the journal's entries, misses included, so a replay gives what the run itself had.
 *
 * However many are open under one id, two times are kept. A miss stands for all that are open, but
 * the newest keeps its own deadline if that is still to come. So each that is not met in time has a
 * miss between its opening and its deadline, and no window holds more than two. */
#pragma once

#include "base/wire.h"
#include "dogwood/obligation.h"
#include "policy/entry.h"

struct debt {
    bool open;
    bool exempt;            /* The run that was replayed ended without this obligation. */
    int64_t oldest, newest; /* When those were opened that no miss has yet settled. */
};

/* Zeroed memory has no obligations. */
struct obligations {
    const struct dw_policy *policy;
    struct debt *debts; /* By obligation. */
    size_t count;
};

void obligations_reset(struct obligations *o, const struct dw_policy *policy); /* Borrows it. */
void obligations_free(struct obligations *o);

void obligations_observe(struct obligations *o, const struct dw_event *event);

/* Nothing stays open from one run to the next. */
void obligations_close_all(struct obligations *o);

/* Adds the ids to the entry of a start or a reload. */
void obligations_add_ids(const struct obligations *o, struct arena *scratch, struct buf *entry);

/* Hears of each past entry, for the bounds of runs and what each policy had. `bytes` is what it was
 * read from. */
void obligations_replay(struct obligations *o, struct arena *scratch, const struct entry *entry,
                        struct slice bytes);

bool obligations_is_overdue(const struct obligations *o, size_t number, int64_t now);

void obligations_save(const struct obligations *o, struct buf *out);
void obligations_restore(struct obligations *o, struct wire *in);
