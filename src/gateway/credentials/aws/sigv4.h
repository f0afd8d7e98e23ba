/* sigv4.h: the arithmetic of AWS Signature Version 4. Performs no I/O. */
#pragma once

#include "base/buf.h"
#include "gateway/http/head.h"

#include <time.h>

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"

enum { SIGV4_DIGEST_BYTES = 32, SIGV4_HEX_LEN = 64, SIGV4_NAME_MAX = 64 };

/* A SHA-256 digest or a signature, in lower-case hexadecimal. */
struct sigv4_hex {
    char text[SIGV4_HEX_LEN + 1];
};

struct sigv4_scope {
    char region[SIGV4_NAME_MAX + 1], service[SIGV4_NAME_MAX + 1];
};

/* Signs for one scope at one moment. It holds a derived key, so erase it after use. */
struct sigv4_signer {
    char moment[sizeof "20150830T123600Z"];
    char scope[sizeof "20150830///aws4_request" + sizeof(struct sigv4_scope)];
    unsigned char key[SIGV4_DIGEST_BYTES];
};

struct sigv4_request {
    struct slice method;
    struct slice path, query;        /* As they are sent, the query without its `?`. */
    bool s3_path;                    /* The path is a name: it is not tidied or escaped again. */
    const struct http_field *fields; /* Those to sign, Host among them. */
    size_t field_count;
    struct slice payload; /* Its digest, or the word that stands for one. */
};

struct sigv4_hex sigv4_digest(struct slice bytes);

void sigv4_begin(struct sigv4_signer *s, const char *secret, time_t now,
                 const struct sigv4_scope *scope);

/* Signs the lines `algorithm`, the moment, the scope and `rest`. */
struct sigv4_hex sigv4_sign(const struct sigv4_signer *s, const char *algorithm, const char *rest);

/* Appends a query in which each name and value is escaped as AWS would escape it. */
void sigv4_add_escaped_query(struct buf *out, struct slice query);

/* Appends the canonical request to `out`, and the list of signed headers to `names`. */
void sigv4_add_canonical(const struct sigv4_request *r, struct buf *out, struct buf *names);

/* Appends the value of Authorization, and gives the signature in it. */
struct sigv4_hex sigv4_authorize(const struct sigv4_signer *s, const char *key_id,
                                 const struct sigv4_request *r, struct buf *out);
