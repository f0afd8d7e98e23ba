#include "gateway/credentials/aws/request.h"

#include "gateway/credentials/aws/chunks.h"
#include "gateway/credentials/aws/scope.h"
#include "gateway/credentials/placement.h"
#include "gateway/http/escape.h"

#define PAYLOAD_FIELD "X-Amz-Content-Sha256"

enum { ADDED_FIELDS = 4 };

enum payload {
    PAYLOAD_UNKNOWN,
    PAYLOAD_UNDECLARED, /* We compute its digest. */
    PAYLOAD_DECLARED,   /* It passes as it is, and the server checks what was declared. */
    PAYLOAD_CHUNKS,
    PAYLOAD_CHUNKS_AND_TRAILERS,
};

static const struct {
    const char *word;
    enum payload kind;
} payloads[] = {
    { "UNSIGNED-PAYLOAD", PAYLOAD_DECLARED },
    { "STREAMING-UNSIGNED-PAYLOAD-TRAILER", PAYLOAD_DECLARED },
    { "STREAMING-" SIGV4_ALGORITHM "-PAYLOAD", PAYLOAD_CHUNKS },
    { "STREAMING-" SIGV4_ALGORITHM "-PAYLOAD-TRAILER", PAYLOAD_CHUNKS_AND_TRAILERS },
};

/* Each list ends in a null. */
static const char *const replaced_fields[] = {
    "Authorization",    "X-Amz-Date", "X-Amz-Security-Token", PAYLOAD_FIELD, "X-Amz-Signature",
    "X-Amz-Region-Set", NULL,
};

/* With every x-amz-*. These mean the same, and are passed on alike, in each version of HTTP. */
static const char *const signed_fields[] = {
    "Content-Encoding", "Content-MD5", "Content-Type", "If-Match", "If-None-Match", "Range", NULL,
};

static const char *const presigning_parameters[] = {
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
    "X-Amz-Security-Token",
    "AWSAccessKeyId",
    NULL,
};

static const char *const s3_services[] = { "s3", "s3-object-lambda", "s3-outposts", "s3express",
                                           NULL };

static bool is_listed(struct slice name, const char *const *names) {
    while (*names && !placement_names_alike(name, *names))
        names++;
    return *names != NULL;
}

static enum payload payload_of(const struct http_head *request, struct slice *word) {
    size_t count = http_field_count(request, PAYLOAD_FIELD, word);
    if (count != 1)
        return count ? PAYLOAD_UNKNOWN : PAYLOAD_UNDECLARED;
    for (size_t i = 0; i < COUNT(payloads); i++)
        if (slice_is(*word, payloads[i].word))
            return payloads[i].kind;
    size_t digits = 0;
    while (digits < word->len && hex_digit(word->ptr[digits]) >= 0)
        digits++;
    return digits == SIGV4_HEX_LEN && digits == word->len ? PAYLOAD_DECLARED : PAYLOAD_UNKNOWN;
}

static struct slice query_of(const struct target *t) {
    struct slice query = t->query;
    slice_skip(&query, SLICE("?"));
    return query;
}

static bool is_presigned(struct slice query) {
    for (bool more = true; more;) {
        SCOPED(buf_free) struct buf plain = { 0 };
        struct slice pair = query;
        more = slice_cut(&query, '&', &pair);
        struct slice name = pair;
        slice_cut(&pair, '=', &name);
        unescape_add(&plain, name, true);
        if (is_listed(buf_slice(&plain), presigning_parameters))
            return true;
    }
    return false;
}

bool aws_request_is_signable(const struct http_head *request, const struct target *t) {
    struct sigv4_scope scope;
    struct slice word;
    return aws_scope_find(t->endpoint.host.text, request, &scope) &&
           payload_of(request, &word) != PAYLOAD_UNKNOWN && !is_presigned(query_of(t));
}

bool aws_request_needs_body(const struct http_head *request) {
    struct slice word;
    return payload_of(request, &word) == PAYLOAD_UNDECLARED;
}

