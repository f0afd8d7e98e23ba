/* adopt.h: carries a docket's tickets over to a reloaded policy. Needs the policy's lock, and that
 * nothing awaits a commit. */
#pragma once

#include "policy/docket/docket.h"
#include "policy/history/history.h"

/* Gathers, from history_adopt, what the new engine knows each ticket's events by. */
struct docket_receipts {
    struct renewal *items;
    size_t count;
};

MUST_USE struct docket_receipts docket_receipts_new(struct docket *d);
struct history_keeper docket_receipts_keeper(struct docket_receipts *r);
void docket_receipts_free(struct docket_receipts *r);

/* Once the new rules are in place. */
void docket_adopt(struct docket *d, const struct docket_receipts *r);
