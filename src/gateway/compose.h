/* compose.h: every head that the gateway sends. None is a copy of bytes received: each is written
 * afresh from what was parsed, without the fields that concern only one hop. Performs no I/O. */
#pragma once

#include "gateway/credentials/credentials.h"
#include "gateway/http/body.h"

/* How the message that is being written will be delimited. */
struct delivery {
    enum framing framing;
    uint64_t length;
    bool last; /* The connection closes after it. */
};

/* How a request differs from the client's. */
struct amendments {
    bool uncompressed; /* The reply will be scrubbed. */
    bool spooled;      /* The gateway has itself met any expectation. */
};

void compose_request(struct buf *out, const struct http_head *h, const struct target *t,
                     struct amendments with, struct delivery d);

/* Leaves out each copy of a secret. */
void compose_reply(struct buf *out, const struct http_head *h, struct secrets secrets,
                   struct delivery d);

/* A whole reply of the gateway's own. A 403 carries the marker header. */
struct notice {
    unsigned status;
    const char *text;
    bool last, head_only;
};

void compose_notice(struct buf *out, struct notice n);
