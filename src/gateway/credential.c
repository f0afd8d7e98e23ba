#include "gateway/credential.h"

#include <openssl/crypto.h>

struct credential *credential_find(struct credential *all, size_t count, const struct target *t) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < all[i].destination_count; j++)
            if (destination_matches(&all[i].destinations[j], t->endpoint.host.text,
                                    t->endpoint.port, slice_of(t->path)))
                return &all[i];
    return NULL;
}

bool credential_is_asked_for(const struct credential *c, const struct http_head *request) {
    struct slice value;
    return http_field_count(request, c->header, &value) == 1 &&
           slice_skip(&value, slice_of(c->prefix)) && value.len == strlen(c->placeholder) &&
           CRYPTO_memcmp(value.ptr, c->placeholder, value.len) == 0;
}

void credential_add_field(const struct credential *c, struct buf *head) {
    buf_printf(head, "%s: %s%s\r\n", c->header, c->prefix, c->secret);
}

static bool is_bound_to(const struct credential *c, const char *host) {
    for (size_t i = 0; i < c->destination_count; i++)
        if (destination_covers_host(&c->destinations[i], host))
            return true;
    return false;
}

struct secrets credential_secrets_of(struct arena *a, const struct credential *all, size_t count,
                                     const char *host) {
    struct secrets found = { 0 };
    /* A server drops the blanks around a header's value, so that is the form it would echo. */
    for (size_t i = 0; i < count; i++)
        if (is_bound_to(&all[i], host))
            *ARENA_PUSH(a, found.items, found.count) = http_trim(slice_of(all[i].secret));
    return found;
}

bool credential_can_scrub(const struct http_head *reply) {
    struct slice coding = SLICE("");
    return http_field_count(reply, "content-encoding", &coding) <= 1 &&
           (coding.len == 0 || slice_is_nocase(coding, "identity"));
}
