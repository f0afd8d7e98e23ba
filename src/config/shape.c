/* Every key of box.toml, and the check that a document holds these and nothing else. */
#include "base/text.h"
#include "config/loader.h"

enum { ITEMS_MAX = 1024 };

enum shape {
    UNSUPPORTED, /* Part of the format, but this version cannot honour it. */
    BOOLEAN,
    INTEGER,
    STRING,
    INTEGERS,   /* An array of them. */
    STRINGS,    /* Likewise. */
    STRING_MAP, /* A table of them, under keys that the operator chooses. */
    TABLE,      /* With the keys in `members`. */
    TABLES,     /* Any number of those, each under a label. */
};

struct key {
    const char *name; /* Null ends a list. */
    enum shape shape;
    const char *required; /* What to add when it is missing. Null if it is optional. */
    const struct key *members;
};

static const struct key filesystem_keys[] = {
    { "read", .shape = STRINGS },
    { "write", .shape = STRINGS },
    { "read_file", .shape = STRINGS },
    { "write_file", .shape = STRINGS },
    { "list", .shape = STRINGS },
    { "metadata", .shape = STRINGS },
    { "exec", .shape = STRINGS },
    { "deny", .shape = STRINGS },
    { "reach", .shape = STRINGS },
    { "unwatched", .shape = STRINGS },
    { 0 },
};

static const struct key agent_keys[] = {
    { "command", STRINGS, .required = "command = [\"bash\"]" },
    { "workspace", .shape = STRING },
    { "env", .shape = STRING_MAP },
    { "filesystem", TABLE, .members = filesystem_keys },
    { "isolation", .shape = UNSUPPORTED },
    { "sockets", .shape = STRINGS },
    { "unwatched", .shape = STRINGS },
    { 0 },
};

static const struct key tool_filesystem_keys[] = {
    { "read", .shape = STRINGS },      { "write", .shape = STRINGS },
    { "read_file", .shape = STRINGS }, { "write_file", .shape = STRINGS },
    { "list", .shape = STRINGS },      { "deny", .shape = STRINGS },
    { "unwatched", .shape = STRINGS }, { 0 },
};

static const struct key network_keys[] = {
    { "contain_egress", .shape = BOOLEAN },
    { 0 },
};

static const struct key tool_keys[] = {
    { "command", STRINGS, .required = "command = [\"git\"]" },
    { "workspace", .shape = STRING },
    { "env", .shape = STRING_MAP },
    { "filesystem", TABLE, .members = tool_filesystem_keys },
    { "network", TABLE, .members = network_keys },
    { "unwatched", .shape = STRINGS },
    { 0 },
};

static const struct key limits_keys[] = {
    { "memory", .shape = STRING },
    { "processes", .shape = INTEGER },
    { "time", .shape = STRING },
    { 0 },
};

static const struct key secret_keys[] = {
    { "ref", STRING, .required = "secret.ref = \"env://NAME\"" },
    { "placement", .shape = STRING },
    { "header", .shape = STRING },
    { "prefix", .shape = STRING },
    { "inject", .shape = STRING },
    { "phantom_prefix", .shape = STRING },
    { "param", .shape = STRING },
    { "variable", .shape = STRING },
    { 0 },
};

static const struct key egress_keys[] = {
    { "destinations", STRINGS, .required = "destinations = [\"api.example.com\"]" },
    { "protocol", .shape = STRING },
    { "secret", TABLE, "secret.ref = \"env://NAME\"", secret_keys },
    { "only", .shape = STRINGS },
    { 0 },
};

/* Those of both types. Which go with which is a matter of meaning. */
static const struct key mcp_keys[] = {
    { "type", STRING, .required = "type = \"stdio\" or type = \"http\"" },
    { "command", .shape = STRINGS },
    { "workspace", .shape = STRING },
    { "env", .shape = STRING_MAP },
    { "filesystem", TABLE, .members = tool_filesystem_keys },
    { "network", TABLE, .members = network_keys },
    { "unwatched", .shape = STRINGS },
    { "destinations", .shape = STRINGS },
    { "secret", TABLE, .members = secret_keys },
    { "only", .shape = STRINGS },
    { 0 },
};

static const struct key field_keys[] = {
    { "destinations", STRINGS, .required = "destinations = [\"api.example.com/v1/charges\"]" },
    { "method", .shape = STRING },
    { "from", STRING, .required = "from = \"body.amount\"" },
    { "type", STRING, .required = "type = \"Long\"" },
    { 0 },
};

static const struct key gateway_keys[] = {
    { "ca_files", .shape = STRINGS },         { "hosts", .shape = STRING_MAP },
    { "allow_link_local", .shape = BOOLEAN }, { "fields", TABLES, .members = field_keys },
    { "passthrough", .shape = STRINGS },      { "publish", .shape = INTEGERS },
    { "upstream_proxy", .shape = STRING },    { 0 },
};

