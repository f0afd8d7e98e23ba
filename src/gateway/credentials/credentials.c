#include "gateway/credentials/credentials.h"

#include "gateway/credentials/aws/keyring.h"
#include "gateway/credentials/aws/request.h"
#include "gateway/credentials/placement.h"
#include "gateway/net/destinations.h"

#include <time.h>

struct credential {
    struct binding binding;
    const char *placeholder;
    struct placed placed;      /* Of a fixed secret. */
    struct keyring_entry *aws; /* Or else. */
    bool warned;               /* The operator has heard that it went without its placeholder. */
};

struct credentials {
    struct credential *items;
    size_t count;
    struct keyring *keyring; /* Null with no aws:// binding. */
};

static const char *get_text(struct wire *in) {
    return wire_str(in, in->rest.len);
}

static bool get_binding(struct wire *in, struct arena *a, struct binding *b, struct err *e) {
    if (!destinations_get(in, a, &b->destinations, &b->destination_count, e))
        return false;
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--)
        *ARENA_PUSH(a, b->only, b->only_count) = get_text(in);
    b->name = get_text(in);
    b->placement = wire_u64(in, PLACEMENTS - 1);
    b->header = get_text(in);
    b->prefix = get_text(in);
    b->param = get_text(in);
    b->profile = get_text(in);
    b->always = wire_u64(in, 1);
    return true;
}

struct credentials *credentials_get(struct wire *in, struct arena *a, struct err *e) {
    struct credentials *all = arena_alloc(a, 1, sizeof *all);
    all->count = wire_u64(in, in->rest.len);
    all->items = arena_alloc(a, all->count, sizeof *all->items);
    for (struct credential *c = all->items; c < all->items + all->count; c++) {
        if (!get_binding(in, a, &c->binding, e))
            return NULL;
        c->placeholder = get_text(in);
    }
    for (struct credential *c = all->items; c < all->items + all->count; c++) {
        struct slice secret = slice_of(get_text(in));
        if (c->binding.placement != PLACEMENT_SIGV4) {
            placement_prepare(a, &c->binding, slice_of(c->placeholder), secret, &c->placed);
            continue;
        }
        if (!all->keyring)
            all->keyring = keyring_new(a);
        c->aws = keyring_entry(all->keyring, c->binding.profile);
    }
    return all;
}

void credentials_start(struct credentials *all, uv_loop_t *loop, int keys) {
    if (all->keyring)
        keyring_start(all->keyring, loop, keys);
}

struct credential *credential_find(const struct credentials *all, const struct target *t) {
    for (struct credential *c = all->items; c < all->items + all->count; c++)
        for (size_t i = 0; i < c->binding.destination_count; i++)
            if (destination_matches(&c->binding.destinations[i], t->endpoint.host.text,
                                    t->endpoint.port, slice_of(t->path)))
                return c;
    return NULL;
}

static bool is_open_to(const struct binding *b, const char *origin) {
    for (size_t i = 0; i < b->only_count; i++)
        if (strcmp(b->only[i], origin) == 0)
            return true;
    return b->only_count == 0;
}

static bool refuse(enum refusal *why, enum refusal refusal) {
    *why = refusal;
    return false;
}

bool credential_admits(struct credential *c, const char *origin, const struct http_head *request,
                       const struct target *t, bool *unasked, enum refusal *why) {
    *unasked = false;
    bool own = strcmp(origin, ORIGIN_OPERATOR) == 0;
    c->warned |= own;
    if (!own && !is_open_to(&c->binding, origin))
        return refuse(why, REFUSAL_ORIGIN);
    if (!t->endpoint.tls)
        return refuse(why, REFUSAL_PLAINTEXT);
    if (c->aws)
        return aws_request_is_signable(request, t) || refuse(why, REFUSAL_UNSIGNABLE);
    bool asked = own || placement_is_asked_for(&c->placed, request, t->query);
    if (!asked && !c->binding.always)
        return refuse(why, REFUSAL_PLACEHOLDER);
    *unasked = !asked;
    return true;
}

bool credential_needs_body(const struct credential *c, const struct http_head *request) {
    return c->aws && aws_request_needs_body(request);
}

enum credential_state credential_await(struct credential *c, struct waker waker, struct err *e) {
    return c->aws ? keyring_await(c->aws, waker, e) : CREDENTIAL_READY;
}

void credential_cancel(struct credential *c, struct waker waker) {
    if (c->aws)
        keyring_cancel(c->aws, waker);
}

/* Once for each binding, because a client such as git does this on every request. */
static void warn_if_unasked(struct credential *c, const struct outgoing *request) {
    if (!c->binding.always || c->warned ||
        placement_is_asked_for(&c->placed, &request->head, request->target.query))
        return;
    c->warned = true;
    say("warning: a request to %s did not carry the placeholder of [%s], and was given the "
        "secret because %s; this is said only once",
        request->target.endpoint.host.text, c->binding.name,
        *c->placeholder ? "of secret.inject = \"always\"" : "no secret.variable holds one");
}

bool credential_attach(struct credential *c, struct arena *a, struct outgoing *request,
                       struct err *e) {
    if (c->aws)
        return aws_request_sign(keyring_keys(c->aws), time(NULL), a, request, e);
    warn_if_unasked(c, request);
    placement_attach(&c->placed, a, request);
    return true;
}

static bool is_bound_to(const struct credential *c, const char *host) {
    for (size_t i = 0; i < c->binding.destination_count; i++)
        if (destination_covers_host(&c->binding.destinations[i], host))
            return true;
    return false;
}

bool credentials_want_identity(const struct credentials *all, const char *host) {
    for (size_t i = 0; i < all->count; i++)
        if (is_bound_to(&all->items[i], host))
            return true;
    return false;
}

struct secrets credentials_hidden_in(const struct credentials *all, struct arena *a,
                                     const char *host, unsigned status) {
    struct secrets found = { 0 };
    for (const struct credential *c = all->items; c < all->items + all->count; c++) {
        if (!is_bound_to(c, host))
            continue;
        /* Scrubbing costs a download its length and delays a binary stream, so it is kept to the
         * replies that need it. */
        if (c->aws && (status >= 300 || aws_success_may_echo(host)))
            keyring_add_forms(c->aws, status >= 300, a, &found);
        for (size_t i = 0; i < c->placed.forms.count; i++)
            *ARENA_PUSH(a, found.items, found.count) = c->placed.forms.items[i];
    }
    return found;
}

static bool is_identity(const struct http_head *reply, const char *name) {
    struct slice coding = SLICE("");
    return http_field_count(reply, name, &coding) <= 1 &&
           (coding.len == 0 || slice_is_nocase(coding, "identity"));
}

bool credential_can_scrub(const struct http_head *reply) {
    return is_identity(reply, "content-encoding") && is_identity(reply, "grpc-encoding");
}
