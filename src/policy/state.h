/* state.h: the inside of a policy and of a permit, for the files that decide. */
#pragma once

#include "base/lock.h"
#include "policy/epoch.h"
#include "policy/history/history.h"
#include "policy/holds/consent.h"
#include "policy/misses.h"
#include "policy/policy.h"
#include "policy/scribe.h"
#include "policy/tools/gate.h"
#include "policy/turns.h"

#include <sys/queue.h>

/* What one reload leaves until the run ends, since permits and records borrow from rules. */
struct edition {
    struct edition *earlier;
    struct arena arena;
    struct source source; /* That it read. */
    struct rules rules;   /* That it replaced. */
};

void editions_free(struct edition *latest);

struct policy {
    const struct config *config;

    /* A reload changes these under the lock, on the docket's thread. */
    struct rules rules;
    struct edition *editions;
    bool looks_back[ACTIONS]; /* Whether history can bear on the action's verdicts. */
    bool permits_can_lapse;   /* It can for some action that leaves the machine. */
    bool asks[ACTIONS];       /* Whether an `@ask` rule can hold it. */
    unsigned needs;

    struct box_dir dir;
    struct scribe *scribe;
    struct buf run_id;
    char *journal_path, *full_reason;
    struct roster *rosters; /* By server. They belong to the docket's thread. */

    pthread_mutex_t upkeep_lock; /* Taken before `lock`. */

    pthread_mutex_t lock; /* Guards what follows. Never held to sync, except to start a segment. */
    struct history history;
    struct epoch epoch;
    struct arena scratch;
    policy_witness *witness;
    void *witness_context;
    struct misses misses;
    struct turns turns;
    TAILQ_HEAD(, hold) holds; /* Those that are open, oldest first. */
    size_t hold_count;
    bool failed;
    struct err failure;
};

/* One request on its way to a verdict and, if that permits it, to an outcome. */
struct permit {
    struct arena arena; /* Owns everything here, itself included. */
    enum action action;
    bool granted, has_outcome, withheld;
    bool leaves;               /* What it permits may leave the machine. */
    unsigned lacks;            /* What it could not give a rule that needed it. */
    bool native;               /* It launches a tool whose traffic is not decided. */
    const char *gate, *reason; /* Set if a fixed check has already refused it. */
    const char *caller, *note;
    struct trace_context trace;
    struct event event;
    struct slice subject;
    struct verdict verdict;
    int64_t decided_at; /* By the wall clock. */
    bool unlogged;

    struct tool_gate *tool_gate;      /* Of a tools/call; otherwise null. */
    bool by_tool_gate;                /* It is denied there. */
    const struct dw_value *arguments; /* Its asker's, until permit_keep_arguments. */

    struct hold *hold;  /* The latest, or null. */
    const char *unheld; /* Why it cannot be held, or null. */
    struct consent consent;
    bool superseded; /* It was held, and the same request has taken over its answer. */

    const struct petition *call; /* Only to tell one system call from another. */
    LIST_ENTRY(permit) turn;

    bool keeps_receipts;
    const struct dw_receipt *asked, *settled; /* Null for an event that no rule watches. */
};

#define UNFIT_FOR_RELOAD \
    "began before the policy was reloaded, without the size or the address that a rule now " \
    "reads; try again"

struct permit *permit_new(const struct policy *p, const struct request *r); /* Borrows nothing. */
void permit_free(struct permit *q);

static inline bool permit_is_given(const struct permit *q) {
    return q->verdict.cause == CAUSE_PERMITTED;
}

/* Makes an undecided request ready for the present rules. On the docket's thread. */
void permit_fit_rules(const struct policy *p, struct permit *q);

/* For a request that is going to wait. */
void permit_keep_arguments(struct permit *q);

/* The request with its tool part, which it gains only when it is decided. */
struct event permit_whole_request(const struct permit *q);

/* All the rest need the lock. A decision takes `now` from misses_catch_up once, for its trials and
 * its verdict. Otherwise an event could expire between them, and a request that no trial held back,
 * because it was going to be denied, would be permitted with no regard for those in flight. */

void policy_study_rules(struct policy *p); /* Sets the members that follow from `rules`. */

/* Judges, writes and logs. */
void permit_decide(struct policy *p, struct permit *q, int64_t now);

/* Puts the request in the history, with its verdict, and stages its record. */
void permit_judge(struct policy *p, struct permit *q, int64_t now);

/* The same for its outcome. */
bool permit_settle(struct policy *p, struct permit *q, struct outcome outcome);

/* Once recording has failed, no verdict stands. A permit that the journal already shows is closed
 * with an ::error, if that can still be written. */
void permit_deny_if_failed(struct policy *p, struct permit *q);

/* Advances the epoch if a watched event has come since. Call it before the lock is let go, and so
 * before any effect of the event. */
void policy_announce_change(struct policy *p, uint64_t watched_before);

void policy_log(struct policy *p, const struct decided *d); /* Does not flush. */
struct decided permit_decided(const struct permit *q);

bool policy_record_run(struct policy *p, enum entry_kind kind);
void policy_tell(struct policy *p, struct slice text);       /* The operator and the agent. */
bool policy_log_control(struct policy *p, struct control c); /* Flushes. */

bool policy_write(struct policy *p); /* Puts what is staged in the journal. */
void policy_flush_log(struct policy *p);

/* Lets go of the lock meanwhile, so that other decisions do not wait for the disk. */
void policy_sync(struct policy *p, uint64_t sequence);

/* Both are false, and keep the first cause. From here on every request is denied. */
bool policy_stop(struct policy *p, const struct err *e);
bool policy_fail(struct policy *p, const char *file, struct err *e);
