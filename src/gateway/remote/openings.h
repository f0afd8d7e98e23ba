/* openings.h: the ids that are in use with one remote server.
 *
 * A server may route replies by id alone. If two requests of one session shared an id, the reply to
 * one would be recorded as the outcome of the other. */
#pragma once

#include "mcp/frame.h"

#include <sys/queue.h>

enum { OPENINGS_LOST_MAX = 4096 }; /* Past this, the oldest is forgotten. */

struct errand;

struct opening {
    TAILQ_ENTRY(opening) place;
    struct errand *errand; /* Null for a call whose reply was never seen, and may yet come. */
    bool cancels;          /* It is a notifications/cancelled, which names the id. */
    char *session, *id;
};

/* Start with zeroes. */
struct openings {
    TAILQ_HEAD(, opening) all;
    size_t lost;
};

MUST_USE struct opening *opening_add(struct openings *o, struct slice session, const char *id,
                                     struct errand *errand, bool cancels);

/* The first after `after`, which may be null, with that session and id, or any id if that is null.
 */
struct opening *opening_next(const struct openings *o, const struct opening *after,
                             struct slice session, const char *id);

/* Each takes a null *at, and leaves it null. */
void opening_close(struct openings *o, struct opening **at);
void opening_lose(struct openings *o, struct opening **at);
