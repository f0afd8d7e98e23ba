/* orders.h: what the monitor does for each command, and what that then prints. */
#pragma once

#include "cli/control/protocol.h"
#include "policy/channel_server.h"

struct governed {
    const struct config *config;
    struct policy *policy;
    struct channel_server *channel;
};

struct reply {
    struct buf output, messages;
};

/* Gives the command's exit status. */
int orders_obey(const struct governed *box, struct slice order, struct reply *out);
