#include "gateway/net/routes.h"

#include "gateway/net/destinations.h"

void routes_put(struct buf *out, const struct routing_config *c) {
    wire_put_u64(out, c->host_count);
    for (size_t i = 0; i < c->host_count; i++) {
        wire_put_str(out, c->hosts[i].host);
        wire_put_slice(out, (struct slice){ (char *)&c->hosts[i].address, sizeof(union address) });
    }
    destinations_put(out, c->passthrough, c->passthrough_count);
    wire_put_slice(out, slice_of(c->proxy ? c->proxy : ""));
    wire_put_u64(out, c->allow_link_local);
}

bool routes_get(struct wire *in, struct arena *a, struct routes *out, struct err *e) {
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--) {
        struct route *route = ARENA_PUSH(a, out->hosts, out->host_count);
        route->host = wire_str(in, HOST_MAX);
        struct slice address = wire_slice(in, sizeof route->address);
        memcpy(&route->address, address.ptr, address.len);
    }
    if (!destinations_get(in, a, &out->passthrough, &out->passthrough_count, e))
        return false;
    struct slice proxy = wire_slice(in, in->rest.len);
    if (proxy.len && !host_port_parse(proxy, &out->proxy, &out->proxy_port))
        in->bad = true;
    out->allow_link_local = wire_u64(in, 1);
    return !in->bad || err_set(e, "the routes are malformed");
}

bool routes_find(const struct routes *r, const struct host *host, struct addresses *out) {
    out->count = 0;
    for (size_t i = 0; i < r->host_count; i++)
        if (strcmp(r->hosts[i].host, host->text) == 0) {
            out->items[out->count++] = r->hosts[i].address;
            return true;
        }
    if (strcmp(host->text, MACHINE_HOST) != 0)
        return false;
    out->items[out->count++] = address_loopback(AF_INET, 0);
    out->items[out->count++] = address_loopback(AF_INET6, 0);
    return true;
}
