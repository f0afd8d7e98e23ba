/* The [gateway] table: whom the gateway trusts, and where it dials. */
#include "config/loader.h"

#include <arpa/inet.h>

static void read_ca_file(struct loader *l, const struct toml_value *v, struct authority *out) {
    if (!file_load_named(l, v, "CA", out))
        return;
    const char *begin = strstr(out->source.text.ptr, "-----BEGIN CERTIFICATE-----");
    if (!begin || !strstr(begin, "-----END CERTIFICATE-----"))
        load_error(l, v->at,
                   "%s holds no PEM certificate; name a file with a `BEGIN CERTIFICATE` block "
                   "(`openssl x509 -inform der` converts a binary one)",
                   out->source.name);
}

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

static bool read_route(struct loader *l, const struct toml_entry *e, struct routing_config *out) {
    struct host host;
    if (!host_parse(e->key, &host))
        return load_error(l, e->at,
                          "expected a host name, such as \"api.example.com\"; leave out "
                          "any scheme, port, path or `*`");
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

void gateway_read(struct loader *l, const struct toml_value *table, struct gateway_config *out) {
    const struct toml_value *files = toml_get(table, "ca_files");
    for (size_t i = 0; files && i < files->count; i++)
        read_ca_file(l, files->items[i], ARENA_PUSH(l->arena, out->ca_files, out->ca_file_count));
    for (const struct toml_entry *e = toml_entries(toml_get(table, "hosts")); e; e = e->next)
        read_route(l, e, &out->routing);
}
