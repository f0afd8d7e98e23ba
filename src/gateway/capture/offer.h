/* offer.h: how the monitor joins a sandbox to the gateway. Any thread may call these. */
#pragma once

#include "config/capture.h"
#include "gateway/gateway.h"

enum { ORIGIN_MAX = 255 };

/* `origin` is "agent", "tool.NAME" or "mcp.NAME". The sockets stay the caller's, and the gateway
 * serves them until the caller retires them. */
MUST_USE bool entrance_offer(const struct gateway *g, const char *origin, const int ways[WAYS_OUT],
                             struct err *e);
void entrance_retire(const int ways[WAYS_OUT]); /* Takes those that were never opened, too. */
