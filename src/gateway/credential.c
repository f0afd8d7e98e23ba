#include "gateway/credential.h"

#include <openssl/crypto.h>

const struct credential *credential_find(const struct credential *all, size_t count,
                                         const struct target *t) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < all[i].destination_count; j++)
            if (destination_matches(&all[i].destinations[j], t->endpoint.host.text,
                                    t->endpoint.port, slice_of(t->path)))
                return &all[i];
    return NULL;
}

bool credential_admits(const struct credential *c, const struct http_head *request) {
    struct slice value;
    return c->always ||
           (http_field_count(request, c->header, &value) == 1 &&
            slice_skip(&value, slice_of(c->prefix)) && value.len == strlen(c->placeholder) &&
            CRYPTO_memcmp(value.ptr, c->placeholder, value.len) == 0);
}

bool credential_replaces(const struct credential *c, struct slice field_name) {
    return slice_is_nocase(field_name, c->header) || slice_is_nocase(field_name, "accept-encoding");
}

void credential_add_fields(const struct credential *c, struct buf *head) {
    buf_printf(head, "Accept-Encoding: identity\r\n%s: %s%s\r\n", c->header, c->prefix, c->secret);
}

/* A server drops the blanks around a header's value, so that is the form that it would echo. */
struct slice credential_secret(const struct credential *c) {
    return c ? http_trim(slice_of(c->secret)) : SLICE("");
}

bool credential_can_scrub(const struct http_head *reply) {
    struct slice coding = SLICE("");
    return http_field_count(reply, "content-encoding", &coding) <= 1 &&
           (coding.len == 0 || slice_is_nocase(coding, "identity"));
}
