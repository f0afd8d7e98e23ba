/* The [mcp.NAME] tables. */
#include "base/path.h"
#include "config/loader.h"

#include <limits.h>

static void read_space(struct loader *l, const struct toml_entry *e, struct mcp_config *out) {
    bool digit_first = strchr("0123456789", out->name[0]);
    char *space = arena_format(l->arena, "%s%s%s", digit_first ? "_" : "", out->name,
                               is_policy_word(out->name) ? "_" : "");
    for (char *mark = space; (mark = strpbrk(mark, ".-"));)
        *mark = '_';
    /* Only this word has a spelling with marks. */
    out->space = strcmp(space, "__cedar") == 0 ? "__cedar_" : space;
    if (strcmp(space, "Box") == 0)
        load_error(l, e->at, "`Box` is the namespace of the box's own actions; rename this server");
    for (const struct mcp_config *s = l->config->gateway.servers; s < out; s++)
        if (strcmp(s->space, out->space) == 0)
            load_error(l, e->at,
                       "rules would know the tools of both [mcp.%s] and [mcp.%s] as %s::Action; "
                       "rename one of the two",
                       s->name, out->name, out->space);
}

static bool check_program_name(struct loader *l, const struct toml_value *first) {
    static const char *const taken[] = { ".", "..", "sh", "bash", "zsh", "python", "python3" };
    if (!is_word(first->text.ptr, ALPHANUMERIC "._-", NAME_MAX))
        return load_error(l, first->at,
                          "a server's program is a bare name, of letters, digits, `.`, `_` and "
                          "`-`, since the agent runs it by that name; put its directory in "
                          "env.PATH, and make each argument a string of its own");
    for (size_t i = 0; i < COUNT(taken); i++)
        if (slice_is(first->text, taken[i]))
            return load_error(l, first->at,
                              "`%s` cannot be a server's program; name the server's own script, "
                              "and give that a `#!` line",
                              taken[i]);
    return true;
}

/* Programs whose arguments say what to run. A version may follow the name, as in python3.12. */
static bool is_runner(const char *name) {
    static const char *const runners[] = {
        "bun",  "bundle", "bunx",   "cargo",  "dash", "deno",    "docker", "dotnet", "env",  "go",
        "java", "nix",    "node",   "nodejs", "npm",  "npx",     "perl",   "php",    "pipx", "pnpm",
        "pnpx", "podman", "poetry", "python", "ruby", "ts-node", "tsx",    "uv",     "uvx",  "yarn",
    };
    struct slice stem = slice_of(name);
    while (stem.len && strchr("0123456789.", stem.ptr[stem.len - 1]))
        stem.len--;
    for (size_t i = 0; i < COUNT(runners); i++)
        if (slice_is(stem, runners[i]))
            return true;
    return false;
}

static bool has_other_use(const struct config *c, const struct process_config *server) {
    const char *name = server->command.items[0];
    bool used = is_runner(name) || (c->agent.launch && !strcmp(path_name(c->agent.launch), name));
    for (const struct process_config *p = c->tools; p < server; p++)
        used |= !p->is_server && p->launch && strcmp(path_name(p->launch), name) == 0;
    for (const struct grant *g = c->agent.grants; g < c->agent.grants + c->agent.grant_count; g++)
        used |= g->kind == GRANT_EXEC && strcmp(g->path, server->program) == 0;
    return used;
}

static void check_distinct(struct loader *l, const struct process_config *server, struct span at) {
    const char *name = server->command.items[0];
    if (server->shares_program && server->command.count == 1)
        load_error(l, at,
                   "the agent has other uses for `%s`, and only arguments can tell the server from "
                   "those; add the server's",
                   name);
    for (const struct process_config *p = l->config->tools; p < server; p++) {
        if (!p->program ||
            strcmp(p->is_server ? p->command.items[0] : path_name(p->launch), name) != 0)
            continue;
        if (!server->shares_program || process_same_arguments(p, server))
            load_error(l, at,
                       "[%s] also runs `%s`%s, so a launch would match both; give one a script or "
                       "a link with another name",
                       p->table, name, server->shares_program ? " with these arguments" : "");
    }
}

static void read_stdio(struct loader *l, const struct toml_entry *e, struct mcp_config *out) {
    (void)out;
    const struct toml_value *command = toml_get(e->value, "command");
    if (command->count && !check_program_name(l, command->items[0]))
        return;
    struct process_config *p = tool_read(l, "mcp", e);
    p->is_server = true;
    if (!p->workspace)
        p->workspace = l->config->agent.workspace;
    if (!p->program)
        return;
    p->shares_program = has_other_use(l->config, p);
    check_distinct(l, p, command->at);
}

static bool shares_host(const struct destination *d, const struct destination *others, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (others[i].host && destination_shares_host(d, &others[i]))
            return true;
    return false;
}

/* What else in the file names one of the destination's hosts, or null. */
static const char *other_user(struct loader *l, const struct mcp_config *own,
                              const struct destination *d) {
    const struct gateway_config *g = &l->config->gateway;
    for (const struct mcp_config *s = g->servers; s < own; s++)
        if (shares_host(d, s->destinations, s->destination_count))
            return arena_format(l->arena, "[mcp.%s]", s->name);
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        if (shares_host(d, b->destinations, b->destination_count))
            return arena_format(l->arena, "[%s]", b->name);
    for (const struct field_config *f = g->fields; f < g->fields + g->field_count; f++)
        if (shares_host(d, f->destinations, f->destination_count))
            return arena_format(l->arena, "[gateway.fields.%s]", f->name);
    return shares_host(d, g->routing.passthrough, g->routing.passthrough_count)
               ? "[gateway] passthrough"
               : NULL;
}

