/* head.h: the start line and fields of an HTTP/1.x message (RFC 9112). Performs no I/O. Strict:
 * what two parsers might read differently is refused. No error quotes the input, which may hold a
 * secret. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

enum { HTTP_HEAD_MAX = 65536, HTTP_FIELDS_MAX = 256 };

struct http_field {
    struct slice name, value;
    bool sensitive; /* It holds a secret, so HTTP/2 must not index it. */
};

struct http_head {
    struct slice method, target; /* Of a request. */
    unsigned status;             /* Of a reply. */
    struct slice reason;
    bool http10;
    struct http_field *fields;
    size_t field_count;
};

enum head_scan { HEAD_TOO_LONG, HEAD_PARTIAL, HEAD_WHOLE };

/* Looks for the end of a head at the front of `in`, resuming at *scanned, which starts at 0. After
 * HEAD_WHOLE, *scanned is its length. A first line that is not HTTP ends the head at once. */
enum head_scan http_head_scan(struct slice in, size_t *scanned);

/* *out lives in `a`, and borrows nothing. */
MUST_USE bool http_parse_request(struct arena *a, struct slice text, struct http_head *out,
                                 struct err *e);
MUST_USE bool http_parse_reply(struct arena *a, struct slice text, struct http_head *out,
                               struct err *e);

/* `line` has no line ending. *out borrows from it. */
MUST_USE bool http_parse_field(struct slice line, struct http_field *out, struct err *e);

/* To a head whose fields were all added this way. Borrows both. */
void http_add_field(struct arena *a, struct http_head *h, struct slice name, struct slice value);

/* How many fields have this name. *value, if wanted, becomes the last one's. */
size_t http_field_count(const struct http_head *h, const char *name, struct slice *value);

/* Whether a field of this name has `item` in its comma-separated list, in either case. */
bool http_field_lists(const struct http_head *h, const char *name, struct slice item);

/* Each gives the media type without its parameters, or an empty one. The first is true if it is
 * given once and the content is uncompressed; the second, if it also has no parameter but UTF-8. */
MUST_USE bool http_uncompressed_type(const struct http_head *h, struct slice *type);
MUST_USE bool http_plain_type(const struct http_head *h, struct slice *type);

bool http_keeps_alive(const struct http_head *h);
bool http_is_token(struct slice s);
bool http_is_word(struct slice s);      /* No control character, space or tab. */
bool http_is_text(struct slice s);      /* No control character but tab. */
struct slice http_trim(struct slice s); /* Drops the spaces and tabs at both ends. */