static const struct key collector_secret_keys[] = {
    { "ref", STRING, .required = "secret.ref = \"env://NAME\"" },
    { "header", .shape = STRING },
    { 0 },
};

static const struct key telemetry_keys[] = {
    { "kind", STRING, .required = "kind = \"file\" or kind = \"otlp\"" },
    { "destination", STRING,
      .required = "destination = \"http://localhost:4318\", or a file's path" },
    { "include", .shape = STRINGS },
    { "secret", TABLE, .members = collector_secret_keys },
    { 0 },
};

static const struct key top_keys[] = {
    { "name", STRING, .required = "name = \"my-box\"" },
    { "box_dir", .shape = STRING },
    { "policy", .shape = STRING },
    { "agent", TABLE, "[agent], and below it command = [\"bash\"]", agent_keys },
    { "tool", TABLES, .members = tool_keys },
    { "limits", TABLE, .members = limits_keys },
    { "egress", TABLES, .members = egress_keys },
    { "gateway", TABLE, .members = gateway_keys },
    { "isolation", .shape = STRING },
    { "mcp", TABLES, .members = mcp_keys },
    { "telemetry", TABLES, .members = telemetry_keys },
    { 0 },
};

struct check {
    struct loader *l;
    bool saw_marker;
    /* The first required key that is absent. It is reported only if nothing else is wrong, since
     * it may be there after all, misspelt or misplaced. */
    const char *missing;
    struct span missing_at;
};

static void check_table(struct check *c, const struct toml_value *table, const struct key *keys,
                        const char *path);

static const char *join(struct check *c, const char *path, const char *key) {
    return arena_format(c->l->arena, "%s%s%s", path, *path ? "." : "", key);
}

static const char *describe_table(struct check *c, const char *path) {
    return *path ? arena_format(c->l->arena, "in [%s]", path) : "at the top level";
}

static const struct key *find_key(const struct key *keys, struct slice name) {
    for (; keys->name; keys++)
        if (slice_is(name, keys->name))
            return keys;
    return NULL;
}

/* The header of the table at or below `path` that takes the key `name`, or null. */
static const char *find_owner(struct check *c, const struct key *keys, const char *path,
                              struct slice name) {
    const char *owner = find_key(keys, name) ? path : NULL;
    for (; keys->name && !owner; keys++) {
        if (!keys->members)
            continue;
        const char *below = join(c, path, keys->name);
        owner = find_owner(c, keys->members, keys->shape == TABLES ? join(c, below, "NAME") : below,
                           name);
    }
    return owner;
}

static void report_unknown(struct check *c, const struct toml_entry *entry, const struct key *keys,
                           const char *path) {
    struct suggestion near = { .typed = entry->key };
    SCOPED(buf_free) struct buf valid = { 0 }, fix = { 0 };
    for (; keys->name; keys++) {
        suggestion_offer(&near, slice_of(keys->name));
        if (keys->shape != UNSUPPORTED)
            buf_printf(&valid, "%s`%s`", valid.len ? ", " : "", keys->name);
    }
    const char *owner = find_owner(c, top_keys, "", entry->key);
    if (owner && *owner && entry->value->type == TOML_TABLE && entry->value->origin == TOML_HEADER)
        buf_printf(&fix, "write [%s.%s]", owner, entry->key.ptr);
    else if (owner)
        buf_printf(&fix, "it belongs %s%s", describe_table(c, owner),
                   *owner ? "" : ", above the first [header]");
    else if (near.best.len)
        buf_printf(&fix, "did you mean `%.*s`?", SLICE_ARG(near.best));
    else
        buf_printf(&fix, "the keys there are %s", buf_str(&valid));
    load_error(c->l, entry->at, "unknown key `%s` %s; %s", entry->key.ptr, describe_table(c, path),
               buf_str(&fix));
}

static bool check_type(struct check *c, const struct toml_value *v, enum toml_type type,
                       const char *path, const char *fix) {
    if (v->type != type)
        return load_error(c->l, v->at, "expected %s for `%s`, not %s; %s", toml_type_name(type),
                          path, toml_type_name(v->type), fix);
    if (v->count > ITEMS_MAX)
        return load_error(c->l, v->at, "`%s` is over the limit of %d entries; remove some", path,
                          ITEMS_MAX);
    return true;
}

static bool check_is_table(struct check *c, const struct toml_value *v, const char *path) {
    return check_type(c, v, TOML_TABLE, path,
                      arena_format(c->l->arena, "put its keys below the header [%s]", path));
}

static bool check_no_nul(struct check *c, struct slice text, struct span at) {
    return !slice_has(text, '\0') || load_error(c->l, at, "a NUL is not allowed here; remove it");
}

