/* conduit.h: the gateway's queue of cleaned telemetry, and its own socket to the monitor, so that
 * no amount of it delays a call for a decision.
 *
 * The socket's messages are pieces of one text. Each line of that is the digit of a signal, then a
 * resource. The monitor sends nothing. */
#pragma once

#include "journal/otlp.h"

#include <uv.h>

enum { CONDUIT_PIECE = 32768, CONDUIT_QUEUE_MAX = 16 << 20 };

void conduit_start(uv_loop_t *loop, int fd);

/* `resources` are lines, from otlp_clean. False, and none is queued, if there is no room. */
MUST_USE bool conduit_add(enum otlp_signal signal, struct slice resources);

bool conduit_is_idle(void);
