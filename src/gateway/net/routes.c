#include "gateway/net/routes.h"

void routes_put(struct buf *out, const struct routing_config *c) {
    wire_put_u64(out, c->host_count);
    for (size_t i = 0; i < c->host_count; i++) {
        wire_put_str(out, c->hosts[i].host);
        wire_put_slice(out, (struct slice){ (char *)&c->hosts[i].address, sizeof(union address) });
    }
}

bool routes_get(struct wire *in, struct arena *a, struct routes *out, struct err *e) {
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--) {
        struct route *route = ARENA_PUSH(a, out->hosts, out->host_count);
        route->host = wire_str(in, HOST_MAX);
        struct slice address = wire_slice(in, sizeof route->address);
        memcpy(&route->address, address.ptr, address.len);
    }
    return !in->bad || err_set(e, "the routes are malformed");
}