static void check_string(struct check *c, const struct toml_value *v, const char *path) {
    const char *fix = v->origin == TOML_DOTTED ? "a key that holds a dot needs \"quotes\""
                                               : "write one value in \"quotes\"";
    if (!check_type(c, v, TOML_STRING, path, fix) || !check_no_nul(c, v->text, v->at))
        return;
    if (!c->saw_marker && (strstr(v->text.ptr, "<HOME>/") || slice_is(v->text, "<HOME>"))) {
        c->saw_marker = true;
        load_error(c->l, v->at,
                   "`<HOME>` is a sample's marker, and is not expanded; replace it with %s "
                   "throughout the file",
                   c->l->config->operator_home);
    }
}

static void check_labelled(struct check *c, const struct toml_value *v, const struct key *key,
                           const char *path) {
    for (const struct toml_entry *e = v->first; e; e = e->next)
        if (e->value->type != TOML_TABLE && find_key(key->members, e->key)) {
            load_error(c->l, v->at, "[%s] needs a label; write [%s.NAME]", path, path);
            return;
        }
    for (const struct toml_entry *e = v->first; e; e = e->next) {
        const char *below = join(c, path, e->key.ptr);
        int max = key->members == mcp_keys ? MCP_NAME_MAX : NAME_BYTES_MAX;
        if (check_no_nul(c, e->key, e->at) && shape_check_label(c->l, e->key.ptr, max, e->at) &&
            check_is_table(c, e->value, below))
            check_table(c, e->value, key->members, below);
    }
}

static void check_entry(struct check *c, const struct toml_entry *entry, const struct key *key,
                        const char *path) {
    const struct toml_value *v = entry->value;
    switch (key->shape) {
    case UNSUPPORTED:
        load_error(c->l, entry->at, "`%s` is not supported by this version of box; remove it",
                   path);
        break;
    case BOOLEAN:
        check_type(c, v, TOML_BOOL, path, "write true or false, without quotes");
        break;
    case INTEGER:
        check_type(c, v, TOML_INTEGER, path, "write a whole number, without quotes");
        break;
    case INTEGERS:
        if (check_type(c, v, TOML_ARRAY, path, "write [3000, 8080]"))
            for (size_t i = 0; i < v->count; i++)
                check_type(c, v->items[i], TOML_INTEGER, path,
                           "write whole numbers, without quotes");
        break;
    case STRING:
        check_string(c, v, path);
        break;
    case STRINGS:
        if (check_type(c, v, TOML_ARRAY, path, "write [\"one\", \"another\"]"))
            for (size_t i = 0; i < v->count; i++)
                check_string(c, v->items[i], arena_format(c->l->arena, "%s[%zu]", path, i));
        break;
    case STRING_MAP:
        if (check_is_table(c, v, path))
            for (const struct toml_entry *e = v->first; e; e = e->next)
                if (check_no_nul(c, e->key, e->at))
                    check_string(c, e->value, join(c, path, e->key.ptr));
        break;
    case TABLE:
        if (key->required ? check_type(c, v, TOML_TABLE, path,
                                       arena_format(c->l->arena, "write %s", key->required))
                          : check_is_table(c, v, path))
            check_table(c, v, key->members, path);
        break;
    case TABLES:
        if (check_type(c, v, TOML_TABLE, path, "give each table a header with a label"))
            check_labelled(c, v, key, path);
        break;
    }
}

static void check_table(struct check *c, const struct toml_value *table, const struct key *keys,
                        const char *path) {
    for (const struct key *key = keys; key->name && !c->missing; key++)
        if (key->required && !toml_get(table, key->name)) {
            c->missing = arena_format(c->l->arena, "`%s` is missing %s; add %s", key->name,
                                      describe_table(c, path), key->required);
            c->missing_at = table->at;
        }
    for (const struct toml_entry *e = table->first; e; e = e->next) {
        const struct key *key = find_key(keys, e->key);
        if (key)
            check_entry(c, e, key, join(c, path, key->name));
        else if (check_no_nul(c, e->key, e->at))
            report_unknown(c, e, keys, path);
    }
}

bool shape_check(struct loader *l, const struct toml_value *root) {
    struct check c = { .l = l };
    size_t before = l->diags->errors;
    check_table(&c, root, top_keys, "");
    return l->diags->errors == before &&
           (!c.missing || load_error(l, c.missing_at, "%s", c.missing));
}

bool shape_check_label(struct loader *l, const char *label, int max, struct span at) {
    if (is_word(label, ALPHANUMERIC "._-", (size_t)max) && strcmp(label, ".") != 0 &&
        strcmp(label, "..") != 0)
        return true;
    return load_error(l, at,
                      "`%s` cannot be a name; use 1 to %d letters, digits, `.`, `_` and `-`, "
                      "other than `.` or `..`",
                      label, max);
}
