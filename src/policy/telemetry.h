/* telemetry.h: decisions and the course of a run, as OTLP log records under Strands Box's names. */
#pragma once

#include "journal/records.h"
#include "policy/event.h"
#include "policy/trace.h"
#include "policy/verdict.h"

void telemetry_init(struct records *r, const char *box_id, const char *run_id);

struct decided {
    const struct event *event;
    struct slice subject;
    const char *caller; /* May be null. */
    const struct verdict *verdict;
    int64_t time;     /* By the wall clock. */
    const char *note; /* May be null. */
    struct trace_context trace;
};

struct control {
    const char *operation, *subject;
    const char *refusal, *detail; /* Each may be null. */
};

/* Each leaves its lines in `r`. */
void telemetry_decision(struct records *r, const struct decided *d);
void telemetry_control(struct records *r, const struct control *c);
