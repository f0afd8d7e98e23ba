#include "cli/control/protocol.h"

#include <stdio.h>

void order_put(struct buf *out, const struct order *o) {
    wire_put_u64(out, o->verb);
    wire_put_u64(out, o->json);
    wire_put_str(out, o->id);
}

bool order_get(struct slice bytes, struct order *out) {
    struct wire in = { .rest = bytes };
    out->verb = (enum verb)wire_u64(&in, VERBS - 1);
    out->json = wire_u64(&in, 1);
    out->id = wire_str(&in, ORDER_ID_MAX);
    return wire_done(&in);
}

struct sockaddr_un control_address(int private_fd) {
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_SOCKET,
             private_fd);
    return address;
}
