#include "gateway/credentials/aws/sigv4.h"

#include "gateway/http/escape.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

enum { DATE_LEN = 8 };

static struct sigv4_hex hex_of(const unsigned char digest[SIGV4_DIGEST_BYTES]) {
    SCOPED(buf_free) struct buf text = { 0 };
    struct sigv4_hex hex;
    buf_add_hex(&text, digest, SIGV4_DIGEST_BYTES);
    memcpy(hex.text, buf_str(&text), sizeof hex.text);
    return hex;
}

struct sigv4_hex sigv4_digest(struct slice bytes) {
    unsigned char digest[SIGV4_DIGEST_BYTES];
    if (!SHA256((const unsigned char *)bytes.ptr, bytes.len, digest))
        die("compute a digest");
    return hex_of(digest);
}

/* `out` may be the key. */
static void mac(const void *key, size_t key_len, struct slice text, unsigned char *out) {
    if (!HMAC(EVP_sha256(), key, (int)key_len, (const unsigned char *)text.ptr, text.len, out,
              NULL))
        die("compute a signature");
}

void sigv4_begin(struct sigv4_signer *s, const char *secret, time_t now,
                 const struct sigv4_scope *scope) {
    struct tm utc;
    if (!gmtime_r(&now, &utc) || !strftime(s->moment, sizeof s->moment, "%Y%m%dT%H%M%SZ", &utc))
        die("the clock is out of range");
    (void)snprintf(s->scope, sizeof s->scope, "%.*s/%s/%s/aws4_request", DATE_LEN, s->moment,
                   scope->region, scope->service);
    SCOPED(buf_wipe) struct buf root = { 0 };
    buf_printf(&root, "AWS4%s", secret);
    mac(root.ptr, root.len, (struct slice){ s->moment, DATE_LEN }, s->key);
    mac(s->key, sizeof s->key, slice_of(scope->region), s->key);
    mac(s->key, sizeof s->key, slice_of(scope->service), s->key);
    mac(s->key, sizeof s->key, SLICE("aws4_request"), s->key);
}

struct sigv4_hex sigv4_sign(const struct sigv4_signer *s, const char *algorithm, const char *rest) {
    SCOPED(drop_str) char *text = xformat("%s\n%s\n%s\n%s", algorithm, s->moment, s->scope, rest);
    unsigned char signature[SIGV4_DIGEST_BYTES];
    mac(s->key, sizeof s->key, slice_of(text), signature);
    return hex_of(signature);
}

/* Consumes up to the next `sep`, or to the end. */
static struct slice take_part(struct slice *in, char sep) {
    struct slice part = *in;
    if (!slice_cut(in, sep, &part))
        in->len = 0;
    return part;
}

/* ---- The path ---- */

static void add_s3_path(struct buf *out, struct slice path) {
    size_t start = out->len;
    escape_add(out, path, "/%");
    for (size_t i = start; i + 2 < out->len; i++)
        for (size_t j = i + 1; out->ptr[i] == '%' && j <= i + 2; j++)
            out->ptr[j] = (char)toupper((unsigned char)out->ptr[j]);
}

/* Without empty, "." and ".." segments, and with each escape escaped. */
static void add_tidied_path(struct buf *out, struct slice path) {
    size_t start = out->len;
    for (struct slice rest = path; rest.len;) {
        struct slice segment = take_part(&rest, '/');
        if (slice_is(segment, "..")) {
            const char *slash = memrchr(out->ptr + start, '/', out->len - start);
            buf_truncate(out, slash ? (size_t)(slash - out->ptr) : start);
        } else if (segment.len && !slice_is(segment, ".")) {
            buf_add_char(out, '/');
            escape_add(out, segment, "");
        }
    }
    if (out->len == start || slice_ends(path, SLICE("/")))
        buf_add_char(out, '/');
}

/* ---- The query and the fields, each as sorted pairs ---- */

struct pair {
    struct slice name, value;
    size_t order;
};

static int by_name_and_order(const void *left, const void *right) {
    const struct pair *a = left, *b = right;
    int names = slice_cmp(a->name, b->name);
    return names ? names : (a->order > b->order) - (a->order < b->order);
}

