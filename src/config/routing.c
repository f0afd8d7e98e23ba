/* The keys of [gateway] that say where and how connections go. */
#include "config/loader.h"

#include "config/capture.h"

#include <arpa/inet.h>

static bool parse_socket_address(struct slice text, struct sockaddr_storage *out) {
    struct host host;
    uint16_t port = 0;
    if (!host_parse(text, &host) && !host_port_parse(text, &host, &port))
        return false;
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
    if (inet_pton(AF_INET, host.text, &v4.sin_addr) == 1)
        memcpy(out, &v4, sizeof v4);
    else if (inet_pton(AF_INET6, host.text, &v6.sin6_addr) == 1)
        memcpy(out, &v6, sizeof v6);
    return host.kind != HOST_NAME;
}

/* An entry for such a host would load, and then never apply. */
static bool check_outside(struct loader *l, const struct host *host, struct span at) {
    return !capture_stays_inside(host) ||
           load_error(l, at,
                      "inside the box, %s is the box itself; for a server on this machine's "
                      "loopback, write " MACHINE_HOST,
                      host->text);
}

static bool read_route(struct loader *l, const struct toml_entry *e, struct routing_config *out) {
    struct host host;
    if (!host_parse(e->key, &host))
        return load_error(l, e->at,
                          "expected a host name, such as \"api.example.com\"; leave out "
                          "any scheme, port, path or `*`");
    if (!check_outside(l, &host, e->at))
        return false;
    for (size_t i = 0; i < out->host_count; i++)
        if (strcmp(out->hosts[i].host, host.text) == 0)
            return load_error(l, e->at, "%s is already listed; remove one of the two", host.text);
    struct host_route *route = ARENA_PUSH(l->arena, out->hosts, out->host_count);
    route->host = arena_str(l->arena, slice_of(host.text));
    return parse_socket_address(e->value->text, &route->address) ||
           load_error(l, e->value->at,
                      "expected an IP address and perhaps a port; write "
                      "\"127.0.0.1\", \"127.0.0.1:8443\" or \"[::1]:8443\", say");
}

static bool overlaps_any(const struct destination *d, const struct destination *others, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (others[i].host && destination_overlaps(d, &others[i]))
            return true;
    return false;
}

/* The gateway sees nothing inside a passthrough, so it would silently defeat either of these. */
static bool check_opaque(struct loader *l, const struct destination *d, struct span at) {
    const struct gateway_config *g = &l->config->gateway;
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        if (overlaps_any(d, b->destinations, b->destination_count))
            return load_error(l, at,
                              "this overlaps a destination of [%s], whose secret cannot be "
                              "added inside a passthrough; narrow one of the two",
                              b->name);
    for (const struct field_config *f = g->fields; f < g->fields + g->field_count; f++)
        if (overlaps_any(d, f->destinations, f->destination_count))
            return load_error(l, at,
                              "this overlaps a destination of [gateway.fields.%s], which cannot be "
                              "read inside a passthrough; narrow one of the two",
                              f->name);
    return true;
}

static bool read_passthrough(struct loader *l, const struct toml_value *v,
                             struct routing_config *out) {
    struct destination d;
    struct host host;
    struct err e;
    if (slice_has(v->text, '/') || !destination_parse(l->arena, v->text, &d, &e) || !d.port ||
        !host_parse(slice_of(d.host), &host))
        return load_error(l, v->at,
                          "expected a host and a port, with no scheme or path; write "
                          "\"git.example.com:22\" or \"*.example.com:5432\", say");
    *ARENA_PUSH(l->arena, out->passthrough, out->passthrough_count) = d;
    bool only_below = d.subdomains && !capture_is_localhost(&host);
    return (only_below || check_outside(l, &host, v->at)) && check_opaque(l, &d, v->at);
}

static bool read_published(struct loader *l, const struct toml_value *v,
                           struct routing_config *out) {
    if (v->integer < 1 || v->integer > UINT16_MAX)
        return load_error(l, v->at, "expected a port from 1 to 65535");
    if (v->integer == NAMES_PORT || v->integer == PROXY_PORT || v->integer == CAPTURE_PORT ||
        v->integer == RECEIVER_PORT)
        return load_error(
            l, v->at,
            "inside the box this port is the gateway's, and must stay there; serve on "
            "another");
    for (size_t i = 0; i < out->publish_count; i++)
        if (out->publish[i] == v->integer)
            return load_error(l, v->at, "%u is already listed; remove one of the two",
                              out->publish[i]);
    if (out->publish_count == PUBLISH_MAX)
        return load_error(l, v->at, "`publish` is limited to %d ports; list fewer", PUBLISH_MAX);
    out->publish[out->publish_count++] = (uint16_t)v->integer;
    return true;
}

static bool read_proxy(struct loader *l, const struct toml_value *v, struct routing_config *out) {
    struct slice rest = v->text;
    struct host host;
    uint16_t port;
    if (slice_has(rest, '@')) /* With no place, since an excerpt would show the password. */
        return load_error(l, (struct span){ 0 },
                          "[gateway] upstream_proxy holds a user name or password, and the agent "
                          "may be able to read %s; remove them, and name a local proxy that adds "
                          "them instead",
                          l->config->file.source.name);
    rest.len -= slice_ends(rest, SLICE("/"));
    if (!slice_skip(&rest, SLICE("http://")) || !host_port_parse(rest, &host, &port))
        return load_error(l, v->at,
                          "expected an http:// proxy that takes CONNECT, with no path; write "
                          "\"http://proxy.example.com:3128\", say");
    out->proxy = arena_format(l->arena, "%.*s%s", SLICE_ARG(rest), port ? "" : ":80");
    return true;
}

void routing_read(struct loader *l, const struct toml_value *table, struct routing_config *out) {
    for (const struct toml_entry *e = toml_entries(toml_get(table, "hosts")); e; e = e->next)
        read_route(l, e, out);
    const struct toml_value *v = toml_get(table, "passthrough");
    for (size_t i = 0; v && i < v->count; i++)
        read_passthrough(l, v->items[i], out);
    v = toml_get(table, "publish");
    for (size_t i = 0; v && i < v->count; i++)
        read_published(l, v->items[i], out);
    if ((v = toml_get(table, "upstream_proxy")))
        read_proxy(l, v, out);
    v = toml_get(table, "allow_link_local");
    out->allow_link_local = v && v->boolean;
}
