/* grpc.h: where the messages in a gRPC body end. Performs no I/O. */
#pragma once

#include "gateway/http/head.h"

/* Start with zeroes. */
struct grpc_position {
    unsigned prefix_seen; /* Each message follows a flag and four bytes of length. */
    uint32_t left;
    bool garbled; /* A message was compressed, or had no known flag. */
};

bool grpc_is_type_of(const struct http_head *h);

/* Steps over more of the body. True if that ends just where a message does. */
bool grpc_advance(struct grpc_position *at, struct slice content);
