/* telemetry.h: decisions and the course of a run, as OTLP log records under Strands Box's names. */
#pragma once

#include "journal/records.h"
#include "policy/event.h"
#include "policy/verdict.h"

/* Borrows the directory. Null after an error. */
MUST_USE struct records *telemetry_open(int dir_fd, const char *box_id, const char *run_id,
                                        struct err *e);

struct decided {
    const struct event *event;
    struct slice subject;
    const char *caller; /* May be null. */
    const struct verdict *verdict;
    int64_t time;     /* By the wall clock. */
    const char *note; /* May be null. */
};

struct control {
    const char *operation, *subject;
    const char *refusal, *detail; /* Each may be null. */
};

/* Neither flushes. */
MUST_USE bool telemetry_decision(struct records *r, const struct decided *d, struct err *e);
MUST_USE bool telemetry_control(struct records *r, const struct control *c, struct err *e);
