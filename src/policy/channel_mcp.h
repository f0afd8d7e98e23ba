/* channel_mcp.h: MCP requests and catalogues on the wire, for channel.c. */
#pragma once

#include "policy/channel.h"

void channel_put_mcp(struct buf *out, const struct request *r);
void channel_put_catalogue(struct buf *out, const struct catalogue *c);

/* Both hold what they read to the limits of request.h and catalogue.h. */
MUST_USE bool channel_get_mcp(struct wire *in, struct arena *a, struct request *r);
MUST_USE bool channel_get_catalogue(struct wire *in, struct arena *a, struct catalogue *c);
