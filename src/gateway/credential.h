/* credential.h: which secret goes with a request, and how it is attached. Performs no I/O. */
#pragma once

#include "gateway/credentials/scrub.h"
#include "gateway/http/target.h"

struct credential {
    const char *name; /* Of its [egress.NAME] table. */
    struct destination *destinations;
    size_t destination_count;
    const char *header, *prefix;
    const char *placeholder, *secret;
    bool always;
    bool warned; /* The operator has heard that it went without its placeholder. */
};

/* The one bound to this target, or null. */
struct credential *credential_find(struct credential *all, size_t count, const struct target *t);

/* Whether the request carries the placeholder where the secret goes. */
bool credential_is_asked_for(const struct credential *c, const struct http_head *request);

void credential_add_field(const struct credential *c, struct buf *head);

/* What must not come back from `host`: each secret that is bound to it, on any port or path. A
 * server may show in one reply what it was sent in another request. The list lives in `a`. */
struct secrets credential_secrets_of(struct arena *a, const struct credential *all, size_t count,
                                     const char *host);

/* Whether a reply's body is in a form in which a copy of the secret would be seen. */
bool credential_can_scrub(const struct http_head *reply);
