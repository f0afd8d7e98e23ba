/* fields.h: takes from a request the values that [gateway.fields] names. A server must not be able
 * to read another value than the rules did, so whatever is ambiguous is refused. Performs no I/O.
 */
#pragma once

#include "base/wire.h"
#include "config/config.h"
#include "gateway/http/target.h"
#include "policy/request.h"

enum {
    FIELDS_BODY_MAX = 1 << 20
}; /* A longer body is refused, so hold no more than one byte more. */

struct fields {
    struct field_config *items;
    size_t count;
};

/* In the monitor, and in the gateway. *out lives in `a` and borrows from the input. */
void fields_put(struct buf *out, const struct gateway_config *c);
MUST_USE bool fields_get(struct wire *in, struct arena *a, struct fields *out, struct err *e);

/* A request, as it will be sent but for its credential. */
struct field_subject {
    const struct http_head *head;
    const struct target *target;
    struct slice body; /* Whole, if fields_need_body. Such a request is sent with no trailers. */
};

bool fields_need_body(const struct fields *f, const struct http_head *head, const struct target *t);

/* Gives every field that applies, in `a`. On failure the request is to be refused under
 * REFUSAL_FIELD, and `e` says why without quoting it. */
MUST_USE bool fields_extract(const struct fields *f, struct arena *a, struct field_subject subject,
                             struct request_field **out, size_t *count, struct err *e);
