#include "config/destination.h"

#include <arpa/inet.h>
#include <ctype.h>

enum { LABEL_MAX = 63, PATTERN_MAX = 2048 };

/* The first twelve bytes of the IPv6 forms whose last four are an IPv4 address. */
static const unsigned char wrappers[][12] = {
    { [10] = 0xff, [11] = 0xff }, /* Mapped, RFC 4291. */
    { [8] = 0xff, [9] = 0xff },   /* Translated, RFC 2765. */
    { 0x00, 0x64, 0xff, 0x9b },   /* NAT64, RFC 6052. */
};

static bool wraps_ipv4(const unsigned char *bytes) {
    static const unsigned char zeros[12];
    for (size_t i = 0; i < COUNT(wrappers); i++)
        if (memcmp(bytes, wrappers[i], sizeof wrappers[i]) == 0)
            return true;
    /* The old "compatible" form, which must not swallow :: and ::1. */
    return memcmp(bytes, zeros, sizeof zeros) == 0 && (bytes[12] || bytes[13]);
}

static bool parse_address(int family, struct host *h) {
    unsigned char bytes[16];
    const unsigned char *address = bytes;
    if (inet_pton(family, h->text, bytes) != 1)
        return false;
    if (family == AF_INET6 && wraps_ipv4(bytes)) {
        family = AF_INET;
        address += 12;
    }
    h->kind = family == AF_INET ? HOST_IPV4 : HOST_IPV6;
    return inet_ntop(family, address, h->text, sizeof h->text) != NULL;
}

static bool is_label(struct slice label) {
    for (size_t i = 0; i < label.len; i++)
        if (!isalnum((unsigned char)label.ptr[i]) && label.ptr[i] != '-' && label.ptr[i] != '_')
            return false;
    return label.len > 0 && label.len <= LABEL_MAX && label.ptr[0] != '-';
}

/* A host whose last label is a number is an address to inet_aton and to every URL parser. */
static bool is_number(struct slice label) {
    int base = slice_skip(&label, SLICE("0x")) ? 16 : 10;
    for (size_t i = 0; i < label.len; i++)
        if (hex_digit(label.ptr[i]) < 0 || hex_digit(label.ptr[i]) >= base)
            return false;
    return true;
}

bool host_parse(struct slice text, struct host *out) {
    bool rooted = slice_ends(text, SLICE("."));
    text.len -= rooted;
    if (text.len == 0 || text.len > HOST_MAX)
        return false;
    *out = (struct host){ .kind = HOST_NAME };
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c <= ' ' || c > '~')
            return false;
        out->text[i] = (char)tolower(c);
    }
    if (slice_has(text, ':'))
        return !rooted && parse_address(AF_INET6, out);
    struct slice rest = { out->text, text.len }, label;
    while (slice_cut(&rest, '.', &label))
        if (!is_label(label))
            return false;
    return is_label(rest) && (!is_number(rest) || (!rooted && parse_address(AF_INET, out)));
}

bool host_port_parse(struct slice text, struct host *out, uint16_t *port) {
    struct slice host = text;
    bool has_port;
    if (slice_skip(&text, SLICE("["))) {
        if (!slice_cut(&text, ']', &host) || !slice_has(host, ':'))
            return false;
        has_port = text.len > 0;
        if (has_port && !slice_skip(&text, SLICE(":")))
            return false;
    } else {
        has_port = slice_cut(&text, ':', &host);
    }
    uint64_t number = 0;
    if (has_port && (!slice_to_u64(text, UINT16_MAX, &number) || text.ptr[0] == '0'))
        return false;
    *port = (uint16_t)number;
    return host_parse(host, out);
}

static bool is_unreserved(int c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '.' || c == '_' || c == '~';
}

bool escape_take(struct slice *in, char *plain) {
    struct slice digits;
    if (!slice_take(in, 2, &digits) || hex_digit(digits.ptr[0]) < 0 || hex_digit(digits.ptr[1]) < 0)
        return false;
    int c = hex_digit(digits.ptr[0]) * 16 + hex_digit(digits.ptr[1]);
    *plain = (char)(is_unreserved(c) ? c : 0);
    return true;
}

/* A request's path is matched after needless escapes are decoded, so a pattern with one never
 * would. */
