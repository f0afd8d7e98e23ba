/* delivery.h: the spools of one collector, and the thread that empties them. Whoever adds a line
 * waits only for the disk. Thread-safe. */
#pragma once

#include "base/err.h"
#include "journal/otlp.h"

/* Each has a spool and a limit of its own, and is sent only while those before it are empty. */
enum lane { LANE_RECORDS, LANE_SPANS, LANE_GUEST, LANES = LANE_GUEST + OTLP_SIGNALS };

struct delivery_limits {
    uint64_t lane_bytes[LANES];
    int64_t first_retry_ms, last_retry_ms;
};

#define DELIVERY_LIMITS \
    ((struct delivery_limits){ { 1 << 30, 128 << 20, 32 << 20, 32 << 20, 32 << 20 }, 500, 30000 })

#define DELIVERY_REFUSED_FILE "refused.jsonl"

enum { RECEIPT_PROBLEM_MAX = 400, RETRY_AFTER_MAX = 3600 };

struct receipt {
    unsigned status;                   /* HTTP's, or 0 if none came. */
    unsigned retry_after;              /* Seconds. */
    uint64_t rejected;                 /* Records that a partial success left out. */
    char problem[RECEIPT_PROBLEM_MAX]; /* Why no status came. */
};

/* Takes lines to the collector. */
struct carrier {
    /* False once it can carry no more. */
    bool (*post)(void *context, enum otlp_signal signal, struct slice lines, struct receipt *out);
    void (*interrupt)(void *context); /* From another thread: `post` is to fail from now on. */
    void (*close)(void *context);
    void *context;
};

struct delivery;

/* Takes the directory. Messages call it `path`, and the collector `name`. Null after an error. */
MUST_USE struct delivery *delivery_open(int dir_fd, const char *path, const char *name,
                                        struct delivery_limits limits, struct err *e);

/* Takes the carrier. Until this is called, lines only gather. */
void delivery_start(struct delivery *d, struct carrier carrier);

/* Whether the lane has room for this many bytes. If not, one record is counted as dropped. The last
 * eighth of a lane is kept for `urgent` ones. */
MUST_USE bool delivery_admits(struct delivery *d, enum lane lane, size_t bytes, bool urgent);
MUST_USE bool delivery_add(struct delivery *d, enum lane lane, struct slice lines, struct err *e);

/* Has what is left sent at once, with no retry. Then the second waits for that until the monotonic
 * `deadline_ms`, warns of all that was not delivered, and frees. Both take null. */
void delivery_hurry(struct delivery *d);
void delivery_close(struct delivery *d, int64_t deadline_ms);
