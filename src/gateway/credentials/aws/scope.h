/* scope.h: the service and region that a request is signed for. Performs no I/O.
 *
 * What the host says wins, and the client's own signature gives the rest. A scope grants nothing:
 * Host is always signed, so whatever the client claims, the signature is good for no other host. */
#pragma once

#include "gateway/credentials/aws/sigv4.h"

/* False if the two together leave one unknown. */
MUST_USE bool aws_scope_find(const char *host, const struct http_head *request,
                             struct sigv4_scope *out);

bool aws_is_own_host(const char *host);    /* It lies in one of AWS's domains for APIs. */
bool aws_is_scope_name(struct slice name); /* Could be a region or a service. */
