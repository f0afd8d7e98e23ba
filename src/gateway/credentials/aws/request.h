/* request.h: replaces a client's AWS signature, if it made one, with the gateway's. Performs no
 * I/O. */
#pragma once

#include "gateway/credentials/aws/keys.h"
#include "gateway/credentials/credentials.h"

#include <time.h>

/* Not if its scope is unknown, its query is presigned, or its payload is of a kind we cannot sign.
 */
bool aws_request_is_signable(const struct http_head *request, const struct target *t);

/* Whether the client has left the digest of its body to us. */
bool aws_request_needs_body(const struct http_head *request);

/* As credential_attach. The result borrows nothing from `keys`. */
MUST_USE bool aws_request_sign(const struct aws_keys *keys, time_t now, struct arena *a,
                               struct outgoing *request, struct err *e);

/* Whether a reply from `host` may quote the request's fields even when it is no error. */
bool aws_success_may_echo(const char *host);
