/* The [egress.NAME] tables: which secret goes where, and how. */
#include "base/path.h"
#include "base/text.h"
#include "config/loader.h"
#include "config/protected.h"

enum { DESTINATIONS_MAX = 1024, HEADER_NAME_MAX = 256, PHANTOM_PREFIX_MAX = 64 };

/* Ends in a null. */
static const char *const structural_headers[] = {
    "Accept-Encoding",
    "Connection",
    "Content-Encoding",
    "Content-Length",
    "Expect",
    "Forwarded",
    "Host",
    "HTTP2-Settings",
    "Keep-Alive",
    "Proxy-Authorization",
    "Proxy-Connection",
    "TE",
    "Trailer",
    "Transfer-Encoding",
    "Upgrade",
    "Via",
    "X-Forwarded-Host",
    NULL,
};

static bool is_among(struct slice word, const char *const *words) {
    for (; *words; words++)
        if (slice_is_nocase(word, *words))
            return true;
    return false;
}

static bool check_apart(struct loader *l, const struct gateway_config *g,
                        const struct destination *fresh, struct span at) {
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        for (size_t i = 0; i < b->destination_count; i++)
            if (destination_overlaps(fresh, &b->destinations[i]))
                return load_error(l, at,
                                  "`%s` and `%s` in [%s] can match the same request; remove "
                                  "or narrow one of the two",
                                  fresh->text, b->destinations[i].text, b->name);
    return true;
}

static void read_destinations(struct loader *l, const struct toml_value *list,
                              const struct gateway_config *g, struct binding *out) {
    if (list->count == 0)
        load_error(l, list->at, "`destinations` is empty; name a host that the secret may go to");
    for (size_t i = 0; i < list->count; i++) {
        const struct toml_value *item = list->items[i];
        struct destination fresh;
        struct err e;
        if (!destination_parse(l->arena, item->text, &fresh, &e))
            load_error(l, item->at, "%s", e.msg);
        else if (check_apart(l, g, &fresh, item->at))
            *ARENA_PUSH(l->arena, out->destinations, out->destination_count) = fresh;
    }
}

static const char *const placement_names[] = {
    [PLACEMENT_HEADER] = "header",
    [PLACEMENT_BASIC] = "basic_auth",
    [PLACEMENT_QUERY] = "query_param",
};

static void read_placement(struct loader *l, const struct toml_value *v, struct binding *out) {
    for (size_t i = 0; i < COUNT(placement_names); i++)
        if (slice_is(v->text, placement_names[i])) {
            out->placement = i;
            return;
        }
    load_error(l, v->at, "unknown placement; write \"header\", \"basic_auth\" or \"query_param\"");
}

static void read_param(struct loader *l, const struct toml_value *v, struct binding *out) {
    out->param = v->text.ptr;
    if (!is_word(out->param, ALPHANUMERIC "._~-", HEADER_NAME_MAX))
        load_error(l, v->at,
                   "expected a parameter's name alone, such as \"api_key\"; use 1 to %d letters, "
                   "digits, `.`, `_`, `~` and `-`",
                   HEADER_NAME_MAX);
}

static void read_variable(struct loader *l, const struct toml_value *v, struct binding *out) {
    if (!out->file)
        load_error(l, v->at,
                   "the placeholder of env://NAME is in NAME itself; remove secret.variable, which "
                   "is for file://");
    else if (source_check_variable(l, v->text.ptr, v->at))
        out->variable = v->text.ptr;
}

static bool check_has_placeholder(struct loader *l, const struct binding *b, struct span at) {
    return b->variable || load_error(l, at,
                                     "a file has no variable to hold a placeholder; name one with "
                                     "secret.variable = \"NAME\", or remove this");
}

void binding_read_header(struct loader *l, const struct toml_value *v, struct binding *out) {
    out->header = v->text.ptr;
    if (!slice_is_nocase(v->text, "Authorization"))
        out->prefix = "";
    if (!is_word(out->header, ALPHANUMERIC "!#$%&'*+-.^_`|~", HEADER_NAME_MAX))
        load_error(l, v->at,
                   "expected a header's name alone, such as \"X-Api-Key\", of at most %d "
                   "bytes; text that goes before the secret belongs in secret.prefix",
                   HEADER_NAME_MAX);
    else if (is_among(v->text, structural_headers))
        load_error(l, v->at,
                   "`%s` frames or routes a request, so it cannot carry a secret; name the header "
                   "that the server reads its key from",
                   out->header);
}