static int by_name_and_value(const void *left, const void *right) {
    const struct pair *a = left, *b = right;
    int names = slice_cmp(a->name, b->name);
    return names ? names : slice_cmp(a->value, b->value);
}

static void add_escaped_afresh(struct buf *out, struct slice text) {
    SCOPED(buf_free) struct buf plain = { 0 };
    unescape_add(&plain, text, true);
    escape_add(out, buf_slice(&plain), "");
}

void sigv4_add_escaped_query(struct buf *out, struct slice query) {
    for (size_t start = out->len; query.len;) {
        struct slice rest = take_part(&query, '&'), name;
        if (rest.len && out->len > start)
            buf_add_char(out, '&');
        if (slice_cut(&rest, '=', &name)) {
            add_escaped_afresh(out, name);
            buf_add_char(out, '=');
        }
        add_escaped_afresh(out, rest);
    }
}

static void add_query(struct arena *a, struct buf *out, struct slice query) {
    SCOPED(buf_free) struct buf escaped = { 0 };
    sigv4_add_escaped_query(&escaped, query);
    struct pair *pairs = NULL;
    size_t count = 0;
    for (struct slice rest = buf_slice(&escaped); rest.len;) {
        struct pair *p = ARENA_PUSH(a, pairs, count);
        p->value = take_part(&rest, '&');
        p->name = take_part(&p->value, '=');
    }
    if (pairs)
        qsort(pairs, count, sizeof *pairs, by_name_and_value);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s%.*s=%.*s", i ? "&" : "", SLICE_ARG(pairs[i].name),
                   SLICE_ARG(pairs[i].value));
}

/* Each run of blanks becomes one space. */
static void add_value(struct buf *out, struct slice value) {
    value = http_trim(value);
    for (size_t i = 0; i < value.len; i++)
        if (!isblank((unsigned char)value.ptr[i]))
            buf_add_char(out, value.ptr[i]);
        else if (!isblank((unsigned char)value.ptr[i - 1]))
            buf_add_char(out, ' ');
}

static void add_fields(struct arena *a, const struct sigv4_request *r, struct buf *out,
                       struct buf *names) {
    struct pair *pairs = arena_alloc(a, r->field_count, sizeof *pairs);
    for (size_t i = 0; i < r->field_count; i++) {
        char *name = arena_str(a, r->fields[i].name);
        for (char *c = name; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        pairs[i] = (struct pair){ slice_of(name), r->fields[i].value, i };
    }
    qsort(pairs, r->field_count, sizeof *pairs, by_name_and_order);
    for (size_t i = 0; i < r->field_count; i++) {
        if (i == 0 || !slice_eq(pairs[i].name, pairs[i - 1].name)) {
            buf_printf(out, "%s:", pairs[i].name.ptr);
            buf_printf(names, "%s%s", i ? ";" : "", pairs[i].name.ptr);
        }
        add_value(out, pairs[i].value);
        bool more = i + 1 < r->field_count && slice_eq(pairs[i].name, pairs[i + 1].name);
        buf_add_char(out, more ? ',' : '\n');
    }
}

void sigv4_add_canonical(const struct sigv4_request *r, struct buf *out, struct buf *names) {
    SCOPED(arena_free) struct arena a = { 0 };
    buf_printf(out, "%.*s\n", SLICE_ARG(r->method));
    (r->s3_path ? add_s3_path : add_tidied_path)(out, r->path);
    buf_add_char(out, '\n');
    add_query(&a, out, r->query);
    buf_add_char(out, '\n');
    add_fields(&a, r, out, names);
    buf_printf(out, "\n%s\n%.*s", buf_str(names), SLICE_ARG(r->payload));
}

struct sigv4_hex sigv4_authorize(const struct sigv4_signer *s, const char *key_id,
                                 const struct sigv4_request *r, struct buf *out) {
    SCOPED(buf_free) struct buf canonical = { 0 };
    SCOPED(buf_free) struct buf names = { 0 };
    sigv4_add_canonical(r, &canonical, &names);
    struct sigv4_hex digest = sigv4_digest(buf_slice(&canonical));
    struct sigv4_hex signature = sigv4_sign(s, SIGV4_ALGORITHM, digest.text);
    buf_printf(out, SIGV4_ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", key_id,
               s->scope, buf_str(&names), signature.text);
    return signature;
}
