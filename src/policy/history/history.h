/* history.h: keeps the engine and the journal in step. Every event that the engine sees is then
 * appended, and a new run shows the engine the journal again. Not thread-safe. */
#pragma once

#include "base/decimal.h"
#include "journal/snapshot.h"
#include "journal/survey.h"
#include "policy/box_dir.h"
#include "policy/clock.h"
#include "policy/entry.h"
#include "policy/history/limits.h"
#include "policy/history/obligations.h"
#include "policy/history/pending.h"

/* All borrowed. */
struct history_setup {
    const struct dw_policy *policy;
    struct slice policy_text, action_schema;
    const struct gateway_config *gateway; /* Its fields. */
    const char *home;                     /* The policy's `cwd` literals depend on it. */
    int dir_fd;
    const char *path; /* Of the directory, for messages. */
    struct history_limits limits;
};

struct history {
    struct history_setup setup;
    struct dw_engine *engine;
    struct journal *journal;
    struct run_clock clock;
    struct pending pending;
    struct obligations obligations;
    uint64_t watched; /* The last record whose event some rule could match. */

    struct survey survey;
    uint64_t surveyed_bytes, dropped_bytes; /* At the start of the run, and since. */

    struct snapshot restored; /* Where the engine gets its pages. */
    uint64_t pages_read;
    uint64_t unsaved_bytes;  /* What a start would now have to replay. */
    uint64_t snapshot_bytes; /* The size of the latest snapshot. */

    struct arena scratch;
    struct buf encoded;
};

#define HISTORY_CLOSED ((struct history){ .restored.fd = -1 })

/* A format for the path and the cause. */
#define HISTORY_DAMAGED "the history in %s is damaged: %s; " BOX_DIR_REMEDY

/* Verifies the journal and recovers the engine. Only then does it change the journal: it drops a
 * torn tail, with a warning, and gives an outcome to each permit that the last run left open.
 * Complaints are placed `at`. */
MUST_USE bool history_open(struct history *h, const struct history_setup *setup, struct span at,
                           struct diags *d);
void history_close(struct history *h);

/* Whether the journal is at its cap. Only requests need heed it. */
bool history_is_full(const struct history *h);

/* An event as the engine takes it. It points into itself, so it must stay where it is. */
struct shown {
    struct dw_event event;
    struct dw_field fields[5];
    struct decimal request_id;
};

void history_shape(struct shown *s, const struct event *event, int64_t time);

/* The event of the tool's own action, for one that has a tool part. `context` may be null, and
 * otherwise is what a decision sees in place of the arguments. It must last as long as `s`. */
void history_shape_tool(struct shown *s, const struct event *event, int64_t time,
                        const struct dw_value *context);

/* Shapes a request that is to be decided now without being observed. */
void history_shape_supposed(struct history *h, struct shown *s, const struct event *event,
                            int64_t now);

/* Where to leave what the engine needs in order to overlook an event later. */
struct keeping {
    struct arena *arena;
    const struct dw_receipt **receipt;
};

#define NOT_KEPT ((struct keeping){ 0 })

/* Says where to keep the receipt of each event that is replayed. */
struct history_keeper {
    struct keeping (*keep)(void *context, const struct event *event);
    void *context;
};

/* Puts an engine for another policy in place, which has seen what a start would show it. Flush the
 * journal first. After a failure nothing has changed. */
MUST_USE bool history_adopt(struct history *h, const struct history_setup *setup,
                            struct history_keeper keeper, struct err *e);

/* Numbers a request, shows it to the engine and, if `decision` is not null, decides it. Call
 * history_stage_request next. */
void history_observe_request(struct history *h, struct event *event, int64_t time,
                             struct keeping keeping, struct dw_decision *decision);

/* Then shows and decides the tool part, which the request has gained since. */
struct dw_decision history_observe_tool(struct history *h, const struct event *event, int64_t time,
                                        const struct dw_value *context);

/* What these three stage is written by the next journal_flush or append. */
MUST_USE bool history_stage_request(struct history *h, const struct decided_request *d,
                                    int64_t time, struct err *e);

/* Also shows the engine the ::response or the ::error. */
MUST_USE bool history_stage_outcome(struct history *h, const struct event *event, int64_t time,
                                    struct keeping keeping, struct err *e);

/* Says that a permit turned out to have no outcome of its own. */
MUST_USE bool history_stage_no_outcome(struct history *h, uint64_t request, struct err *e);

/* Gives every open permit an unsure ::response. */
MUST_USE bool history_record_lost(struct history *h, int64_t time, struct err *e);

/* Shows and appends the `obligation:missed` of that id. */
MUST_USE bool history_record_miss(struct history *h, struct slice id, int64_t time, struct err *e);

/* No permit may be open at either end of a run. */
MUST_USE bool history_record_run(struct history *h, enum entry_kind kind, const char *run_id,
                                 struct err *e);

/* False once a page of the snapshot has proved bad. The snapshot is then removed. */
MUST_USE bool history_is_sound(struct history *h, struct err *e);

/* For the other files of this folder. */
void history_observe(struct history *h, const struct event *event, int64_t time, uint64_t sequence,
                     struct keeping keeping);
MUST_USE bool history_append(struct history *h, int64_t time, struct err *e); /* h->encoded. */
MUST_USE bool history_pending_event(struct arena *a, const struct pending_request *r,
                                    struct event *out, struct err *e);
int64_t history_time_before(int64_t now, int64_t seconds);
