/* mcp.h: the [mcp.NAME] tables. */
#pragma once

#include "config/destination.h"

enum { MCP_SERVERS_MAX = 128, MCP_NAME_MAX = 64 };

struct process_config;

struct mcp_config {
    const char *name;
    const char *space; /* The namespace of its tools' actions. No two servers share one. */

    const struct process_config *process; /* Of a stdio server; null for an http one. */

    /* Of an http server. Its secret, if it has one, is among the gateway's bindings. */
    struct destination *destinations;
    size_t destination_count;
};
