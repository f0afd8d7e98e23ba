#include "gateway/capture/offer.h"

#include "base/io.h"

bool entrance_offer(const struct gateway *g, const char *origin, const int ways[WAYS_OUT],
                    struct err *e) {
    if (strlen(origin) > ORIGIN_MAX)
        return err_set(e, "a sandbox's name is limited to %d bytes", ORIGIN_MAX);
    return message_send(g->control, origin, strlen(origin), ways, WAYS_OUT) ||
           err_set(e, "give the gateway its listeners: %m");
}

void entrance_retire(const int ways[WAYS_OUT]) {
    if (ways[WAY_PROXY] >= 0)
        shutdown(ways[WAY_PROXY], SHUT_RDWR); /* The gateway sees it hang up. */
}
