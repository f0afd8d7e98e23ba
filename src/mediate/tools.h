/* tools.h: how a launch that a [tool.*] or a stdio [mcp.*] matches leaves the caller's sandbox.
 *
 * The caller does not get the program. Its execve is turned into one of box itself, which runs as a
 * relay: a stand-in that passes signals on and exits as the tool did. The tool runs in a sandbox of
 * its own, which whoever started the mediator provides. The relay is the agent's to tamper with, so
 * it is given nothing but a socket, and history takes the status from the tool. */
#pragma once

#include "policy/policy.h"

/* A permitted launch. All of it is the host's to close, report and free. */
struct tool_launch {
    struct arena arena;
    const struct process_config *tool;
    struct strings argv;
    const char *cwd; /* Where the tool runs, which is what was judged. */
    mode_t umask;
    struct permit *permit;
    int streams[3];
    int relay; /* SOCK_SEQPACKET. Carries ints: signals from the relay, a wait status to it. */
};

struct tool_host {
    /* Must not wait for the tool. Called from any thread. */
    void (*start)(void *context, struct tool_launch *launch);
    void *context;
};

/* Closes and frees. The permit must have been reported. */
void tool_launch_free(struct tool_launch *launch);

/* For main: whether this process is a relay, and then its socket, or -1. Block signals first. */
bool relay_is_self(void);
int relay_connect(void);
