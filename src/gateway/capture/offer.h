/* offer.h: how the monitor joins a sandbox to the gateway. Any thread may call these. */
#pragma once

#include "gateway/gateway.h"

/* `listener` stays the caller's. The gateway serves it until the caller retires it. */
MUST_USE bool entrance_offer(const struct gateway *g, int listener, struct err *e);
void entrance_retire(int listener);