static bool check_escapes(struct slice path, struct err *e) {
    for (struct slice before; slice_cut(&path, '%', &before);) {
        char plain;
        if (!escape_take(&path, &plain))
            return err_set(e, "a `%%` needs two hexadecimal digits; for itself, write `%%25`");
        if (plain)
            return err_set(e, "`%%%.2s` matches no request; write `%c`", path.ptr - 2, plain);
    }
    return true;
}

/* `path` is what follows the first slash. */
static bool parse_path(struct arena *a, struct slice path, struct destination *out, struct err *e) {
    bool suffix = slice_skip(&path, SLICE("*"));
    if (slice_has(path, '*'))
        return err_set(e, "`*` may only begin a path, as in `/*.json`; a plain path such as `/v2` "
                          "already covers everything below it");
    for (size_t i = 0; i < path.len; i++)
        if ((unsigned char)path.ptr[i] <= ' ' || (unsigned char)path.ptr[i] > '~' ||
            strchr("?#\\", path.ptr[i]))
            return err_set(e, "a path has no query, fragment, backslash or blank, and is ASCII; "
                              "remove or percent-encode the rest");
    if (!check_escapes(path, e))
        return false;
    if (path.len == 0)
        return true;
    const char *fenced = arena_format(a, "%s%.*s/", suffix ? "" : "/", SLICE_ARG(path));
    out->path_kind = suffix ? PATH_SUFFIX : PATH_PREFIX;
    out->path = arena_str(a, (struct slice){ fenced, strlen(fenced) - 1 });
    if (strstr(fenced, "/./") || strstr(fenced, "/../") || strstr(out->path, "//"))
        return err_set(e, "a path with an empty, `.` or `..` segment matches no request; remove "
                          "that segment");
    return true;
}

bool destination_parse(struct arena *a, struct slice text, struct destination *out, struct err *e) {
    if (text.len > PATTERN_MAX)
        return err_set(e, "a destination is limited to %d bytes; shorten it", PATTERN_MAX);
    *out = (struct destination){ .text = arena_str(a, text), .path = "" };
    if (strstr(out->text, "://"))
        return err_set(e, "a destination has no scheme; begin with the host");
    struct slice authority = text, path = text;
    bool has_path = slice_cut(&path, '/', &authority);
    out->subdomains = slice_skip(&authority, SLICE("*."));
    if (slice_has(authority, '*'))
        return err_set(e, "`*` may only stand for the subdomains of a name; write `*.example.com`");
    struct host host;
    if (!host_port_parse(authority, &host, &out->port))
        return err_set(e, "expected a host name or IP address, then perhaps a port from 1 to 65535 "
                          "and a path, as in `api.example.com:8443/v2`");
    if (out->subdomains && host.kind != HOST_NAME)
        return err_set(e, "an address has no subdomains; remove `*.`");
    out->host = arena_str(a, slice_of(host.text));
    return !has_path || parse_path(a, path, out, e);
}

bool destination_covers_host(const struct destination *d, const char *host) {
    if (!d->subdomains)
        return strcmp(host, d->host) == 0;
    size_t len = strlen(host), tail = strlen(d->host);
    return len > tail + 1 && host[len - tail - 1] == '.' && strcmp(host + len - tail, d->host) == 0;
}

static bool covers_port(const struct destination *d, uint16_t port) {
    return d->port ? port == d->port : port == 443 || port == 80;
}

static bool covers_path(const struct destination *d, struct slice path) {
    if (d->path_kind == PATH_ANY)
        return true;
    struct slice wanted = slice_of(d->path);
    if (d->path_kind == PATH_SUFFIX)
        return slice_ends(path, wanted);
    return slice_skip(&path, wanted) &&
           (path.len == 0 || path.ptr[0] == '/' || slice_ends(wanted, SLICE("/")));
}

bool destination_matches(const struct destination *d, const char *host, uint16_t port,
                         struct slice path) {
    return destination_covers_host(d, host) && covers_port(d, port) && covers_path(d, path);
}

bool destination_shares_host(const struct destination *a, const struct destination *b) {
    return strcmp(a->host, b->host) == 0
               ? a->subdomains == b->subdomains
               : destination_covers_host(a, b->host) || destination_covers_host(b, a->host);
}

bool destination_overlaps(const struct destination *a, const struct destination *b) {
    bool ports = a->port == b->port || covers_port(a, b->port) || covers_port(b, a->port);
    bool paths = a->path_kind != b->path_kind || covers_path(a, slice_of(b->path)) ||
                 covers_path(b, slice_of(a->path));
    return destination_shares_host(a, b) && ports && paths;
}
