#include "gateway/exchange/fieldwork.h"

enum { ADDED_FIELDS = 2, OPTIONS_MAX = 32 };

/* Each list ends in an empty name. */
static const struct slice hop_names[] = {
    SLICE_INIT("connection"),
    SLICE_INIT("keep-alive"),
    SLICE_INIT("proxy-authenticate"),
    SLICE_INIT("proxy-authorization"),
    SLICE_INIT("proxy-connection"),
    SLICE_INIT("te"),
    SLICE_INIT("transfer-encoding"),
    SLICE_INIT("upgrade"),
    { 0 },
};

static const struct slice rewritten_names[] = {
    SLICE_INIT("host"),
    SLICE_INIT("content-length"),
    { 0 },
};

static const struct slice compressing_names[] = {
    SLICE_INIT("accept-encoding"),
    SLICE_INIT("grpc-accept-encoding"),
    SLICE_INIT("sec-websocket-extensions"),
    { 0 },
};

/* Alt-Svc would send the client to another port, or to UDP. */
static const struct slice withheld_names[] = {
    SLICE_INIT(REFUSAL_MARKER),
    SLICE_INIT("alt-svc"),
    { 0 },
};

static bool is_among(struct slice name, const struct slice *names) {
    while (names->len &&
           !(name.len == names->len && strncasecmp(name.ptr, names->ptr, name.len) == 0))
        names++;
    return names->len > 0;
}

/* The names that Connection lists. Each is compared with every field, hence the limit. */
static void list_options(const struct http_head *h, struct slice names[OPTIONS_MAX + 1]) {
    size_t count = 0;
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++) {
        bool more = slice_is_nocase(f->name, "connection");
        for (struct slice rest = f->value; more && count < OPTIONS_MAX;) {
            struct slice name = rest;
            more = slice_cut(&rest, ',', &name);
            names[count] = http_trim(name);
            count += names[count].len > 0;
        }
    }
    names[count] = (struct slice){ 0 };
}

/* With room for ADDED_FIELDS. */
static struct http_head end_to_end(struct arena *a, const struct http_head *h) {
    struct http_head kept = *h;
    struct slice options[OPTIONS_MAX + 1];
    list_options(h, options);
    kept.fields = arena_alloc(a, h->field_count + ADDED_FIELDS, sizeof *kept.fields);
    kept.field_count = 0;
    for (size_t i = 0; i < h->field_count; i++) {
        struct slice name = h->fields[i].name;
        if (!is_among(name, hop_names) && !is_among(name, options))
            kept.fields[kept.field_count++] = h->fields[i];
    }
    return kept;
}

static void remove_all(struct http_head *h, const struct slice *names) {
    size_t kept = 0;
    for (size_t i = 0; i < h->field_count; i++)
        if (!is_among(h->fields[i].name, names))
            h->fields[kept++] = h->fields[i];
    h->field_count = kept;
}

void fieldwork_remove(struct http_head *h, const char *name) {
    remove_all(h, (struct slice[]){ slice_of(name), { 0 } });
}

struct http_head fieldwork_request_trailers(struct arena *a, const struct http_head *h) {
    struct http_head out = end_to_end(a, h);
    remove_all(&out, rewritten_names);
    return out;
}

struct http_head fieldwork_request(struct arena *a, const struct http_head *h, bool uncompressed) {
    struct http_head out = fieldwork_request_trailers(a, h);
    if (uncompressed) {
        remove_all(&out, compressing_names);
        out.fields[out.field_count++] =
            (struct http_field){ SLICE("Accept-Encoding"), SLICE("identity"), false };
    }
    if (http_field_lists(h, "te", SLICE("trailers")))
        out.fields[out.field_count++] =
            (struct http_field){ SLICE("TE"), SLICE("trailers"), false };
    return out;
}

static struct slice scrubbed(struct arena *a, struct secrets secrets, struct slice text) {
    if (!scrub_finds_any(secrets, text))
        return arena_copy(a, text);
    SCOPED(buf_free) struct buf clean = { 0 };
    scrub_whole(secrets, text, &clean);
    return arena_copy(a, buf_slice(&clean));
}

/* HTTP/2 puts names in lower case. */
static bool name_shows(struct secrets secrets, struct slice name) {
    for (const struct slice *s = secrets.items; s < secrets.items + secrets.count; s++)
        for (size_t at = 0; at + s->len <= name.len; at++)
            if (strncasecmp(name.ptr + at, s->ptr, s->len) == 0)
                return true;
    return false;
}

struct http_head fieldwork_reply(struct arena *a, const struct http_head *h, struct secrets secrets,
                                 bool keeps_length) {
    struct http_head out = end_to_end(a, h);
    remove_all(&out, withheld_names);
    if (!keeps_length)
        fieldwork_remove(&out, "content-length");
    out.reason = scrubbed(a, secrets, h->reason);
    size_t kept = 0;
    for (size_t i = 0; i < out.field_count; i++) {
        struct http_field f = out.fields[i];
        if (!name_shows(secrets, f.name))
            out.fields[kept++] =
                (struct http_field){ arena_copy(a, f.name), scrubbed(a, secrets, f.value), false };
    }
    out.field_count = kept;
    return out;
}
