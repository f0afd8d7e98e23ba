/* broker.h: the confined process that stands between a harness and one run of a stdio server, as
 * the monitor starts and hears it. It distrusts both, and the monitor distrusts it. */
#pragma once

#include "confine/child.h"

/* Its argv[0]. The server's name and the path of its log follow, then perhaps BROKER_SURVEY, which
 * makes it ignore the client's streams and list the server's tools itself. */
#define BROKER_PROCESS_NAME "box-broker"
#define BROKER_SURVEY "survey"
int broker_main(int argc, char **argv);

enum {
    BROKER_CONTROL_FD = CHILD_FIRST_FD,
    BROKER_CHANNEL_FD,
    BROKER_FROM_CLIENT_FD,
    BROKER_TO_CLIENT_FD,
    BROKER_FROM_SERVER_FD,
    BROKER_TO_SERVER_FD,
    BROKER_LOG_FD,
    BROKER_FDS = BROKER_LOG_FD + 1 - CHILD_FIRST_FD
};

/* The first byte of each packet on the control socket. The monitor sends none, but shuts its
 * half before it passes the server a signal that asks it to end. */
enum broker_note {
    BROKER_GARBAGE, /* The server printed something other than MCP. */
    BROKER_GAVE_UP, /* The server outstayed its client, and should be ended. */
    BROKER_FAILED,  /* With the cause. */
    BROKER_DONE,    /* It is about to exit, having passed on all that it had. */
};

/* How long a server has to exit once its input or its output is closed. */
enum { BROKER_GRACE_MS = 2000, BROKER_BUSY_GRACE_MS = 5000 };
