/* servers.h: the MCP servers that are reached over HTTP, as the gateway holds them. */
#pragma once

#include "base/wire.h"
#include "config/config.h"
#include "gateway/remote/openings.h"
#include "mcp/call.h"

struct remote_server {
    struct mcp_server mcp; /* Set its `channel` before use. */
    struct openings openings;
    const char *space;
    struct destination *destinations;
    size_t destination_count;
};

struct remote_servers {
    struct remote_server *items;
    size_t count;
    bool surveyed; /* See survey.h. */
};

/* In the monitor, and in the gateway. *out lives in `a` and borrows from the input. */
void remote_servers_put(struct buf *out, const struct gateway_config *c);
MUST_USE bool remote_servers_get(struct wire *in, struct arena *a, struct remote_servers *out,
                                 struct err *e);

/* By the host alone: a server might take calls on another port or path too. Null if none. */
struct remote_server *remote_server_at(const struct remote_servers *all, const char *host);