static void read_prefix(struct loader *l, const struct toml_value *v, struct binding *out) {
    out->prefix = v->text.ptr;
    if (has_control(out->prefix) || strpbrk(out->prefix, "{}") || out->prefix[0] == ' ')
        load_error(l, v->at,
                   "secret.prefix may hold no brace, control character or leading blank; "
                   "write just the text before the secret, such as \"Bearer \"");
}

static void read_inject(struct loader *l, const struct toml_value *v, struct binding *out) {
    out->always = slice_is(v->text, "always");
    if (!out->always && !slice_is(v->text, "phantom"))
        load_error(l, v->at, "unknown way to inject; write \"phantom\" or \"always\"");
    else if (!out->always)
        check_has_placeholder(l, out, v->at);
}

static void read_phantom_prefix(struct loader *l, const struct toml_value *v, struct binding *out) {
    if (check_has_placeholder(l, out, v->at) &&
        !is_word(v->text.ptr, ALPHANUMERIC "._~-", PHANTOM_PREFIX_MAX))
        load_error(l, v->at,
                   "this cannot begin a placeholder; use 1 to %d letters, digits, `.`, `_`, `~` "
                   "and `-`",
                   PHANTOM_PREFIX_MAX);
    else
        out->phantom_prefix = v->text.ptr;
}

/* The optional keys of `secret`, in the order of reading: each may depend on those above it. */
static const struct option {
    const char *key;
    void (*read)(struct loader *l, const struct toml_value *v, struct binding *out);
    enum placement only_with; /* Or PLACEMENTS, for any. */
} options[] = {
    { "placement", read_placement, PLACEMENTS },
    { "header", binding_read_header, PLACEMENT_HEADER },
    { "prefix", read_prefix, PLACEMENT_HEADER },
    { "param", read_param, PLACEMENT_QUERY },
    { "variable", read_variable, PLACEMENTS },
    { "inject", read_inject, PLACEMENTS },
    { "phantom_prefix", read_phantom_prefix, PLACEMENTS },
};

static void read_option(struct loader *l, const struct option *o, const struct toml_value *v,
                        struct binding *out) {
    if (out->profile)
        load_error(l, v->at, "an aws:// binding signs its requests; remove secret.%s", o->key);
    else if (o->only_with != PLACEMENTS && o->only_with != out->placement)
        load_error(l, v->at, "secret.%s needs secret.placement = \"%s\"; set that, or remove this",
                   o->key, placement_names[o->only_with]);
    else
        o->read(l, v, out);
}

/* Against the tables above it. */
static void check_sharing(struct loader *l, const struct gateway_config *g,
                          const struct binding *fresh, struct span at) {
    size_t signing = 0;
    for (const struct binding *b = g->bindings; b < fresh; b++) {
        signing += b->profile != NULL;
        if (b->variable && fresh->variable && strcmp(b->variable, fresh->variable) == 0 &&
            strcmp(b->phantom_prefix, fresh->phantom_prefix) != 0) {
            load_error(l, at,
                       "[%s] also binds %s, and a variable holds one placeholder; give "
                       "both the same secret.phantom_prefix",
                       b->name, b->variable);
            return;
        }
    }
    if (fresh->profile && signing == AWS_PROFILES_MAX)
        load_error(l, at, "a box is limited to %d aws:// bindings; merge some", AWS_PROFILES_MAX);
}

/* Stops at the first fault, since what follows depends on it. */
static void read_secret(struct loader *l, const struct toml_value *secret,
                        const struct gateway_config *g, struct binding *out) {
    const struct toml_value *ref = toml_get(secret, "ref");
    size_t errors = l->diags->errors;
    source_read(l, ref, out);
    for (size_t i = 0; i < COUNT(options) && l->diags->errors == errors; i++) {
        const struct toml_value *v = toml_get(secret, options[i].key);
        if (v)
            read_option(l, &options[i], v, out);
    }
    const char *value = config_secret_of(out);
    if (l->diags->errors > errors)
        return;
    out->always |= out->file && !out->variable;
    if (out->placement == PLACEMENT_QUERY && !*out->param)
        load_error(l, toml_get(secret, "placement")->at,
                   "`query_param` needs the parameter's name; add secret.param = \"api_key\"");
    if (out->placement == PLACEMENT_BASIC && value && !strchr(value, ':'))
        load_error(l, ref->at,
                   "the secret of `basic_auth` is a whole user:password, and this one has no "
                   "colon; put the user's name before it, or a colon after a key that is the name");
    check_sharing(l, g, out, ref->at);
}

