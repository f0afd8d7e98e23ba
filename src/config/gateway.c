/* The [gateway] table: whom the gateway trusts, and where it dials. */
#include "config/loader.h"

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

void gateway_read(struct loader *l, const struct toml_value *table, struct gateway_config *out) {
    const struct toml_value *files = toml_get(table, "ca_files");
    for (size_t i = 0; files && i < files->count; i++)
        read_ca_file(l, files->items[i], ARENA_PUSH(l->arena, out->ca_files, out->ca_file_count));
    routing_read(l, table, &out->routing);
}
