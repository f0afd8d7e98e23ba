/* pending.h: the permitted requests that the journal shows no outcome for yet. */
#pragma once

#include "base/wire.h"

struct pending_request {
    uint64_t request;
    uint64_t recorded_at; /* The latest record that holds it. */
    char *entry;          /* A copy of that record; null in a slot that has been settled. */
    size_t entry_len;
};

/* Zeroed memory is an empty set. */
struct pending {
    struct pending_request *slots; /* By request. */
    size_t count, cap, settled;
};

/* Copies the entry. Replaces what is held for that request. */
void pending_add(struct pending *p, uint64_t request, uint64_t recorded_at, struct slice entry);
bool pending_has(const struct pending *p, uint64_t request);
void pending_settle(struct pending *p, uint64_t request); /* May move the slots. */

/* Gives the first request after number `after`, or null. */
const struct pending_request *pending_next(const struct pending *p, uint64_t after);

void pending_save(const struct pending *p, struct buf *out);
void pending_restore(struct pending *p, struct wire *in);
void pending_free(struct pending *p); /* Leaves it empty. */
