/* entry.h: what a box keeps in each record of its journal: one self-describing value, a record
 * whose members docs/history.md lists. Released journals must stay readable, so a member, a kind or
 * a tag may be added, but never changed. */
#pragma once

#include "policy/event.h"
#include "policy/verdict.h"

enum { ENTRY_DEPTH_MAX = 32 };

enum entry_kind {
    ENTRY_UNKNOWN,
    ENTRY_REQUEST,
    ENTRY_RESPONSE,
    ENTRY_ERROR,
    ENTRY_OPEN,   /* A copy of a permitted request that still awaits its outcome. */
    ENTRY_CLOSED, /* A permitted request turned out to have no outcome of its own. */
    ENTRY_EXPIRY,
    ENTRY_START,
    ENTRY_STOP,
    ENTRY_HELD, /* A request waits for the operator. It is no event. */
    ENTRY_RELOAD,
};

struct decided_request {
    const struct event *event;
    const struct verdict *verdict;
    const char *caller; /* May be null. */
    bool granted, has_outcome;
};

/* Each replaces what `out` holds with one entry. */
void entry_of_decision(struct buf *out, const struct decided_request *d);
void entry_of_hold(struct buf *out, const struct decided_request *d, const char *id);
void entry_of_outcome(struct buf *out, const struct event *event);
void entry_of_open_permit(struct buf *out, const struct event *asked);
void entry_of_closing(struct buf *out, uint64_t request);
void entry_of_expiry(struct buf *out, uint64_t last_dropped);
void entry_of_run(struct buf *out, enum entry_kind kind, const char *run_id, int64_t wall_clock);

void entry_extend(struct buf *entry, const char *name, struct dw_value value); /* By one member. */
void entry_encode(struct buf *out, const struct dw_value *v);

/* What the history needs of an entry. */
struct entry {
    enum entry_kind kind;
    struct event event; /* As much of one as the kind has. */
    bool awaits_outcome;
};

/* Both distrust `bytes`, and borrow from them. */
MUST_USE bool entry_decode(struct arena *a, struct slice bytes, struct dw_value *entry);
MUST_USE bool entry_read(struct arena *a, struct slice bytes, struct entry *out);

static inline bool entry_is_event(const struct entry *entry) {
    return entry->kind >= ENTRY_REQUEST && entry->kind <= ENTRY_ERROR;
}
