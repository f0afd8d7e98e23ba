/* stub.h: serves names.h over UDP and TCP. */
#pragma once

#include "gateway/capture/names.h"

#include <uv.h>

enum { STUB_CONNECTIONS_MAX = 64, STUB_IDLE_SECONDS = 10 };

struct stub {
    struct names *names;
    size_t connections;
};

/* Answers one datagram. False if none was waiting. */
bool stub_serve_datagram(struct stub *s, int fd);

/* Takes the non-blocking socket. One past the limit is closed. */
void stub_serve_stream(struct stub *s, uv_loop_t *loop, int fd);
