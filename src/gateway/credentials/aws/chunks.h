/* chunks.h: signs an aws-chunked body afresh, as credentials.h's body_signer. A chunk's signature
 * comes before its data, so one chunk is held at a time. Performs no I/O. */
#pragma once

#include "gateway/credentials/aws/sigv4.h"
#include "gateway/credentials/credentials.h"

enum {
    AWS_CHUNK_MAX = 16 << 20,
    AWS_CHUNKS_HELD_MAX = 128 << 20, /* By all uploads together. */
    AWS_TRAILERS_MAX = 4096,
};

/* `seed` is the signature of the head. */
MUST_USE struct body_signer *body_signer_new(const struct sigv4_signer *signer,
                                             struct sigv4_hex seed, bool has_trailers);
