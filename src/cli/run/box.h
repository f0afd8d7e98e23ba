/* box.h: the parts of one running box, as the monitor holds them. */
#pragma once

#include "cli/run/peers.h"
#include "gateway/gateway.h"
#include "mediate/mediator.h"
#include "policy/channel_server.h"
#include "sandbox/environment.h"
#include "sandbox/terminal.h"

#define SERVER_LOG_DIR "mcp" /* In the private folder. */

struct box {
    struct arena arena;
    const struct config *config;
    struct policy *policy;
    bool quiet;
    const char *private_dir;
    struct sandbox_options options; /* These two are the agent's; a tool's start from them. */
    struct box_settings settings;
    struct gateway gateway;
    struct sandbox sandbox;
    struct terminal terminal;
    struct denials *denials;
    struct mediator *mediator;
    struct channel_server *channel;
    struct channel_peer *gateway_peer;
    struct broker_peers *brokers;
    struct tools *tools;
    int signals;
};

/* Does what needs no config. Whether or not this or a later step succeeds, call box_stop. */
MUST_USE bool box_begin(struct box *b, struct err *e);

/* Borrows the config, and starts the clock of [limits]. */
void box_configure(struct box *b, const struct config *c);

/* Starts the init of the agent's sandbox, which loads while the caller opens the policy. */
MUST_USE bool box_spawn_sandbox(struct box *b, struct err *e);

/* Completes the gateway and the sandbox, and starts the agent, in a box whose open policy is set.
 * `umask` is the operator's. */
MUST_USE bool box_start(struct box *b, struct strings arguments, mode_t umask, struct err *e);

/* Serves the box until its sandbox is empty, and gives the agent's wait status. */
MUST_USE bool box_supervise(struct box *b, int *wait_status, struct err *e);

/* The same two for a box whose config `surveys`. The second has each MCP server list its tools, and
 * reports and counts those that do not. */
MUST_USE bool box_start_empty(struct box *b, struct err *e);
MUST_USE bool box_survey(struct box *b, mode_t umask, size_t *failed, struct err *e);

void box_stop(struct box *b);

/* Starts a courier for each OTLP target, which lasts until the policy is closed. Call it before the
 * gateway starts, since that erases the secrets. */
MUST_USE bool box_start_couriers(struct box *b, struct err *e);
void box_disclose_telemetry(const struct config *c);

/* Says how [limits] is enforced. If `quiet`, only where that is weaker than a hard limit. */
void box_disclose_limits(const struct box *b);

/* Says what is weaker without namespaces. If `quiet`, only where the config did not choose that. */
void box_disclose_isolation(const struct box *b, const struct sandbox *s);

/* Sets the limits and the meter of `options`, and starts the clock. */
void box_set_limits(struct box *b);

/* Each is false, and names the limit, once the box is past it. */
MUST_USE bool box_within_time(const struct box *b, struct err *e);
MUST_USE bool box_within_usage(const struct box *b, struct err *e);

/* Says on standard error what the agent is given beside its policy. */
void box_disclose(const struct box *b);
