/* options.h: what the `box policy` commands share: their options, and the files those name. */
#pragma once

#include "dogwood/policy.h"

enum input {
    INPUT_POLICY,
    INPUT_POLICY_SCHEMA,
    INPUT_EVENT_SCHEMA,
    INPUT_MACROS,
    INPUT_TRACE,
    INPUT_COUNT,
};

/* Zero it, then set `command` and `takes_trace`. */
struct policy_options {
    const char *command; /* As in "validate". */
    bool takes_trace;

    bool json, help;
    const char *config;
    const char *paths[INPUT_COUNT]; /* Null if not given; "-" is standard input. */
    struct buf texts[INPUT_COUNT];
    struct source sources[INPUT_COUNT];
};

/* Both return 0, or the status to exit with once they have said why. */
MUST_USE int policy_options_parse(struct policy_options *o, int argc, char **argv);
MUST_USE int policy_options_read(struct policy_options *o);

/* For dw_policy_load. Borrows from the options. */
struct dw_sources policy_options_sources(const struct policy_options *o);
void policy_options_free(struct policy_options *o); /* Fits SCOPED. */
