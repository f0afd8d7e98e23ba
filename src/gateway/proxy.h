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
    size_t connections; /* Clients' sockets that are open. */
    size_t connections_max;
    size_t spooled; /* Bytes held of bodies that had to be measured. */
    size_t awaited; /* Permitted requests with no outcome yet. */
    bool draining;
};
