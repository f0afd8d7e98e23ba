/* A table that describes a process: what it runs, where, and with what. */
#include "base/path.h"
#include "config/loader.h"

enum { TOOLS_MAX = 256 };

static void read_workspace(struct loader *l, const struct toml_value *table,
                           struct process_config *out) {
    const struct toml_value *value = toml_get(table, "workspace");
    if (!value && out->tool)
        return;
    struct span at = value ? value->at : table->at;
    const char *what = value ? "the workspace" : "the default workspace (the current directory)";
    const char *path = value ? value->text.ptr : file_directory(l->arena, ".");
    if (!path) {
        load_error(l, at, "cannot find %s: %m; change directory, or set `workspace`", what);
        return;
    }
    path = place_to_live(l, what, path, at);
    if (path && strcmp(path, l->config->operator_home) == 0)
        load_error(l, at, "%s is your home, %s; set `workspace` to a project's directory", what,
                   path);
    else
        out->workspace = path;
}

static struct strings split_search_path(struct arena *a, const char *text) {
    struct strings dirs = { 0 };
    struct slice rest = slice_of(text), dir;
    while (slice_cut(&rest, ':', &dir))
        *ARENA_PUSH(a, dirs.items, dirs.count) = arena_str(a, dir);
    *ARENA_PUSH(a, dirs.items, dirs.count) = arena_str(a, rest);
    return dirs;
}

/* Rules know a program on the search path by its bare name, so the agent should not fill it. */
static void warn_of_search_path(struct loader *l, struct strings dirs, const char *workspace,
                                struct span at) {
    for (size_t i = 0; i < dirs.count; i++) {
        const char *dir = dirs.items[i], *why = "is relative";
        if (dir[0] == '/') {
            const char *real = file_resolve(l->arena, dir, RESOLVE_MAY_BE_MISSING, NULL);
            if (!workspace || !path_within(real ? real : dir, workspace))
                continue;
            why = "lies in the workspace";
        }
        diag_warn(l->diags, at,
                  "the PATH entry `%s` %s, so the agent could put its own program under a trusted "
                  "name; set env.PATH without it",
                  dir, why);
    }
}

void process_read(struct loader *l, const struct toml_value *table, struct process_config *out) {
    const struct toml_value *env = toml_get(table, "env"), *path = toml_get(env, "PATH");
    read_workspace(l, table, out);
    environment_read(l, env, out);
    struct strings dirs = out->search_dirs = split_search_path(l->arena, out->search_path);
    command_read(l, toml_get(table, "command"), dirs, out);
    size_t before = l->diags->errors;
    grants_read(l, toml_get(table, "filesystem"), out);
    if (l->diags->errors == before)
        lists_read(l, table, out);
    if (l->diags->errors == 0 && (path || !out->tool))
        warn_of_search_path(l, dirs, l->config->agent.workspace, path ? path->at : table->at);
}

static void note_stores(struct loader *l, struct process_config *tool) {
    struct strings *stores = &tool->credential_reads;
    for (const struct grant *g = tool->grants; g < tool->grants + tool->grant_count; g++) {
        bool fresh = g->store;
        for (size_t i = 0; fresh && i < stores->count; i++)
            fresh = strcmp(stores->items[i], g->store) != 0;
        if (fresh)
            *ARENA_PUSH(l->arena, stores->items, stores->count) = g->store;
    }
}

bool process_same_arguments(const struct process_config *a, const struct process_config *b) {
    bool same = a->command.count == b->command.count;
    for (size_t i = 1; same && i < a->command.count; i++)
        same = strcmp(a->command.items[i], b->command.items[i]) == 0;
    return same;
}

static bool same_command(const struct process_config *a, const struct process_config *b) {
    return a->program && b->program && strcmp(a->program, b->program) == 0 &&
           process_same_arguments(a, b);
}

struct process_config *tool_read(struct loader *l, const char *kind,
                                 const struct toml_entry *entry) {
    struct config *c = l->config;
    struct process_config *tool = ARENA_PUSH(l->arena, c->tools, c->tool_count);
    tool->tool = entry->key.ptr;
    tool->table = arena_format(l->arena, "%s.%s", kind, tool->tool);
    process_read(l, entry->value, tool);
    note_stores(l, tool);

    const struct toml_value *contain =
        toml_get(toml_get(entry->value, "network"), "contain_egress");
    tool->direct_network = contain && !contain->boolean;
    if (tool->direct_network)
        tool->resolver = file_resolve(l->arena, "/etc/resolv.conf", RESOLVE_EXISTING, &tool->links);
    return tool;
}

static void read_tool(struct loader *l, const struct toml_entry *entry) {
    const struct process_config *tool = tool_read(l, "tool", entry), *twin = l->config->tools;
    while (twin < tool && !same_command(twin, tool))
        twin++;
    if (twin < tool)
        load_error(l, toml_get(entry->value, "command")->at,
                   "[tool.%s] also runs %s with these arguments, so a launch would match both; "
                   "remove one, or give it a further fixed argument",
                   twin->tool, tool->program);
}

void tools_read(struct loader *l, const struct toml_value *tables) {
    if (tables && tables->count > TOOLS_MAX) {
        load_error(l, tables->at, "a box is limited to %d tools; remove some", TOOLS_MAX);
        return;
    }
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next)
        read_tool(l, e);
}
