/* filter.h: the workload's seccomp filter. src/filters compiles one for each kind of sandbox from
 * syscalls.h, during the build. */
#pragma once

#include "sandbox/sandbox.h"

#include <linux/filter.h>

enum filter_trait {
    FILTER_NAMESPACES = 1,
    FILTER_DIRECT_NETWORK = 2,
    FILTER_NOTIFY_EXIT = 4,
    FILTERS = 8
};

struct filter {
    unsigned short length;
    const struct sock_filter *steps;
};

extern const struct filter filters[FILTERS]; /* By their traits. */
extern const int mediated_numbers[];         /* Of mediated_calls, in its order. */

const struct filter *filter_for(const struct sandbox_options *options);

/* Needs no_new_privs. *listener receives the mediated calls. */
MUST_USE bool filter_install(const struct filter *f, int *listener, struct err *e);

/* A mediated call's number on this architecture, or a negative number if it has none. */
int filter_call_number(const char *name);
