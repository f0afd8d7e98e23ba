#include "gateway/credentials/placement.h"

#include "gateway/http/escape.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

/* Some services take the key as the user name, and nothing or a fixed word as the password. A half
 * of user:password that is shorter than these turns up in innocent text. */
enum { HALF_MIN = 4, KEY_MIN = 16 };

/* CGI reads `-` as `_`, and PHP does so with `.` and space too. */
static int folded(char c) {
    return c == '-' || c == '.' || c == ' ' ? '_' : tolower((unsigned char)c);
}

bool placement_names_alike(struct slice name, const char *bound) {
    size_t i = 0;
    while (i < name.len && bound[i] && folded(name.ptr[i]) == folded(bound[i]))
        i++;
    return !bound[i] && (i == name.len || name.ptr[i] == '[');
}

static bool is_placeholder(const struct placed *p, struct slice text) {
    return text.len == p->placeholder.len &&
           CRYPTO_memcmp(text.ptr, p->placeholder.ptr, text.len) == 0;
}

/* A server drops the blanks around a value, so that is the form it would echo. */
static void hide(struct arena *a, struct placed *p, struct slice form) {
    form = http_trim(form);
    for (size_t i = 0; i < p->forms.count; i++)
        if (slice_eq(p->forms.items[i], form))
            return;
    if (form.len)
        *ARENA_PUSH(a, p->forms.items, p->forms.count) = form;
}

/* ---- A header ---- */

static void header_prepare(struct arena *a, struct placed *p, struct slice secret) {
    p->sent = http_trim(slice_of(arena_format(a, "%s%.*s", p->binding->prefix, SLICE_ARG(secret))));
}

/* What follows `prefix` in the one bound field. A scheme's name may be in either case. */
static bool header_value(const struct placed *p, const struct http_head *h, const char *prefix,
                         struct slice *value) {
    size_t count = 0;
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++)
        if (placement_names_alike(f->name, p->binding->header)) {
            *value = f->value;
            count++;
        }
    struct slice start;
    return count == 1 && slice_take(value, strlen(prefix), &start) &&
           slice_is_nocase(start, prefix);
}

static bool header_is_asked_for(const struct placed *p, const struct http_head *h,
                                struct slice query) {
    (void)query;
    struct slice value;
    return header_value(p, h, p->binding->prefix, &value) && is_placeholder(p, value);
}

static void header_attach(const struct placed *p, struct arena *a, struct outgoing *request) {
    struct http_head *h = &request->head;
    struct http_field *fields = arena_alloc(a, h->field_count + 1, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; i < h->field_count; i++)
        if (!placement_names_alike(h->fields[i].name, p->binding->header))
            fields[count++] = h->fields[i];
    fields[count++] = (struct http_field){ slice_of(p->binding->header), p->sent, true };
    h->fields = fields;
    h->field_count = count;
}

/* ---- Basic authentication (RFC 7617) ---- */

static struct slice without_padding(struct slice base64) {
    while (slice_ends(base64, SLICE("=")))
        base64.len--;
    return base64;
}

static void basic_prepare(struct arena *a, struct placed *p, struct slice secret) {
    char *base64 = arena_alloc(a, secret.len / 3 + 2, 4);
    EVP_EncodeBlock((unsigned char *)base64, (const unsigned char *)secret.ptr, (int)secret.len);
    p->sent = slice_of(arena_format(a, "Basic %s", base64));
    hide(a, p, slice_of(base64));
    hide(a, p, without_padding(slice_of(base64)));
    struct slice user, password = secret;
    if (!slice_cut(&password, ':', &user))
        return;
    if (password.len >= HALF_MIN)
        hide(a, p, password);
    if (user.len > password.len && user.len >= (password.len < HALF_MIN ? HALF_MIN : KEY_MIN))
        hide(a, p, user);
}

static bool basic_is_asked_for(const struct placed *p, const struct http_head *h,
                               struct slice query) {
    (void)query;
    struct slice base64, user;
    if (!header_value(p, h, "Basic ", &base64))
        return false;
    SCOPED(buf_free) struct buf room = { 0 };
    char *plain = buf_reserve(&room, base64.len);
    int len =
        EVP_DecodeBlock((unsigned char *)plain, (const unsigned char *)base64.ptr, (int)base64.len);
    size_t padding = base64.len - without_padding(base64).len; /* It is decoded as zeros. */
    if (len < 0 || (size_t)len < padding)
        return false;
    struct slice password = { plain, (size_t)len - padding };
    return slice_cut(&password, ':', &user) && is_placeholder(p, password);
}

