/* routing.h: the keys of [gateway] that say where and how connections go. */
#pragma once

#include "config/destination.h"

#include <sys/socket.h>

/* One entry of [gateway.hosts]. */
struct host_route {
    const char *host;                /* Canonical, as host_parse gives it. */
    struct sockaddr_storage address; /* Port 0 keeps the port that was asked for. */
};

struct routing_config {
    struct host_route *hosts;
    size_t host_count;
};