static void read_http(struct loader *l, const struct toml_entry *e, struct mcp_config *out) {
    const struct toml_value *list = toml_get(e->value, "destinations");
    const struct toml_value *only = toml_get(e->value, "only");
    size_t errors = l->diags->errors;
    if (list->count == 0)
        load_error(l, list->at, "`destinations` is empty; name the server's host");
    for (size_t i = 0; i < list->count; i++) {
        struct destination fresh;
        struct err why;
        const char *user;
        if (!destination_parse(l->arena, list->items[i]->text, &fresh, &why))
            load_error(l, list->items[i]->at, "%s", why.msg);
        else if ((user = other_user(l, out, &fresh)))
            load_error(l, list->items[i]->at,
                       "%s also names this host, and every request to a server's host is taken as "
                       "MCP, whatever its port or path; remove one of the two",
                       user);
        else
            *ARENA_PUSH(l->arena, out->destinations, out->destination_count) = fresh;
    }
    if (l->diags->errors == errors && toml_get(e->value, "secret"))
        binding_read(l, "mcp", e, &l->config->gateway);
    else if (l->diags->errors == errors && only)
        load_error(l, only->at, "`only` says who may use a secret; add secret.ref, or remove this");
}

static const struct transport {
    const char *type, *example;
    void (*read)(struct loader *l, const struct toml_entry *e, struct mcp_config *out);
    const char *keys[7]; /* The first is required. A null ends them. */
} transports[] = {
    { "stdio",
      "command = [\"my-server\"]",
      read_stdio,
      { "command", "workspace", "env", "filesystem", "network", "unwatched" } },
    { "http",
      "destinations = [\"mcp.example.com\"]",
      read_http,
      { "destinations", "secret", "only" } },
};

static bool check_keys(struct loader *l, const struct toml_entry *e, const struct transport *own) {
    const struct transport *other = &transports[own == transports];
    for (const char *const *key = other->keys; *key; key++)
        if (toml_get(e->value, *key))
            return load_error(l, toml_get(e->value, *key)->at,
                              "`%s` is for a server of type \"%s\"; remove it, or change `type`",
                              *key, other->type);
    return toml_get(e->value, own->keys[0]) ||
           load_error(l, e->value->at, "`%s` is missing in [mcp.%s]; add %s", own->keys[0],
                      e->key.ptr, own->example);
}

static void read_server(struct loader *l, const struct toml_entry *e) {
    struct gateway_config *g = &l->config->gateway;
    struct mcp_config *s = ARENA_PUSH(l->arena, g->servers, g->server_count);
    s->name = e->key.ptr;
    read_space(l, e, s);
    const struct toml_value *type = toml_get(e->value, "type");
    const struct transport *t = transports;
    while (t < transports + COUNT(transports) && !slice_is(type->text, t->type))
        t++;
    if (t == transports + COUNT(transports))
        load_error(l, type->at, "unknown type; write \"stdio\", or \"http\" for Streamable HTTP");
    else if (check_keys(l, e, t))
        t->read(l, e, s);
}

static const struct grant *writer_of(const struct config *c, const char *dir) {
    for (size_t i = 0; i <= c->tool_count; i++) {
        const struct process_config *p = i ? &c->tools[i - 1] : &c->agent;
        for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
            if (grant_writes(g) && path_within(dir, g->path))
                return g;
    }
    return NULL;
}

/* The first grant that makes a directory of the search path writable, or null. */
static const struct grant *writer_on(struct loader *l, const char *search_path, const char **dir) {
    struct slice rest = slice_of(arena_format(l->arena, "%s:", search_path));
    const struct grant *g = NULL;
    for (struct slice entry; !g && slice_cut(&rest, ':', &entry);)
        if (slice_starts(entry, SLICE("/")) &&
            (*dir =
                 file_resolve(l->arena, arena_str(l->arena, entry), RESOLVE_MAY_BE_MISSING, NULL)))
            g = writer_of(l->config, *dir);
    return g;
}

/* A server is found by its bare name, so a program left on the way would be the server of the next
 * run. An env.PATH was chosen for the purpose, and may lead to a project's own node_modules. */
static void check_search_paths(struct loader *l, size_t first) {
    const char *dir = NULL;
    const struct grant *g = writer_on(l, operator_search_path(), &dir);
    if (g) {
        load_error(l, g->at,
                   "this makes %s writable, which is on your PATH, where MCP servers are looked "
                   "for; narrow the grant, or run box with another PATH",
                   dir);
        return;
    }
    for (size_t i = first; i < l->config->tool_count; i++)
        if ((g = writer_on(l, l->config->tools[i].search_path, &dir)))
            diag_warn(l->diags, g->at,
                      "this makes %s writable, which is on the PATH of [%s], so the agent could "
                      "replace that server; keep the two apart",
                      dir, l->config->tools[i].table);
}

void servers_read(struct loader *l, const struct toml_value *tables) {
    struct config *c = l->config;
    if (tables && tables->count > MCP_SERVERS_MAX) {
        load_error(l, tables->at, "a box is limited to %d MCP servers; remove some",
                   MCP_SERVERS_MAX);
        return;
    }
    size_t first = c->tool_count;
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next)
        read_server(l, e);
    /* Only now have the processes stopped moving. */
    for (size_t i = 0, next = first; i < c->gateway.server_count && next < c->tool_count; i++)
        if (strcmp(c->gateway.servers[i].name, c->tools[next].tool) == 0)
            c->gateway.servers[i].process = &c->tools[next++];
    if (c->tool_count > first)
        check_search_paths(l, first);
}