/* ---- A query parameter ---- */

static void query_prepare(struct arena *a, struct placed *p, struct slice secret) {
    SCOPED(buf_wipe) struct buf value = { 0 };
    escape_add(&value, secret, "");
    p->sent = slice_of(arena_format(a, "%s=%s", p->binding->param, buf_str(&value)));
    hide(a, p, arena_copy(a, buf_slice(&value)));
}

/* Consumes a pair and the separator before it, which some servers let be a semicolon. */
static struct slice take_pair(struct slice *query) {
    size_t len = 1;
    while (len < query->len && query->ptr[len] != '&' && query->ptr[len] != ';')
        len++;
    struct slice pair = { query->ptr, len };
    *query = (struct slice){ query->ptr + len, query->len - len };
    return pair;
}

static bool is_bound_pair(const struct placed *p, struct slice pair, struct slice *value) {
    SCOPED(buf_free) struct buf plain = { 0 };
    struct slice rest = { pair.ptr + 1, pair.len - 1 }, name = rest;
    if (!slice_cut(&rest, '=', &name))
        rest.len = 0;
    unescape_add(&plain, name, true);
    if (!placement_names_alike(http_trim(buf_slice(&plain)), p->binding->param))
        return false;
    *value = rest;
    return true;
}

static bool query_is_asked_for(const struct placed *p, const struct http_head *h,
                               struct slice query) {
    (void)h;
    SCOPED(buf_free) struct buf plain = { 0 };
    struct slice value = { 0 };
    size_t count = 0;
    while (query.len)
        count += is_bound_pair(p, take_pair(&query), &value);
    unescape_add(&plain, value, true);
    return count == 1 && is_placeholder(p, buf_slice(&plain));
}

static void query_attach(const struct placed *p, struct arena *a, struct outgoing *request) {
    SCOPED(buf_free) struct buf kept = { 0 };
    /* To most servers only an `&` ends a value, so one that is removed passes to the next pair. */
    bool parted = false;
    for (struct slice query = request->target.query, value; query.len;) {
        struct slice pair = take_pair(&query);
        parted |= pair.ptr[0] != ';';
        if (is_bound_pair(p, pair, &value) || (!kept.len && pair.len == 1))
            continue;
        buf_add_char(&kept, parted ? '&' : ';');
        buf_add(&kept, (struct slice){ pair.ptr + 1, pair.len - 1 });
        parted = false;
    }
    request->target.query = slice_of(arena_format(a, "?%s%s%.*s", kept.len ? kept.ptr + 1 : "",
                                                  kept.len ? "&" : "", SLICE_ARG(p->sent)));
}

static const struct {
    void (*prepare)(struct arena *a, struct placed *p, struct slice secret);
    bool (*is_asked_for)(const struct placed *p, const struct http_head *h, struct slice query);
    void (*attach)(const struct placed *p, struct arena *a, struct outgoing *request);
} placements[] = {
    [PLACEMENT_HEADER] = { header_prepare, header_is_asked_for, header_attach },
    [PLACEMENT_BASIC] = { basic_prepare, basic_is_asked_for, header_attach },
    [PLACEMENT_QUERY] = { query_prepare, query_is_asked_for, query_attach },
};

void placement_prepare(struct arena *a, const struct binding *b, struct slice placeholder,
                       struct slice secret, struct placed *out) {
    *out = (struct placed){ .binding = b, .placeholder = placeholder };
    hide(a, out, secret);
    placements[b->placement].prepare(a, out, secret);
}

bool placement_is_asked_for(const struct placed *p, const struct http_head *request,
                            struct slice query) {
    return p->placeholder.len && placements[p->binding->placement].is_asked_for(p, request, query);
}

void placement_attach(const struct placed *p, struct arena *a, struct outgoing *request) {
    placements[p->binding->placement].attach(p, a, request);
}
