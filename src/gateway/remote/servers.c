#include "gateway/remote/servers.h"

#include "gateway/net/destinations.h"

void remote_servers_put(struct buf *out, const struct gateway_config *c) {
    wire_put_u64(out, c->surveys);
    wire_put_u64(out, c->server_count);
    for (const struct mcp_config *s = c->servers; s < c->servers + c->server_count; s++) {
        wire_put_str(out, s->name);
        wire_put_str(out, s->space);
        destinations_put(out, s->destinations, s->destination_count);
    }
}

bool remote_servers_get(struct wire *in, struct arena *a, struct remote_servers *out,
                        struct err *e) {
    out->surveyed = wire_u64(in, 1);
    for (uint64_t n = wire_u64(in, MCP_SERVERS_MAX); n > 0; n--) {
        struct remote_server *s = ARENA_PUSH(a, out->items, out->count);
        s->mcp.remote = true;
        s->mcp.name = wire_str(in, in->rest.len);
        s->space = wire_str(in, in->rest.len);
        if (!destinations_get(in, a, &s->destinations, &s->destination_count, e))
            return false;
    }
    return true;
}

struct remote_server *remote_server_at(const struct remote_servers *all, const char *host) {
    for (size_t i = 0; i < all->count; i++)
        for (size_t k = 0; k < all->items[i].destination_count; k++)
            if (destination_covers_host(&all->items[i].destinations[k], host))
                return &all->items[i];
    return NULL;
}
