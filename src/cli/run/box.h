/* box.h: the parts of one running box, as the monitor holds them. */
#pragma once

#include "gateway/gateway.h"
#include "mediate/mediator.h"
#include "policy/channel_server.h"
#include "sandbox/environment.h"
#include "sandbox/terminal.h"

struct box {
    struct arena arena;
    const struct config *config;
    struct policy *policy;
    const char *private_dir;
    struct sandbox_options options; /* These two are the agent's; a tool's start from them. */
    struct box_settings settings;
    struct layout layout;
    struct gateway gateway;
    struct sandbox sandbox;
    struct terminal terminal;
    struct denials *denials;
    struct mediator *mediator;
    struct channel_server *channel;
    struct tools *tools;
    int signals;
    bool has_gateway, has_sandbox;
};

/* Starts the gateway, the sandbox and the agent, in a box whose config and open policy are set.
 * `umask` is the operator's. Whether or not it succeeds, call box_stop. */
MUST_USE bool box_start(struct box *b, struct strings arguments, mode_t umask, struct err *e);

/* Serves the box until its sandbox is empty, and gives the agent's wait status. */
MUST_USE bool box_supervise(struct box *b, int *wait_status, struct err *e);

void box_stop(struct box *b);

/* Says on standard error what the agent is given beside its policy. */
void box_disclose(const struct box *b);
