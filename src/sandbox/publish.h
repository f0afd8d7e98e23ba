/* publish.h: ports of a sandbox that are offered on the machine's loopback. The monitor listens,
 * and init, which can reach the sandbox's listeners, copies bytes between the two without reading
 * them. */
#pragma once

#include "config/routing.h"

#include <poll.h>

enum {
    PUBLISH_LINKS_MAX = 256, /* Further connections wait to be accepted. */
    PUBLISH_POLLS_MAX = PUBLISH_MAX + 2 * PUBLISH_LINKS_MAX,
};

/* Zeroed memory has no ports. */
struct published {
    const char *site; /* Null with namespaces. */
    struct {
        int listener;
        uint16_t number;
    } ports[PUBLISH_MAX];
    size_t port_count;
    struct link *links[PUBLISH_LINKS_MAX];
    size_t link_count;
};

MUST_USE int publish_listen(uint16_t port, struct err *e); /* -1 after an error. */
void publish_add(struct published *p, int listener, uint16_t port);

/* The first fills `fds` and gives their number. Poll them, then call the second. */
size_t publish_watch(const struct published *p, struct pollfd *fds);
void publish_serve(struct published *p, const struct pollfd *fds);

/* Once the workload has gone: delivers what it had written, for at most this long. */
void publish_flush(struct published *p, int milliseconds);
