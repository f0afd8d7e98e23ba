/* docket.h: decisions about what leaves the machine, and MCP calls. Unlike policy_ask, a docket
 * keeps limits exact among parallel requests, says whether a permit still holds, and records in
 * batches.
 *
 * Each call that takes a `tag` gets one ruling under it, and only from docket_commit, once all that
 * the ruling rests on is recorded. Limits are exact among the requests of one docket. Not
 * thread-safe, though other threads may use the policy meanwhile. */
#pragma once

#include "policy/policy.h"

enum {
    DOCKET_WAITING_MAX = 4096, /* A request that would wait behind this many is denied. */
    DOCKET_WAIT_SECONDS = 30,
    DOCKET_RELIES_MAX = 3,
    DOCKET_OVERLOOKED_MAX = 1024, /* The latest denials, which take no permit away. */
};

struct docket;
struct event;
struct ticket; /* A permit that a docket gave. */

struct tag {
    void *asker;
    uint64_t number;
};

struct reliance {
    struct ticket *on[DOCKET_RELIES_MAX];
    size_t count;
};

struct ruling {
    bool yes;                   /* Permitted, recorded or still holding. */
    bool stale;                 /* Not so, because a permit that was relied on no longer holds. */
    bool by_tool_gate;          /* A tools/call was denied by the tool's own action. */
    const struct event *denied; /* The request, for a denial that is in the records. */
    struct ticket *ticket;      /* Of a permitted request: report it, then release it. */
    uint64_t epoch;             /* The one in which it was true. */
    struct slice text;          /* The denial text. Borrowed. */
};

/* May call docket_release, and nothing else. */
typedef void docket_ruled(struct tag tag, const struct ruling *ruling);

MUST_USE struct docket *docket_new(struct policy *p, docket_ruled *ruled);

/* First drop what waits, report and release every ticket, and commit. */
void docket_free(struct docket *d);

/* For when an asker has gone: its requests that wait get no ruling, and leave no trace, except that
 * those that the operator was asked about are denied. */
void docket_drop_waiting(struct docket *d, const void *asker);

/* Denies the request whose tag's number ends in these 32 bits, if it is held or comes to be. */
void docket_withdraw(struct docket *d, const void *asker, uint32_t number);

/* A request that only the success of earlier ones would deny waits, unrecorded, for their outcomes.
 * One that is held waits for the operator. If one of `reliance` has lapsed, nothing is asked. */
void docket_ask(struct docket *d, struct tag tag, const struct request *r,
                struct reliance reliance);

/* As policy_refuse. */
void docket_refuse(struct docket *d, struct tag tag, const struct request *r, const char *gate,
                   const char *reason);

/* Whether each permit would be given now, had it not been asked for. Adds nothing to history. */
void docket_recheck(struct docket *d, struct tag tag, struct reliance reliance);

void docket_report(struct docket *d, struct tag tag, struct ticket *t, struct outcome outcome);
void docket_release(struct ticket *t);

/* Has the next commit decide the waiting requests again, as a report does. Call it at least once a
 * second, for the time that has passed and for events and answers from elsewhere. */
void docket_review(struct docket *d);

/* Whether the next commit will. A long line takes several, so commit again until this is false. */
bool docket_will_review(const struct docket *d);

/* One write of the journal, at most one sync and one write of the records; then the rulings. */
void docket_commit(struct docket *d);
