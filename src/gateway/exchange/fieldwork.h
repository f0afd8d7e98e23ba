/* fieldwork.h: which fields go on to the other side. Performs no I/O. */
#pragma once

#include "gateway/credentials/scrub.h"
#include "gateway/http/head.h"

#define REFUSAL_MARKER "x-strands-box-egress"

/* These live in `a`, and borrow from the original. `uncompressed` asks the server for a reply that
 * can be scrubbed. */
struct http_head fieldwork_request(struct arena *a, const struct http_head *h, bool uncompressed);
struct http_head fieldwork_request_trailers(struct arena *a, const struct http_head *h);

/* For a reply's head or trailers. Leaves out each copy of a secret, and borrows nothing. */
struct http_head fieldwork_reply(struct arena *a, const struct http_head *h, struct secrets secrets,
                                 bool keeps_length);

void fieldwork_remove(struct http_head *h, const char *name);
