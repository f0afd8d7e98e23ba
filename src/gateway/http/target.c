#include "gateway/http/target.h"

#include "config/url_path.h"
#include "policy/channel.h"

static uint16_t default_port(bool tls) {
    return tls ? 443 : 80;
}

bool endpoint_same_place(const struct endpoint *a, const struct endpoint *b) {
    return a->port == b->port && strcmp(a->host.text, b->host.text) == 0;
}

static bool endpoint_eq(const struct endpoint *a, const struct endpoint *b) {
    return a->tls == b->tls && endpoint_same_place(a, b);
}

void endpoint_add(struct buf *out, const struct endpoint *at) {
    buf_printf(out, at->host.kind == HOST_IPV6 ? "[%s]" : "%s", at->host.text);
    if (at->port != default_port(at->tls))
        buf_printf(out, ":%u", at->port);
}

static bool parse_authority(struct slice text, bool tls, struct endpoint *out, struct err *e) {
    if (!host_port_parse(text, &out->host, &out->port))
        return err_set(e, "the host or port is malformed");
    out->tls = tls;
    if (out->port == 0)
        out->port = default_port(tls);
    return true;
}

/* Consumes scheme "://" authority from a URL that has no query. */
static bool take_origin(struct slice *url, struct endpoint *out, struct err *e) {
    struct slice scheme;
    if (!slice_cut(url, ':', &scheme) || !slice_skip(url, SLICE("//")) ||
        !(slice_is_nocase(scheme, "http") || slice_is_nocase(scheme, "https")))
        return err_set(e, "the target is neither a path nor an http URL");
    struct slice authority = *url;
    if (slice_cut(url, '/', &authority))
        *url = (struct slice){ url->ptr - 1, url->len + 1 };
    else
        *url = SLICE("/");
    return parse_authority(authority, slice_is_nocase(scheme, "https"), out, e);
}

static bool check_host_field(const struct http_head *h, struct target *out, struct err *e) {
    struct slice text;
    struct endpoint named;
    if (http_field_count(h, "host", &text) == 0)
        return h->http10 || err_set(e, "the Host header is missing");
    if (!parse_authority(text, out->endpoint.tls, &named, e))
        return false;
    out->misdirected |= !endpoint_eq(&named, &out->endpoint);
    return true;
}

bool target_parse(struct arena *a, const struct http_head *h, const struct endpoint *tunnel,
                  struct target *out, struct err *e) {
    struct slice path = h->target, rest = h->target;
    *out = (struct target){ 0 };
    if (slice_has(h->target, '#'))
        return err_set(e, "the target holds a fragment");
    if (http_field_count(h, "host", NULL) > 1)
        return err_set(e, "the Host header is repeated");
    if (slice_cut(&rest, '?', &path))
        out->query = (struct slice){ rest.ptr - 1, rest.len + 1 };

    bool absolute = !slice_starts(path, SLICE("/"));
    if (absolute && !take_origin(&path, &out->endpoint, e))
        return false;
    if (tunnel) {
        out->misdirected = absolute && !endpoint_eq(&out->endpoint, tunnel);
        out->endpoint = *tunnel;
        if (!check_host_field(h, out, e))
            return false;
    } else if (!absolute) {
        return err_set(e, "this is a proxy, which takes a whole URL or CONNECT");
    }

    SCOPED(buf_free) struct buf canonical = { 0 };
    if (!url_path_canonical(path, &canonical, e))
        return false;
    if (canonical.len > CHANNEL_PATH_MAX)
        return err_set(e, "the path is longer than %d bytes", CHANNEL_PATH_MAX);
    out->path = arena_str(a, buf_slice(&canonical));
    return true;
}
