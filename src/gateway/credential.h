/* credential.h: which secret goes with a request, and how it is attached. Performs no I/O. */
#pragma once

#include "gateway/http/target.h"

struct credential {
    struct destination *destinations;
    size_t destination_count;
    const char *header, *prefix;
    const char *placeholder, *secret;
    bool always;
};

/* The one bound to this target, or null. */
const struct credential *credential_find(const struct credential *all, size_t count,
                                         const struct target *t);

/* Whether the request may have the secret: it carries the placeholder, or needs none. */
bool credential_admits(const struct credential *c, const struct http_head *request);

/* Whether the client's field gives way to one of those that credential_add_fields appends. */
bool credential_replaces(const struct credential *c, struct slice field_name);
void credential_add_fields(const struct credential *c, struct buf *head);

/* What must not come back in a reply. Empty for a null credential. */
struct slice credential_secret(const struct credential *c);

/* Whether a reply's body is in a form in which a copy of the secret would be seen. */
bool credential_can_scrub(const struct http_head *reply);
