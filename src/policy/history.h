/* history.h: keeps the engine and the journal in step. Every event that the engine sees is then
 * appended, and a new run shows the engine the journal again. Not thread-safe. */
#pragma once

#include "dogwood/engine.h"
#include "journal/journal.h"
#include "policy/clock.h"
#include "policy/event.h"

/* Zeroed memory may be closed. */
struct history {
    struct dw_engine *engine;
    struct journal *journal;
    struct run_clock clock;
    uint64_t watched; /* The last record whose event some rule could match. */
    struct buf encoded;
};

/* Verifies the whole journal, and changes it only to drop a torn tail, of which it warns. Borrows
 * the policy and the directory, which complaints call `path` and place `at`. */
MUST_USE bool history_open(struct history *h, const struct dw_policy *policy, int journal_fd,
                           const char *path, struct span at, struct diags *d);
void history_close(struct history *h);

/* The number that the next record will get. */
uint64_t history_next(const struct history *h);

/* Shows the engine the event of the next record. The result lives in `a`, for dw_engine_decide. */
struct dw_event history_observe(struct history *h, struct arena *a, const struct event *event,
                                int64_t time);
MUST_USE bool history_append(struct history *h, const struct dw_value *entry, int64_t time,
                             struct err *e);
