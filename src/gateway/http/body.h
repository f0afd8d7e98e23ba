/* body.h: where an HTTP/1.x body ends, and its content without the framing. Performs no I/O, and
 * keeps no bytes. */
#pragma once

#include "base/buf.h"
#include "gateway/http/head.h"

enum { HTTP_CHUNK_LINE_MAX = 4096 };

enum framing { FRAMING_NONE, FRAMING_LENGTH, FRAMING_CHUNKED, FRAMING_CLOSE };

struct http_body {
    enum framing framing;
    uint64_t length; /* As declared, under FRAMING_LENGTH. */
    enum { BODY_AT_END, BODY_AT_DATA, BODY_AT_DATA_END, BODY_AT_SIZE, BODY_AT_TRAILER } at;
    uint64_t left;
    size_t trailer_bytes;
};

/* These refuse a head that leaves any doubt about the framing. */
MUST_USE bool http_request_body(const struct http_head *h, struct http_body *out, struct err *e);
MUST_USE bool http_reply_body(const struct http_head *h, struct slice method, struct http_body *out,
                              struct err *e);

enum body_step { BODY_BAD, BODY_HUNGRY, BODY_DATA, BODY_TRAILER, BODY_END };

/* Consumes from *in up to the end of the next run of content, which BODY_DATA gives in *data,
 * or of the next trailer's line, unchecked. Chunk extensions are checked and dropped. FRAMING_CLOSE
 * never gives BODY_END. */
MUST_USE enum body_step http_body_next(struct http_body *b, struct slice *in, struct slice *data,
                                       struct err *e);
