/* brokerage.h: what one run of a stdio server has beyond a tool's: its broker and its log. */
#pragma once

#include "cli/run/box.h"

enum { SERVER_LOG_MAX = 1 << 20 }; /* Past this, the log replaces NAME.log.1 and starts again. */

struct brokerage {
    int streams[3]; /* The server's. Close them once it has them. */
    int control;    /* For brokerage_hear. -1 once the broker has gone. */
    int errors;     /* For brokerage_copy_log. -1 once nothing can write to it. */
    int64_t end_ms; /* When the server should be asked to end, or 0. */
    const char *log;
    bool done;
    bool gave_up, failed; /* The broker did, and the harness has been told. */

    /* The rest is the module's own. */
    struct box *box;
    struct tool_launch *launch;
    struct child broker;
    bool told_of_garbage;
};

/* Gives the launch's input and output to a broker, which dies with the calling thread. Whether or
 * not it succeeds, call brokerage_stop. */
MUST_USE bool brokerage_start(struct brokerage *k, struct box *b, struct tool_launch *launch,
                              struct err *e);

/* Call each when its descriptor is readable. */
void brokerage_hear(struct brokerage *k);
void brokerage_copy_log(struct brokerage *k);

void brokerage_log(const struct brokerage *k, const char *text); /* A line of the box's own. */

/* Tells the harness `MCP server "NAME" WHAT`, and where the log is. */
void brokerage_tell(const struct brokerage *k, const char *what);

void brokerage_stop(struct brokerage *k); /* Call once the server has gone. */
