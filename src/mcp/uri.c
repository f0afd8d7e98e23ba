#include "mcp/uri.h"

#include "config/destination.h"
#include "config/url_path.h"

#include <ctype.h>

enum family { FAMILY_OTHER, FAMILY_FILE, FAMILY_HTTP, FAMILY_HTTPS };

static struct slice take_until(struct slice *in, const char *stops) {
    struct slice taken = { in->ptr, 0 };
    while (taken.len < in->len && !slice_has(slice_of(stops), in->ptr[taken.len]))
        taken.len++;
    *in = (struct slice){ in->ptr + taken.len, in->len - taken.len };
    return taken;
}

static void add_lower(struct buf *out, struct slice text) {
    for (size_t i = 0; i < text.len; i++)
        buf_add_char(out, (char)tolower((unsigned char)text.ptr[i]));
}

static enum family take_scheme(struct slice *uri, struct buf *out) {
    struct slice rest = *uri, scheme = take_until(&rest, ":/?#%");
    if (!slice_skip(&rest, SLICE(":")))
        return FAMILY_OTHER;
    *uri = rest;
    add_lower(out, scheme);
    buf_add_char(out, ':');
    return slice_is_nocase(scheme, "file")    ? FAMILY_FILE
           : slice_is_nocase(scheme, "http")  ? FAMILY_HTTP
           : slice_is_nocase(scheme, "https") ? FAMILY_HTTPS
                                              : FAMILY_OTHER;
}

static bool add_respelt(struct slice in, enum family family, struct buf *out, struct err *e) {
    for (struct slice next; slice_take(&in, 1, &next);) {
        char c = next.ptr[0];
        if (c == '%' && !escape_take(&in, &c))
            return err_set(e, "a %% is not followed by two hexadecimal digits");
        if (!c)
            buf_printf(out, "%%%X%X", hex_digit(next.ptr[1]), hex_digit(next.ptr[2]));
        else if (c == ' ')
            buf_add_str(out, "%20");
        else
            buf_add(out, c == '\\' && family ? SLICE("/") : (struct slice){ &c, 1 });
    }
    return true;
}

static bool add_web_authority(struct slice text, enum family family, struct buf *out,
                              struct err *e) {
    struct host host;
    uint16_t port;
    if (!host_port_parse(text, &host, &port))
        return err_set(e, "it has a user name, or its host or port is malformed");
    buf_printf(out, host.kind == HOST_IPV6 ? "[%s]" : "%s", host.text);
    if (port && port != (family == FAMILY_HTTP ? 80 : 443))
        buf_printf(out, ":%u", port);
    return true;
}

static bool take_authority(struct slice *in, enum family family, struct buf *out, struct err *e) {
    bool web = family == FAMILY_HTTP || family == FAMILY_HTTPS;
    bool given = slice_skip(in, SLICE("//")) || web;
    while (web && slice_skip(in, SLICE("/")))
        ;
    struct slice host = given ? take_until(in, "/") : SLICE("");
    if (given || family)
        buf_add_str(out, "//");
    if (web)
        return add_web_authority(host, family, out, e);
    if (!family || !slice_is_nocase(host, "localhost"))
        buf_add(out, host);
    return true;
}

static bool add_path(struct slice in, enum family family, struct buf *out, struct err *e) {
    SCOPED(buf_free) struct buf rooted = { 0 };
    SCOPED(buf_free) struct buf path = { 0 };
    if (!family && !slice_starts(in, SLICE("/"))) {
        buf_add(out, in);
        return true;
    }
    slice_skip(&in, SLICE("/"));
    buf_add_char(&rooted, '/');
    for (size_t i = 0; i < in.len; i++)
        if (family != FAMILY_FILE || in.ptr[i] != '/' || rooted.ptr[rooted.len - 1] != '/')
            buf_add_char(&rooted, in.ptr[i]);
    if (family == FAMILY_FILE && strstr(rooted.ptr, "%2F"))
        return err_set(e, "a file's path holds an escaped slash");
    if (!url_path_canonical(buf_slice(&rooted), &path, e))
        return false;
    buf_add(out, buf_slice(&path));
    return true;
}

static bool respell(struct slice uri, struct buf *out, struct err *e) {
    for (size_t i = 0; i < uri.len; i++)
        if (iscntrl((unsigned char)uri.ptr[i]) ||
            (uri.ptr[i] == ' ' && (i == 0 || i == uri.len - 1)))
            return err_set(e, "it holds a control character, or a blank at one end");
    SCOPED(buf_free) struct buf respelt = { 0 };
    enum family family = take_scheme(&uri, out);
    if (!add_respelt(take_until(&uri, "?#"), family, &respelt, e))
        return false;
    struct slice rest = buf_slice(&respelt);
    if (!take_authority(&rest, family, out, e) || !add_path(rest, family, out, e))
        return false;
    if (family == FAMILY_FILE && uri.len)
        return err_set(e, "a file's URI has a query or a fragment; escape `?` and `#`");
    buf_add(out, uri);
    return true;
}

/* Decoding can make a scheme of what was none, and a server would then find more to change. */
bool uri_canonical(struct slice uri, struct buf *out, struct err *e) {
    SCOPED(buf_free) struct buf again = { 0 };
    return respell(uri, out, e) && respell(buf_slice(out), &again, e) &&
           (slice_eq(buf_slice(out), buf_slice(&again)) ||
            err_set(e, "it means something else once its escapes are decoded"));
}
