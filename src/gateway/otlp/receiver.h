/* receiver.h: an OTLP/HTTP server for a sandbox's own telemetry. Its connections and its memory are
 * counted apart from the proxy's, and it asks the monitor nothing. */
#pragma once

#include <uv.h>

enum { RECEIVER_CONNECTIONS_MAX = 64, RECEIVER_HELD_MAX = 32 << 20, RECEIVER_IDLE_SECONDS = 120 };

void receiver_serve(uv_loop_t *loop, int fd); /* Takes the non-blocking socket. */