static void check_origin(struct loader *l, const struct toml_value *origin) {
    static const char *const kinds[] = { "tool", "mcp" };
    struct suggestion near = { .typed = origin->text };
    if (slice_is(origin->text, "agent"))
        return;
    suggestion_offer(&near, SLICE("agent"));
    for (size_t i = 0; i < COUNT(kinds); i++)
        for (const struct toml_entry *e = toml_entries(toml_get(l->root, kinds[i])); e;
             e = e->next) {
            struct slice name = slice_of(arena_format(l->arena, "%s.%s", kinds[i], e->key.ptr));
            suggestion_offer(&near, name);
            if (!slice_eq(name, origin->text))
                continue;
            const struct toml_value *contained =
                toml_get(toml_get(e->value, "network"), "contain_egress");
            if (toml_get(e->value, "destinations"))
                load_error(l, origin->at,
                           "an http server runs elsewhere, and sends nothing through the gateway; "
                           "name the sandboxes that send the requests, such as \"agent\"");
            else if (contained && !contained->boolean)
                load_error(l, origin->at,
                           "with contain_egress = false it goes around the gateway, and gets no "
                           "secret; remove that, or remove it from `only`");
            return;
        }
    if (near.best.len)
        load_error(l, origin->at, "this file has no such table; did you mean `%.*s`?",
                   SLICE_ARG(near.best));
    else
        load_error(l, origin->at,
                   "this file has no such table; write \"agent\", or \"tool.NAME\" or "
                   "\"mcp.NAME\" for one that it declares");
}

static void read_only(struct loader *l, const struct toml_value *list, struct binding *out) {
    if (list && list->count == 0)
        load_error(l, list->at, "`only` is empty; name who may use the secret, or remove the key");
    for (size_t i = 0; list && i < list->count; i++) {
        check_origin(l, list->items[i]);
        *ARENA_PUSH(l->arena, out->only, out->only_count) = list->items[i]->text.ptr;
    }
}

static void check_grant(struct loader *l, const struct grant *g) {
    const struct protected_files *all = l->config->protected;
    for (const struct protected_file *f = all->items; f < all->items + all->count; f++)
        if (path_within(g->path, f->file.path)) {
            load_error(l, g->at, "%s %s, which no grant can open; remove this entry%s", g->path,
                       f->holds_records ? "holds the box's records"
                                        : "is a source of a bound secret",
                       f->holds_records ? "" : ", and the gateway supplies the secret");
            return;
        }
}

/* One that lies around a source still gives all the rest. One within it could give nothing. */
static void check_grants(struct loader *l, const struct process_config *p) {
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (g->kind != GRANT_DENY && g->kind != GRANT_METADATA)
            check_grant(l, g);
}

void egress_check_grants(struct loader *l) {
    check_grants(l, &l->config->agent);
    for (size_t i = 0; i < l->config->tool_count; i++)
        check_grants(l, &l->config->tools[i]);
}

bool binding_read(struct loader *l, const char *kind, const struct toml_entry *e,
                  struct gateway_config *out) {
    const struct toml_value *destinations = toml_get(e->value, "destinations");
    size_t total = destinations->count;
    for (size_t i = 0; i < out->binding_count; i++)
        total += out->bindings[i].destination_count;
    if (total > DESTINATIONS_MAX)
        return load_error(l, destinations->at, "a box is limited to %d destinations; remove some",
                          DESTINATIONS_MAX);
    struct binding *b = ARENA_PUSH(l->arena, out->bindings, out->binding_count);
    *b = (struct binding){ .name = arena_format(l->arena, "%s.%s", kind, e->key.ptr),
                           .header = "Authorization",
                           .prefix = "Bearer ",
                           .param = "",
                           .phantom_prefix = "strands_box_" };
    read_destinations(l, destinations, out, b);

    const struct toml_value *protocol = toml_get(e->value, "protocol");
    if (protocol && !slice_is(protocol->text, "http"))
        load_error(l, protocol->at, "unknown protocol; write \"http\", which covers HTTPS");

    read_only(l, toml_get(e->value, "only"), b);
    read_secret(l, toml_get(e->value, "secret"), out, b);
    return true;
}

void egress_read(struct loader *l, const struct toml_value *tables, struct gateway_config *out) {
    const struct toml_entry *e = toml_entries(tables);
    while (e && binding_read(l, "egress", e, out))
        e = e->next;
}