static void append(struct arena *a, struct http_head *h, const char *name, struct slice value,
                   bool sensitive) {
    h->fields[h->field_count++] =
        (struct http_field){ slice_of(name), arena_copy(a, value), sensitive };
}

/* Leaves room for ADDED_FIELDS. */
static void drop_signature(struct arena *a, struct http_head *h) {
    const struct http_head old = *h;
    h->fields = arena_alloc(a, old.field_count + ADDED_FIELDS, sizeof *h->fields);
    h->field_count = 0;
    for (size_t i = 0; i < old.field_count; i++)
        if (!is_listed(old.fields[i].name, replaced_fields))
            h->fields[h->field_count++] = old.fields[i];
}

static void choose_fields(struct arena *a, const struct outgoing *request,
                          struct sigv4_request *out) {
    const struct http_head *h = &request->head;
    struct http_head chosen = { .fields = arena_alloc(a, h->field_count + 1, sizeof *h->fields) };
    SCOPED(buf_free) struct buf host = { 0 };
    endpoint_add(&host, &request->target.endpoint);
    append(a, &chosen, "Host", buf_slice(&host), false);
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++) {
        struct slice rest = f->name, start;
        if (is_listed(f->name, signed_fields) ||
            (slice_take(&rest, strlen("x-amz-"), &start) && slice_is_nocase(start, "x-amz-")))
            chosen.fields[chosen.field_count++] = *f;
    }
    out->fields = chosen.fields;
    out->field_count = chosen.field_count;
}

/* Servers differ over `+` and over what needs an escape, so they are sent what is signed. */
static void escape_query(struct arena *a, struct target *t) {
    SCOPED(buf_free) struct buf query = { 0 };
    sigv4_add_escaped_query(&query, query_of(t));
    t->query = query.len ? slice_of(arena_format(a, "?%s", query.ptr)) : SLICE("");
}

bool aws_request_sign(const struct aws_keys *keys, time_t now, struct arena *a,
                      struct outgoing *request, struct err *e) {
    struct http_head *h = &request->head;
    struct sigv4_request r = { .method = h->method, .path = slice_of(request->target.path) };
    struct sigv4_scope scope;
    enum payload kind = payload_of(h, &r.payload);
    if (kind == PAYLOAD_UNKNOWN || !aws_scope_find(request->target.endpoint.host.text, h, &scope))
        return err_set(e, "the request cannot be signed for AWS");
    struct sigv4_hex digest;
    if (kind == PAYLOAD_UNDECLARED) {
        digest = sigv4_digest(request->body);
        r.payload = slice_of(digest.text);
    }
    struct sigv4_signer signer;
    sigv4_begin(&signer, keys->secret, now, &scope);
    drop_signature(a, h);
    append(a, h, "X-Amz-Date", slice_of(signer.moment), false);
    append(a, h, PAYLOAD_FIELD, r.payload, false);
    if (*keys->token)
        append(a, h, "X-Amz-Security-Token", slice_of(keys->token), true);

    escape_query(a, &request->target);
    r.query = query_of(&request->target);
    r.s3_path = is_listed(slice_of(scope.service), s3_services);
    choose_fields(a, request, &r);
    SCOPED(buf_free) struct buf authorization = { 0 };
    struct sigv4_hex seed = sigv4_authorize(&signer, keys->id, &r, &authorization);
    append(a, h, "Authorization", buf_slice(&authorization), true);
    if (kind == PAYLOAD_CHUNKS || kind == PAYLOAD_CHUNKS_AND_TRAILERS)
        request->signer = body_signer_new(&signer, seed, kind == PAYLOAD_CHUNKS_AND_TRAILERS);
    explicit_bzero(&signer, sizeof signer);
    return true;
}

/* AWS itself quotes a request only in an error. At these, a customer's code answers. */
bool aws_success_may_echo(const char *host) {
    static const char *const marks[] = { "execute-api.", "appsync-api.",
                                         "gateway.bedrock-agentcore." };
    for (size_t i = 0; i < COUNT(marks); i++)
        if (strstr(host, marks[i]))
            return true;
    return !aws_is_own_host(host);
}
