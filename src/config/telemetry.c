/* The [telemetry.LABEL] tables. */
#include "base/path.h"
#include "base/text.h"
#include "config/capture.h"
#include "config/loader.h"
#include "config/protected.h"

#include <limits.h>
#include <netinet/in.h>
#include <sys/stat.h>

enum { URL_MAX = 2048 };

const struct variable receiver_variables[] = {
    { "OTEL_EXPORTER_OTLP_ENDPOINT", RECEIVER_URL },
    { "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", RECEIVER_URL "/v1/traces" },
    { "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf" },
    { 0 },
};

static const char *const topic_names[TOPICS] = {
    [TOPIC_DENY] = "deny", [TOPIC_PERMIT] = "permit",   [TOPIC_TRACE] = "trace",
    [TOPIC_LOGS] = "logs", [TOPIC_METRICS] = "metrics",
};

static void read_topic(struct loader *l, const struct toml_value *item, struct target_config *out) {
    for (size_t i = 0; i < TOPICS; i++) {
        if (!slice_is(item->text, topic_names[i]))
            continue;
        if (out->takes[i])
            load_error(l, item->at, "`%s` is already listed; remove one of the two",
                       topic_names[i]);
        out->takes[i] = true;
        return;
    }
    load_error(l, item->at,
               "unknown kind of record; write \"deny\", \"permit\", \"trace\", \"logs\" or "
               "\"metrics\"");
}

static void read_include(struct loader *l, const struct toml_value *list,
                         struct target_config *out) {
    if (list && list->count == 0)
        load_error(l, list->at,
                   "`include` is empty; name what the target takes, or remove the key");
    for (size_t i = 0; list && i < list->count; i++)
        read_topic(l, list->items[i], out);
    for (size_t i = 0; i < TOPICS; i++)
        out->takes[i] |= !list || i == TOPIC_LOGS || i == TOPIC_METRICS;
}

/* ---- kind = "file" ---- */

static const char *bars_box_dir(struct loader *l, const char *path) {
    static const char *const own[] = { "boxwood", "control",  "journal",
                                       "mcp",     "catalogs", BOX_SPOOL_DIR };
    const char *private = file_join(l->arena, l->config->box_dir, "private");
    if (!path_below(path, private))
        return "lies in box_dir, but not below its private/";
    for (size_t i = 0; i < COUNT(own); i++)
        if (path_within(path, file_join(l->arena, private, own[i])))
            return "is part of the box's own state";
    return NULL;
}

static bool is_in_box_dir(const struct loader *l, const char *path) {
    return l->config->box_dir && path_within(path, l->config->box_dir);
}

static const char *bars_file(struct loader *l, const char *path, enum grant_kind unused) {
    (void)unused;
    const struct config *c = l->config;
    struct stat st;
    if (place_is_kernel(path) || (stat(path, &st) == 0 && !S_ISREG(st.st_mode)))
        return "is not a regular file";
    if (strlen(path_name(path)) + sizeof TARGET_OVERFLOW_SUFFIX ".1" > NAME_MAX)
        return "has too long a name";
    for (size_t i = 0; i + 1 < c->telemetry.target_count; i++) {
        const char *other = c->telemetry.targets[i].path;
        if (other && strcmp(other, path) == 0)
            return arena_format(l->arena, "[telemetry.%s] writes", c->telemetry.targets[i].label);
    }
    if (is_in_box_dir(l, path))
        return bars_box_dir(l, path);
    if (config_protects(c, path) || strcmp(path, c->file.path) == 0 ||
        (c->policy && strcmp(path, c->policy->path) == 0))
        return "the box has another use for";
    return place_bars_living(l, path);
}

static bool protect(struct loader *l, const char *path, struct span at) {
    struct protected_files *all = l->config->protected;
    if (config_protects(l->config, path))
        return load_error(l, at, "the box has another use for %s; name another file", path);
    if (!config_protect(l->config, path, false))
        return load_error(l, at, "cannot reach %s: %m; name another file", path);
    all->items[all->count - 1].holds_records = true;
    return true;
}

/* The older files too, or the agent could read one, or leave one there to be taken for the box's.
 */
static void read_file_target(struct loader *l, const struct toml_value *v,
                             struct target_config *out) {
    static const struct list_rules rules = { "destination", RESOLVE_MAY_BE_MISSING,
                                             .bars = bars_file };
    const char *path = out->path = listed_path(l, v, &rules);
    if (!path || is_in_box_dir(l, path))
        return;
    const char *overflow = arena_format(l->arena, "%s" TARGET_OVERFLOW_SUFFIX, path);
    bool ok = protect(l, path, v->at) && protect(l, overflow, v->at) &&
              protect(l, arena_format(l->arena, "%s.1", overflow), v->at);
    for (unsigned n = 1; ok && n <= TARGET_OLDER_FILES; n++)
        ok = protect(l, arena_format(l->arena, "%s.%u", path, n), v->at);
}

