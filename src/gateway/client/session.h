/* session.h: one connection from a sandbox. */
#pragma once

#include "gateway/http/target.h"
#include "gateway/proxy.h"

struct arrival {
    int fd;                          /* Non-blocking. The session takes it. */
    const char *origin;              /* "agent", "tool.NAME" or "mcp.NAME". Never freed. */
    const struct endpoint *captured; /* Where it was headed; null if it speaks to us as a proxy. */
};

/* Counts it in p->connections for as long as its socket is open. */
void session_start(struct proxy *p, struct arrival a);
void session_turn_away(struct proxy *p, struct arrival a, size_t limit);
