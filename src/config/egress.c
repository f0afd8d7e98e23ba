/* The [egress.NAME] tables: which secret goes where, and how. */
#include "config/loader.h"

enum { DESTINATIONS_MAX = 1024, HEADER_NAME_MAX = 256, PHANTOM_PREFIX_MAX = 64 };

/* Each ends in a null. */
static const char *const unsupported_schemes[] = { "aws://", "credsd://", "file://", NULL };
static const char *const unsupported_placements[] = { "basic_auth", "query_param", NULL };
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

bool egress_is_unsupported_reference(struct slice ref) {
    for (const char *const *scheme = unsupported_schemes; *scheme; scheme++)
        if (slice_starts(ref, slice_of(*scheme)))
            return true;
    return false;
}

static bool check_apart(struct loader *l, const struct gateway_config *g,
                        const struct destination *fresh, struct span at) {
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        for (size_t i = 0; i < b->destination_count; i++)
            if (destination_overlaps(fresh, &b->destinations[i]))
                return load_error(l, at,
                                  "`%s` and `%s` in [egress.%s] can match the same request; remove "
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

/* The screen for secrets has let through only schemes that we know. */
static bool read_reference(struct loader *l, const struct toml_value *ref,
                           const struct gateway_config *g, struct binding *out) {
    struct slice rest = ref->text;
    if (!slice_skip(&rest, SLICE("env://")))
        return load_error(l, ref->at,
                          "`%.*s://` is not supported by this version of box; use env://NAME",
                          (int)strcspn(rest.ptr, ":"), rest.ptr);
    const char *name = rest.ptr;
    const char *why = variable_is_inherited(name) ? "is needed as it is" : variable_bars_name(name);
    if (why)
        return load_error(l, ref->at, "`%s` %s; keep the secret in another variable", name, why);
    out->variable = name;

    for (const struct binding *b = g->bindings; b < out; b++) {
        if (!b->variable || strcmp(b->variable, name) != 0)
            continue;
        if (!b->phantom_prefix || !out->phantom_prefix ||
            strcmp(b->phantom_prefix, out->phantom_prefix) == 0)
            return true;
        return load_error(l, ref->at,
                          "[egress.%s] also binds %s, and a variable holds one placeholder; give "
                          "both the same secret.phantom_prefix",
                          b->name, name);
    }
    const char *value = getenv(name);
    why = !value                         ? "is not set"
          : !value[strspn(value, " \t")] ? "is blank"
          : has_control(value)           ? "holds a line break or another control character"
                                         : NULL;
    return !why || load_error(l, ref->at,
                              "the variable %s %s; export the secret in it before "
                              "starting the box",
                              name, why);
}

static void read_placement(struct loader *l, const struct toml_value *v, struct binding *out) {
    (void)out;
    if (is_among(v->text, unsupported_placements))
        load_error(l, v->at,
                   "the placement `%s` is not supported by this version of box; use \"header\"",
                   v->text.ptr);
    else if (!slice_is(v->text, "header"))
        load_error(l, v->at, "unknown placement; write \"header\"");
}

static void read_header(struct loader *l, const struct toml_value *v, struct binding *out) {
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
}

static void read_phantom_prefix(struct loader *l, const struct toml_value *v, struct binding *out) {
    bool valid = is_word(v->text.ptr, ALPHANUMERIC "._~-", PHANTOM_PREFIX_MAX);
    out->phantom_prefix = valid ? v->text.ptr : NULL;
    if (!valid)
        load_error(l, v->at,
                   "this cannot begin a placeholder; use 1 to %d letters, digits, `.`, `_`, `~` "
                   "and `-`",
                   PHANTOM_PREFIX_MAX);
}

/* The optional keys of `secret`, in the order of reading: the header decides the default prefix. */
static const struct option {
    const char *key;
    void (*read)(struct loader *l, const struct toml_value *v, struct binding *out);
} options[] = {
    { "placement", read_placement },
    { "header", read_header },
    { "prefix", read_prefix },
    { "inject", read_inject },
    { "phantom_prefix", read_phantom_prefix },
};

void egress_read(struct loader *l, const struct toml_value *tables, struct gateway_config *out) {
    size_t total = 0;
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next) {
        const struct toml_value *destinations = toml_get(e->value, "destinations");
        total += destinations->count;
        if (total > DESTINATIONS_MAX) {
            load_error(l, destinations->at, "a box is limited to %d destinations; remove some",
                       DESTINATIONS_MAX);
            return;
        }
        struct binding *b = ARENA_PUSH(l->arena, out->bindings, out->binding_count);
        *b = (struct binding){ .name = e->key.ptr,
                               .header = "Authorization",
                               .prefix = "Bearer ",
                               .param = "",
                               .phantom_prefix = "strands_box_" };
        read_destinations(l, destinations, out, b);

        const struct toml_value *protocol = toml_get(e->value, "protocol");
        if (protocol && !slice_is(protocol->text, "http"))
            load_error(l, protocol->at, "unknown protocol; write \"http\", which covers HTTPS");

        const struct toml_value *secret = toml_get(e->value, "secret");
        for (size_t i = 0; i < COUNT(options); i++) {
            const struct toml_value *v = toml_get(secret, options[i].key);
            if (v)
                options[i].read(l, v, b);
        }
        read_reference(l, toml_get(secret, "ref"), out, b);
    }
}
