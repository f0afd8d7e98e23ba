/* proxy.h: what every connection in the gateway shares. */
#pragma once

#include "gateway/settings.h"
#include "gateway/tls/tls.h"
#include "policy/channel_client.h"

#include <uv.h>

struct proxy {
    uv_loop_t loop;
    struct settings settings;
    struct tls tls;
    struct channel_client *channel;
    size_t connections, connections_max; /* Clients' sockets that are open. */
    size_t servers, servers_max;         /* Connections to servers, for HTTP. */
    size_t exchanges;
    size_t held;    /* Bytes of the bodies and frames that are held whole. */
    size_t awaited; /* What a drain waits for: statuses, and the ends of tunnels and WebSockets. */
    bool draining;
};
