/* The programs that the agent can run: the search path, the runtimes on it, and the harness. */
#include "base/path.h"
#include "cli/init/plan.h"
#include "sandbox/layout.h"

#include <sys/stat.h>

/* Where version managers and installers keep what their shims and links lead to. */
static const char *const managed[] = {
    "~/.nvm/versions/",
    "~/.volta/",
    "~/.asdf/",
    "~/.tool-versions",
    "~/.pyenv/",
    "~/.rbenv/",
    "~/.rustup/",

    "~/.sdkman/candidates/",
    "~/.bun/install/global/",
    "~/.config/mise/config.toml",
    "~/.local/share/mise/",
    "~/.local/share/pipx/venvs/",
    "~/.local/pipx/venvs/",
    "~/.local/share/uv/python/",
    "~/.local/share/uv/tools/",
    "~/.local/lib/",
    "~/.terminfo/",
    "~/.inputrc",
};

/* Each may name another such place. */
static const char *const root_variables[] = { "RUSTUP_HOME", "PYENV_ROOT",    "RBENV_ROOT",
                                              "VOLTA_HOME",  "ASDF_DATA_DIR", "JAVA_HOME",
                                              "GOROOT" };

static const char *const runtimes[] = { "node", "bun", "deno", "python3", "go", "java", "ruby" };

struct strings operator_search_dirs(struct plan *p) {
    const char *text = operator_variable("PATH");
    struct strings dirs = { 0 };
    struct slice rest = slice_of(arena_format(&p->arena, "%s:", text ? text : "/usr/bin:/bin"));
    for (struct slice dir; slice_cut(&rest, ':', &dir);)
        if (slice_starts(dir, SLICE("/")))
            plan_push(p, &dirs, arena_str(&p->arena, dir));
    return dirs;
}

const char *search_program(struct plan *p, struct strings dirs, const char *name) {
    for (size_t i = 0; i < dirs.count; i++) {
        const char *dir = file_directory(&p->arena, dirs.items[i]);
        const char *path = dir ? file_join(&p->arena, dir, name) : NULL;
        struct stat st;
        if (path && stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

/* Whether a directory holds more of the operator's things than programs. */
static bool is_general(struct plan *p, const char *dir) {
    static const char *const shared[] = { ".local/share", ".local/state", ".config", ".cache" };
    for (size_t i = 0; i < COUNT(shared); i++)
        if (path_within(plan_real(p, plan_path(p, p->home, shared[i])), dir))
            return true;
    return path_within(p->project, dir) || !strchr(dir + 1, '/');
}

static void permit_programs(struct plan *p, const char *dir) {
    if (!is_general(p, dir))
        plan_permit_tree(p, &p->tools, dir);
}

/* Outside the home and the system, only what looks like a toolchain: WSL adds all of Windows. */
static bool is_worth_searching(struct plan *p, const char *dir) {
    if (in_system_dir(dir) || strcmp(dir, file_parent(&p->arena, p->launch)) == 0)
        return true;
    return !is_general(p, dir) &&
           (path_within(dir, p->home) ||
            (strcmp(path_name(dir), "bin") == 0 && !path_within(dir, "/snap")));
}

static void add_search_dir(struct plan *p, const char *given) {
    const char *dir = file_directory(&p->arena, given);
    if (!dir || strchr(dir, ':'))
        return;
    if (path_within(dir, p->project)) {
        plan_note(p, "%s is left off the box's PATH, because the agent can put programs there",
                  plan_spelt(p, dir));
    } else if (is_worth_searching(p, dir)) {
        plan_push(p, &p->search_path, dir);
        permit_programs(p, dir);
        const char *prefix = file_parent(&p->arena, dir);
        if (plan_exists(p, prefix, "Cellar")) /* Homebrew */
            permit_programs(p, prefix);
        else if (strcmp(path_name(dir), "bin") == 0 && !is_general(p, prefix) &&
                 plan_exists(p, prefix, "lib"))
            plan_permit(p, &p->tools, prefix, "lib/");
    }
}

/* PREFIX/bin/PROGRAM beside PREFIX/lib needs all of PREFIX. */
static void permit_installation(struct plan *p, const char *program) {
    const char *dir = file_parent(&p->arena, program), *prefix = file_parent(&p->arena, dir);
    bool has_prefix = strcmp(path_name(dir), "bin") == 0 && plan_exists(p, prefix, "lib") &&
                      !is_general(p, prefix);
    permit_programs(p, has_prefix ? prefix : dir);
}

/* A harness opens thousands of its own files as it starts, which would fill the history. */
static void permit_harness(struct plan *p) {
    const char *program = plan_real(p, p->launch), *inside = strstr(program, "/node_modules/");
    const char *tree =
        inside ? arena_format(&p->arena, "%.*s/node_modules", (int)(inside - program), program)
               : NULL;
    if (path_within(program, p->project) ||
        (in_system_dir(program) && !path_within(program, p->home)))
        return;
    if (!tree)
        permit_installation(p, program);
    else if (!is_general(p, tree) && plan_grant(p, tree))
        plan_push(p, &p->unwatched, tree);
    else
        permit_programs(p, tree);
}

void survey_toolchains(struct plan *p) {
    for (size_t i = 0; i < COUNT(managed); i++)
        if (plan_exists(p, p->home, managed[i]))
            plan_permit(p, &p->tools, p->home, managed[i]);
    for (size_t i = 0; i < COUNT(root_variables); i++) {
        const char *root = operator_variable(root_variables[i]);
        if (root && root[0] == '/') {
            plan_set(p, root_variables[i], plan_real(p, root));
            permit_programs(p, plan_real(p, root));
        }
    }

    struct strings dirs = operator_search_dirs(p);
    const char *name = path_name(p->launch);
    /* One that is off the search path brings its own runtime, as under nvm. */
    if (!search_program(p, dirs, name))
        add_search_dir(p, file_parent(&p->arena, p->launch));
    for (size_t i = 0; i < dirs.count; i++)
        add_search_dir(p, dirs.items[i]);
    add_search_dir(p, "/usr/bin");
    add_search_dir(p, "/bin");

    for (size_t i = 0; i < COUNT(runtimes); i++) {
        const char *found = search_program(p, p->search_path, runtimes[i]);
        if (found)
            permit_installation(p, plan_real(p, found));
    }
    permit_harness(p);
    const char *by_name = search_program(p, p->search_path, name);
    plan_push(p, &p->command, by_name && strcmp(by_name, p->launch) == 0 ? name : p->launch);
}
