/* stub.h: serves names.h over UDP and TCP. */
#pragma once

#include "gateway/capture/names.h"

#include <uv.h>

enum { STUB_CONNECTIONS_MAX = 64, STUB_IDLE_SECONDS = 10, STUB_STANDINS_MAX = 256 };

struct stub {
    struct names *names;
    size_t connections;
    struct standin_end *standins[STUB_STANDINS_MAX]; /* The longest unused comes first. */
    size_t standin_count;
};

/* Answers one datagram. False if none was waiting. */
bool stub_serve_datagram(struct stub *s, int fd);

/* Takes the non-blocking SOCK_SEQPACKET connection that stands in for a UDP or netlink socket. At
 * the limit, the one longest unused is closed. */
void stub_serve_standin(struct stub *s, uv_loop_t *loop, int fd);

/* Takes the non-blocking socket. One past the limit is closed. */
void stub_serve_stream(struct stub *s, uv_loop_t *loop, int fd);
