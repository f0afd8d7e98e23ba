/* A table that describes a process: what it runs, where, and with what. */
#include "base/path.h"
#include "config/loader.h"

#include <sys/stat.h>

static void read_workspace(struct loader *l, const struct toml_value *table,
                           struct process_config *out) {
    const struct toml_value *value = toml_get(table, "workspace");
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

static bool check_argument(struct loader *l, const struct toml_value *arg) {
    static const char *const tokens[] = {
        "${OTEL_EXPORTER_OTLP_ENDPOINT}",
        "${OTEL_EXPORTER_OTLP_TRACES_ENDPOINT}",
        "${OTEL_EXPORTER_OTLP_PROTOCOL}",
    };
    const char *token = strstr(arg->text.ptr, "${");
    if (!token)
        return true;
    for (size_t i = 0; i < COUNT(tokens); i++)
        if (slice_starts(slice_of(token), slice_of(tokens[i])))
            return load_error(l, arg->at, "`%s` is not supported by this version of box; remove it",
                              tokens[i]);
    return load_error(l, arg->at,
                      "`${` is reserved in `command`, which expands no variables; write the value "
                      "out, write $NAME for a shell to expand, or pass the argument after `--`");
}

/* Sets `launch` and `program` if `path` can be run, and errno if not. */
static bool try_program(struct loader *l, const char *path, struct process_config *out) {
    struct stat st;
    if (stat(path, &st) < 0 || access(path, X_OK) < 0)
        return false;
    if (!S_ISREG(st.st_mode)) {
        errno = S_ISDIR(st.st_mode) ? EISDIR : EACCES;
        return false;
    }
    const char *dir = file_directory(l->arena, file_parent(l->arena, path));
    if (!dir)
        return false;
    out->launch = file_join(l->arena, dir, path_name(path));
    out->program = file_resolve(l->arena, out->launch, RESOLVE_EXISTING, NULL);
    return out->program != NULL;
}

static bool find_program(struct loader *l, const struct toml_value *first, struct strings dirs,
                         struct process_config *out) {
    const char *name = first->text.ptr;
    if (strchr(name, '/'))
        return file_check_absolute(l, "a program with a `/`", name, first->at) &&
               (try_program(l, name, out) ||
                load_error(l, first->at, "cannot run %s: %m; name an executable file", name));
    for (size_t i = 0; i < dirs.count; i++)
        if (dirs.items[i][0] == '/' &&
            try_program(l, file_join(l->arena, dirs.items[i], name), out))
            return true;
    return load_error(l, first->at, "there is no program `%s` on the PATH %s; %s", name,
                      out->search_path,
                      strchr(name, ' ') ? "make each argument a string of its own"
                                        : "install it, give its absolute path, or set env.PATH");
}

static void read_command(struct loader *l, const struct toml_value *command, struct strings dirs,
                         struct process_config *out) {
    if (command->count == 0 || command->items[0]->text.len == 0) {
        load_error(l, command->at, "`command` names no program; write command = [\"bash\"], say");
        return;
    }
    for (size_t i = 0; i < command->count; i++) {
        const struct toml_value *arg = command->items[i];
        if (check_argument(l, arg) && i == 0)
            find_program(l, arg, dirs, out);
        *ARENA_PUSH(l->arena, out->command.items, out->command.count) = arg->text.ptr;
    }
}

void process_read(struct loader *l, const struct toml_value *table, struct process_config *out) {
    const struct toml_value *env = toml_get(table, "env"), *path = toml_get(env, "PATH");
    read_workspace(l, table, out);
    environment_read(l, env, out);
    struct strings dirs = split_search_path(l->arena, out->search_path);
    read_command(l, toml_get(table, "command"), dirs, out);
    grants_read(l, toml_get(table, "filesystem"), out);
    if (l->diags->errors == 0)
        warn_of_search_path(l, dirs, out->workspace, path ? path->at : table->at);
}
