/* The git repository around the workspace. Its files are read here, and git is never run: a
 * repository's config can make git run any program. */
#include "base/json.h"
#include "base/path.h"
#include "cli/init/settings.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { INCLUDE_DEPTH_MAX = 10 }; /* As in git. */

static struct strings entries_of(struct plan *p, const char *dir) {
    struct strings paths = { 0 };
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            *ARENA_PUSH(&p->arena, paths.items, paths.count) = file_join(&p->arena, dir, name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return paths;
}

/* The path that is the first line of the file `name`, after `prefix`; or null. */
static const char *pointer_in(struct plan *p, const char *dir, const char *name,
                              const char *prefix) {
    const char *text = plan_read(p, file_join(&p->arena, dir, name));
    struct slice line = { text, text ? strcspn(text, "\r\n") : 0 };
    if (!slice_skip(&line, slice_of(prefix)) || !line.len)
        return NULL;
    return plan_real(p, plan_path(p, dir, arena_str(&p->arena, line)));
}

static bool is_repository(struct plan *p, const char *dir) {
    return plan_exists(p, dir, "HEAD") && plan_exists(p, dir, "objects") &&
           plan_exists(p, dir, "refs");
}

static const char *git_dir_of(struct plan *p, const char *top) {
    const char *named = pointer_in(p, top, ".git", "gitdir: ");
    const char *dir = named ? named : plan_real(p, file_join(&p->arena, top, ".git"));
    return plan_exists(p, dir, "HEAD") ? dir : NULL;
}

/* A repository that holds the whole home, as one of dotfiles may, is not the project. */
static const char *find_top(struct plan *p) {
    for (const char *dir = p->workspace; !path_within(p->home, dir);
         dir = file_parent(&p->arena, dir)) {
        struct stat st;
        if (git_dir_of(p, dir))
            return dir == p->workspace || (stat(dir, &st) == 0 && st.st_uid == geteuid()) ? dir
                                                                                          : NULL;
    }
    return NULL;
}

/* A hook may be a link to a script in the project. */
static void protect_hooks(struct plan *p, const char *dir) {
    const char *real = plan_real(p, dir);
    if (!slice_ends(slice_of(real), SLICE(".git/hooks")) && !strstr(real, ".git/modules/"))
        plan_forbid_tree(p, &p->hooks, dir);
    struct strings hooks = entries_of(p, real);
    for (size_t i = 0; i < hooks.count; i++)
        if (strcmp(plan_real(p, hooks.items[i]), hooks.items[i]) != 0)
            plan_forbid(p, &p->hooks, real, path_name(hooks.items[i]));
}

static void protect_hooks_path(struct plan *p, const char *value) {
    const char *dir = plan_real(p, plan_path(p, p->project, value));
    if (path_within(p->project, dir) || path_within(dir, "/dev"))
        return;
    /* Husky's hooks run the scripts beside them, and `npm install` would write them anew. */
    if (slice_ends(slice_of(dir), SLICE("/.husky/_"))) {
        dir = file_parent(&p->arena, dir);
        plan_set(p, "HUSKY", "0");
    }
    protect_hooks(p, dir);
}

static const char *core_setting(struct plan *p, const char *git_dir, const char *key) {
    const char *own = settings_last(
        settings_read_git(p, file_join(&p->arena, git_dir, "config.worktree")), "core", key);
    return own ? own
               : settings_last(settings_read_git(p, file_join(&p->arena, git_dir, "config")),
                               "core", key);
}

static void add_remote(struct plan *p, const char *url) {
    struct slice rest = slice_of(url), user;
    struct endpoint e;
    if (slice_skip(&rest, SLICE("https://"))) {
        if (strcspn(rest.ptr, "@") < strcspn(rest.ptr, "/") && slice_cut(&rest, '@', &user))
            plan_note(p, "a remote's URL holds a user name or token, which the agent can read");
        if (endpoint_parse(p, arena_format(&p->arena, "https://%s", rest.ptr), &e) && !e.is_local &&
            *e.path)
            endpoints_add(p, &p->remotes, e);
        return;
    }
    slice_skip(&rest, SLICE("file://"));
    if (strcspn(rest.ptr, ":") < strcspn(rest.ptr, "/")) {
        plan_note(p, "git can fetch only from local and https remotes; use the others outside the "
                     "box");
        return;
    }
    const char *dir = plan_real(p, plan_path(p, p->project, rest.ptr));
    const char *inner = file_join(&p->arena, dir, ".git");
    if (is_repository(p, inner))
        dir = inner;
    else if (!is_repository(p, dir))
        dir = arena_format(&p->arena, "%s.git", dir);
    if (!is_repository(p, dir))
        return;
    const char *bare = core_setting(p, dir, "bare");
    if (!bare || strcasecmp(bare, "true") != 0) { /* A checkout can only be fetched from. */
        plan_permit_tree(p, &p->tools, dir);
        plan_note(p, "the agent can read the remote %s", plan_spelt(p, dir));
        return;
    }
    plan_permit_tree(p, &p->work, dir);
    protect_hooks(p, file_join(&p->arena, dir, "hooks"));
    plan_forbid(p, &p->hooks, dir, "config");
    plan_forbid(p, &p->hooks, dir, "commondir");
}

struct git_user {
    struct buf config; /* The box's own global config. */
    const char *excludes;
    bool has_templates;
};

static bool is_setting(const struct setting *s, const char *section, const char *key) {
    return strcmp(s->section, section) == 0 && strcmp(s->key, key) == 0;
}

/* git stops at a config file that exists and cannot be read. */
static void read_user_config(struct plan *p, struct git_user *user, const char *path,
                             unsigned depth) {
    if (depth > INCLUDE_DEPTH_MAX)
        return;
    plan_permit(p, &p->tools, p->home, path);
    plan_forbid(p, &p->start_up, p->home, path);
    struct settings all = settings_read_git(p, path);
    for (const struct setting *s = all.items; s < all.items + all.count; s++) {
        const char *named = plan_path(p, file_parent(&p->arena, path), s->value);
        if (!*s->value)
            continue;
        if (is_setting(s, "include", "path") || is_setting(s, "includeif", "path"))
            read_user_config(p, user, named, depth + 1);
        else if (is_setting(s, "core", "excludesfile"))
            user->excludes = named;
        else if (is_setting(s, "init", "templatedir"))
            user->has_templates = true;
        else if (is_setting(s, "core", "attributesfile") || is_setting(s, "commit", "template"))
            plan_permit(p, &p->tools, p->home, named);
        else if (is_setting(s, "core", "hookspath")) {
            protect_hooks_path(p, s->value);
            if (strchr("/~", s->value[0]))
                plan_permit_tree(p, &p->tools, named);
        } else if (is_setting(s, "commit", "gpgsign") && strcasecmp(s->value, "false") != 0)
            plan_note(p, "commits made in the box are not signed, because your keys stay outside");
    }
}

static void add_path_setting(struct buf *out, const char *key, const char *path) {
    buf_printf(out, "\t%s = ", key);
    json_add_string(out, slice_of(path));
    buf_add_char(out, '\n');
}

static void include_user_config(struct plan *p, struct git_user *user, const char *path) {
    read_user_config(p, user, path, 0);
    add_path_setting(&user->config, "path", path);
}

/* `git add -A` would stop at an untracked .env that it cannot read, so git is told to ignore it. */
static void configure_git(struct plan *p) {
    const char *dir = plan_path(p, plan_directory(p, "XDG_CONFIG_HOME", ".config"), "git");
    const char *chosen = operator_variable("GIT_CONFIG_GLOBAL");
    struct git_user user = { .excludes = plan_path(p, dir, "ignore") };
    buf_add_str(&user.config,
                "# Git's global config in a box. `box init` rewrites it.\n[include]\n");
    if (!chosen)
        include_user_config(p, &user, plan_path(p, dir, "config"));
    include_user_config(p, &user, plan_path(p, p->workspace, chosen ? chosen : "~/.gitconfig"));
    if (plan_exists(p, dir, "attributes"))
        plan_permit(p, &p->tools, dir, "attributes");

    const char *own = plan_read(p, user.excludes);
    const char *ignore = arena_format(&p->arena,
                                      ".env\n.env.*\n.envrc\n!.env*.example\n!.env*.sample\n"
                                      "!.env*.template\n%s",
                                      own ? own : "");
    buf_add_str(&user.config, "[core]\n");
    add_path_setting(&user.config, "excludesFile", plan_support(p, "gitignore", ignore));
    buf_add_str(&user.config, "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n"
                              "[credential]\n\thelper =\n");
    if (user.has_templates) /* They are hooks, which `git init` would fail to copy. */
        buf_add_str(&user.config, "[init]\n\ttemplateDir =\n");
    plan_set(p, "GIT_CONFIG_GLOBAL",
             plan_support(p, "gitconfig", arena_str(&p->arena, buf_slice(&user.config))));
    buf_free(&user.config);
}

static bool is_env_file(const char *name) {
    struct slice s = slice_of(name);
    return (slice_is(s, ".env") || slice_is(s, ".envrc") || slice_starts(s, SLICE(".env."))) &&
           !slice_ends(s, SLICE(".example")) && !slice_ends(s, SLICE(".sample")) &&
           !slice_ends(s, SLICE(".template"));
}

/* In the index, a name at the top follows its own length and ends in a NUL. */
static bool is_tracked(struct plan *p, const char *git_dir, const char *name) {
    struct stat st;
    SCOPED(drop_fd)
    int fd = open(file_join(&p->arena, git_dir, "index"), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    void *index = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (index == MAP_FAILED)
        return false;
    const char *entry = arena_format(&p->arena, "%c%s", (int)strlen(name), name);
    bool found = memmem(index, (size_t)st.st_size, entry, strlen(entry) + 1);
    munmap(index, (size_t)st.st_size);
    return found;
}

/* Rules see where a link leads, so a linked .env needs its target named. */
static void survey_env_files(struct plan *p, const char *dir, const char *git_dir) {
    struct strings files = entries_of(p, dir);
    for (size_t i = 0; i < files.count; i++) {
        const char *name = path_name(files.items[i]);
        if (!is_env_file(name))
            continue;
        if (!is_env_file(path_name(plan_real(p, files.items[i]))))
            plan_forbid(p, &p->env_files, dir, name);
        if (git_dir && is_tracked(p, git_dir, name))
            plan_note(p, "git tracks %s, so the agent can read its committed text with `git show`",
                      name);
    }
}

/* Only one that points back is really this repository's. */
static void add_worktrees(struct plan *p, const char *common) {
    struct strings records = entries_of(p, file_join(&p->arena, common, "worktrees"));
    for (size_t i = 0; i < records.count; i++) {
        const char *entry = pointer_in(p, records.items[i], "gitdir", "");
        const char *top = entry ? file_parent(&p->arena, entry) : NULL;
        const char *back = top ? git_dir_of(p, top) : NULL;
        if (!back || strcmp(back, records.items[i]) != 0)
            continue;
        plan_permit_tree(p, &p->work, top);
    }
}

/* An archive or an agent can leave a .git that leads to any repository. One outside the project is
 * the project's only if it says so itself, as those of worktrees and submodules do. */
static bool is_projects_own(struct plan *p, const char *git_dir, const char *common) {
    if (path_within(common, p->project))
        return true;
    if (strcmp(git_dir, common) == 0) {
        const char *tree = core_setting(p, git_dir, "worktree");
        return tree && strcmp(plan_real(p, plan_path(p, git_dir, tree)), p->project) == 0;
    }
    const char *back = pointer_in(p, git_dir, "gitdir", "");
    return back && strcmp(back, p->git_entry) == 0 &&
           strcmp(file_parent(&p->arena, git_dir), file_join(&p->arena, common, "worktrees")) == 0;
}

static void survey_git_dir(struct plan *p, const char *git_dir) {
    const char *named = pointer_in(p, git_dir, "commondir", ""), *common = named ? named : git_dir;
    if (!is_repository(p, common))
        return;
    if (!is_projects_own(p, git_dir, common)) {
        plan_note(p,
                  ".git leads to %s, which stays out of reach because it does not name this "
                  "project; if it is this project's, set its core.worktree or run `git worktree "
                  "repair`, and then `box init --force`",
                  plan_spelt(p, common));
        return;
    }
    plan_permit_tree(p, &p->work, common);
    protect_hooks(p, file_join(&p->arena, common, "hooks"));
    if (named)
        plan_forbid(p, &p->hooks, git_dir, "commondir");
    else
        add_worktrees(p, common);
    const char *borrowed =
        pointer_in(p, file_join(&p->arena, common, "objects"), "info/alternates", "");
    if (borrowed && is_repository(p, file_parent(&p->arena, borrowed)) &&
        strcmp(path_name(borrowed), "objects") == 0) {
        plan_permit_tree(p, &p->tools, borrowed);
        plan_note(p, "the agent can read %s, whose objects this repository borrows",
                  plan_spelt(p, borrowed));
    }

    struct settings all = settings_read_git(p, file_join(&p->arena, common, "config"));
    for (const struct setting *s = all.items; s < all.items + all.count; s++)
        if (*s->value && (is_setting(s, "remote", "url") || is_setting(s, "remote", "pushurl")))
            add_remote(p, s->value);
        else if (*s->value && is_setting(s, "core", "hookspath"))
            protect_hooks_path(p, s->value);
}

void survey_repository(struct plan *p) {
    const char *top = find_top(p), *git_dir = top ? git_dir_of(p, top) : NULL;
    p->project = top ? top : p->workspace;
    p->git_entry = file_join(&p->arena, p->project, ".git");
    plan_permit_tree(p, &p->work, p->project);
    plan_permit_tree(p, &p->work, p->workspace);
    if (git_dir)
        survey_git_dir(p, git_dir);
    survey_env_files(p, p->project, git_dir);
    survey_env_files(p, p->workspace, NULL);
    configure_git(p);
}
