/* keys.h: AWS keys, and the helper's answer that carries them to the gateway. Performs no I/O. */
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "base/wire.h"

enum { AWS_KEY_MAX = 1024, AWS_TOKEN_MAX = 16384, AWS_ANSWER_MAX = 32768 };

/* Each is visible ASCII. Only `token` may be empty. */
struct aws_keys {
    const char *id, *secret, *token;
};

struct aws_answer {
    const char *profile;
    const char *failure; /* Empty if there are keys. Never holds one. */
    struct aws_keys keys;
    bool from_file;  /* So it is cheap to ask again, and they may change without notice. */
    int64_t expires; /* In seconds since 1970, or 0 for never. */
};

MUST_USE bool aws_keys_check(const struct aws_keys *keys, struct err *e);

/* Reads what a credential_process prints. The keys live in `a`. No error quotes the text. */
MUST_USE bool aws_keys_parse(struct arena *a, struct slice json, struct aws_answer *out,
                             struct err *e);

void aws_answer_put(struct buf *out, const struct aws_answer *answer);
MUST_USE bool aws_answer_get(struct slice message, struct aws_answer *out); /* Borrows. */
