/* lister.h: a client that only lists a server's tools. Performs no I/O. The server is hostile.
 *
 * It begins with `initialize`, which a server of either era answers at once. One that refuses is
 * asked again in the manner of 2026-07-28, which has no handshake. */
#pragma once

#include "mcp/frame.h"

#define LISTER_LEGACY_VERSION "2025-11-25"
#define LISTER_MODERN_VERSION "2026-07-28"

enum lister_stage { LISTER_GREETING, LISTER_GREETED, LISTER_LISTING, LISTER_DONE, LISTER_FAILED };

/* Start with zeroes. */
struct lister {
    enum lister_stage stage;
    bool waiting;       /* For the reply to the last frame. */
    const char *method; /* Of that frame. */
    char version[32];   /* Of the protocol: letters, digits and punctuation. Empty at first. */
    bool modern;        /* It has gone over to 2026-07-28. */
    struct err why;     /* After LISTER_FAILED. It may quote the server. */

    /* The rest is the module's own. */
    unsigned id, pages;
    char *cursor;
};

/* Appends the next frame, with no line break. False while it waits, and once it is over. */
bool lister_next(struct lister *l, struct buf *out);

/* Takes any frame from the server. If that is a request, appends the reply. */
void lister_take(struct lister *l, const struct frame *f, struct buf *reply);

/* The transport got a refusal in place of a reply. */
void lister_refused(struct lister *l, const char *why);

static inline bool lister_is_over(const struct lister *l) {
    return l->stage == LISTER_DONE || l->stage == LISTER_FAILED;
}

void lister_free(struct lister *l); /* Leaves it as at the start. Fits SCOPED. */
