#include "gateway/capture/offer.h"

#include "base/io.h"

bool entrance_offer(const struct gateway *g, int listener, struct err *e) {
    return message_send(g->control, "L", 1, &listener, 1) ||
           err_set(e, "give the gateway its listener: %m");
}

void entrance_retire(int listener) {
    shutdown(listener, SHUT_RDWR); /* The gateway's next accept fails with EINVAL. */
}
