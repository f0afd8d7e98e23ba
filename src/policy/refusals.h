/* refusals.h: the monitor's words for each fixed check that a confined process can cite. */
#pragma once

#include "policy/channel.h"

struct refusal_words {
    enum action action; /* Of the requests that it can refuse. */
    const char *gate, *reason;
};

extern const struct refusal_words refusals[REFUSALS];