/* ---- kind = "otlp" ---- */

bool target_host_is_local(const struct host *host) {
    if (host->kind == HOST_NAME)
        return capture_is_localhost(host) || strcmp(host->text, MACHINE_HOST) == 0;
    return slice_starts(slice_of(host->text), SLICE("127.")) || strcmp(host->text, "::1") == 0;
}

static bool is_loopback(const struct sockaddr_storage *address) {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    memcpy(&v4, address, sizeof v4);
    memcpy(&v6, address, sizeof v6);
    return address->ss_family == AF_INET ? ntohl(v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
}

static bool stays_on_machine(const struct routing_config *r, const struct host *host) {
    for (size_t i = 0; i < r->host_count; i++)
        if (strcmp(r->hosts[i].host, host->text) == 0)
            return is_loopback(&r->hosts[i].address);
    return target_host_is_local(host);
}

static bool read_url(struct loader *l, const struct toml_value *v, struct target_config *out) {
    static const char *const added[] = { "/v1/logs", "/v1/traces", "/v1/metrics" };
    struct slice url = v->text, authority;
    while (slice_ends(url, SLICE("/")))
        url.len--;
    struct slice rest = slice_of(out->url = arena_str(l->arena, url));
    out->tls = slice_skip(&rest, SLICE("https://"));
    if ((!out->tls && !slice_skip(&rest, SLICE("http://"))) ||
        !slice_take(&rest, strcspn(rest.ptr, "/"), &authority) || url.len > URL_MAX ||
        !host_port_parse(authority, &out->host, &out->port) ||
        (rest.len && !is_word(rest.ptr, ALPHANUMERIC "/-._~%!$&'()*+,;=:@", URL_MAX)))
        return load_error(l, v->at,
                          "expected a collector's base URL, such as \"http://localhost:4318\" or "
                          "\"https://otlp.example.com\", with no user, query or fragment");
    for (size_t i = 0; i < COUNT(added); i++)
        if (slice_ends(rest, slice_of(added[i])))
            return load_error(l, v->at, "box adds `%s` itself; remove it from the URL", added[i]);
    out->base_path = rest.ptr;
    out->port = out->port ? out->port : out->tls ? 443 : 80;
    return true;
}

static void read_secret(struct loader *l, const struct toml_value *secret,
                        struct target_config *out) {
    const struct toml_value *header = toml_get(secret, "header");
    out->secret = (struct binding){ .header = "Authorization", .prefix = "Bearer " };
    source_read_plain(l, toml_get(secret, "ref"), &out->secret);
    if (header)
        binding_read_header(l, header, &out->secret);
    if (header && slice_is_nocase(header->text, "Content-Type"))
        load_error(l, header->at,
                   "box sets `Content-Type` itself; name the collector's own header");
    if (!out->tls && !stays_on_machine(&l->config->gateway.routing, &out->host))
        load_error(l, toml_get(secret, "ref")->at,
                   "a secret never leaves the machine in the clear; begin `destination` with "
                   "https://");
}

static void read_target(struct loader *l, const struct toml_value *table,
                        struct target_config *out) {
    const struct toml_value *kind = toml_get(table, "kind"), *secret = toml_get(table, "secret");
    const struct toml_value *destination = toml_get(table, "destination");
    read_include(l, toml_get(table, "include"), out);
    if (slice_is(kind->text, "file") && secret)
        load_error(l, secret->at, "a file needs no secret; remove it, or write kind = \"otlp\"");
    else if (slice_is(kind->text, "file"))
        read_file_target(l, destination, out);
    else if (!slice_is(kind->text, "otlp"))
        load_error(l, kind->at, "unknown kind; write \"file\" or \"otlp\"");
    else if (read_url(l, destination, out) && secret)
        read_secret(l, secret, out);
}

void telemetry_read(struct loader *l, const struct toml_value *tables,
                    struct telemetry_config *out) {
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next) {
        if (out->target_count == TARGETS_MAX) {
            load_error(l, e->at, "a box is limited to %d telemetry targets; remove some",
                       TARGETS_MAX);
            return;
        }
        struct target_config *t = ARENA_PUSH(l->arena, out->targets, out->target_count);
        t->label = e->key.ptr;
        read_target(l, e->value, t);
    }
}
