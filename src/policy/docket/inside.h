/* inside.h: what the files of this folder share. */
#pragma once

#include "policy/docket/docket.h"
#include "policy/state.h"

#include <sys/queue.h>

/* A request, from its arrival until nothing refers to it. Lives in its permit's arena. */
struct ticket {
    struct permit *permit;
    size_t holders;
    uint64_t held_in; /* The latest epoch in which it was found to hold. */
    bool outdated;    /* The policy has been reloaded since then. */
    bool unreported;  /* It is permitted, and its outcome is to come. */
    LIST_ENTRY(ticket) life;

    /* Until it is decided. */
    struct tag tag;
    struct reliance reliance; /* Holds each. */
    int64_t deadline;
    bool waited; /* It has been in a line. */

    size_t riders; /* The waiting MCP calls that rely on it, and so keep it from finishing. */

    struct line *line;
    TAILQ_ENTRY(ticket) place;
    const struct dw_event *supposed[4]; /* The events, watched by some rule, that it may add. */
    size_t supposed_count;
};

TAILQ_HEAD(line, ticket);

enum business { BUSINESS_DECISION, BUSINESS_RECHECK, BUSINESS_STALE_ASK, BUSINESS_REPORT };

/* A ruling that awaits the commit. */
struct item {
    enum business business;
    struct tag tag;
    uint64_t epoch;
    struct ticket *ticket;  /* Held. The request decided, or the permit that has lapsed; or null. */
    struct verdict verdict; /* Why it has lapsed. */
    bool recorded;          /* Of a report. */
};

struct docket {
    struct policy *policy;
    docket_ruled *ruled;

    struct arena batch; /* Lasts until the end of a commit. */
    struct item *items;
    size_t item_count, item_cap;

    LIST_HEAD(, ticket) alive;
    struct line flying;  /* Permitted and unreported, if a rule watches their success. */
    struct line waiting; /* Oldest first. */
    struct line held;    /* For the operator. Nothing is supposed of them. */
    size_t waiting_count;
    uint64_t arrivals;
    bool review_held;
    bool review;              /* The waiting line is due another pass. */
    struct ticket *reviewing; /* Where the pass under way goes on, or null. */
    size_t effort;            /* Events shown to the engine in trials. */
    struct dw_event *with;    /* Room for one supposition. */
    size_t with_cap;

    struct ticket *denied[DOCKET_OVERLOOKED_MAX]; /* A ring. Holds each. */
    size_t denied_count;                          /* Ever. */
};

/* All these need the policy's lock. */

/* flights.c. A ticket is in at most one line, and joins the end of it. */
void flights_wait(struct docket *d, struct ticket *t);
void flights_ground(struct docket *d, struct ticket *t); /* It is held. */
void flights_take_off(struct docket *d, struct ticket *t);
void flights_leave(struct docket *d, struct ticket *t);
void flights_suppose_waiting(struct docket *d, struct ticket *t); /* Anew. */

/* Whether the request would be permitted now, but not if those in flight, and those that wait ahead
 * of it, succeeded. If so, *rule is the one that would deny it, or null for want of a permit. */
bool flights_hold_back(struct docket *d, const struct ticket *t, int64_t now,
                       const struct rule_label **rule);

/* recheck.c. Gives the first permit that no longer holds, and why; or null. */
struct ticket *recheck_find_lapsed(struct docket *d, const struct reliance *reliance, int64_t now,
                                   struct verdict *why);
void recheck_note_denial(struct docket *d, struct ticket *t);
