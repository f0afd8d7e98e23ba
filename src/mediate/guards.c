#include "mediate/guards.h"

#include "base/beneath.h"
#include "base/path.h"
#include "config/protected.h"
#include "mediate/grants.h"
#include "policy/policy.h"

#include <fcntl.h>

#define GATE "reach-floor"

enum guard_kind {
    GUARD_STATE,
    GUARD_DENIED,
    GUARD_STORE,
    GUARD_AUTHORITY,
    GUARD_SETTING,
    GUARD_RELIED_ON,
    GUARD_SOURCE,
    GUARD_RECORDS
};

static const char *const reasons[] = {
    [GUARD_STATE] = "resolves into trusted Box state, which no policy may open",
    [GUARD_DENIED] = "is under `deny` in box.toml, which no policy may lift",
    [GUARD_STORE] = "is a credential store, which opens only to a grant in box.toml that names it",
    [GUARD_AUTHORITY] = "resolves to an authority source that this run loaded, which no policy may "
                        "open or change",
    [GUARD_SETTING] = "resolves to an authority source that this run loaded, which no policy may "
                      "change",
    [GUARD_RELIED_ON] =
        "resolves to an authority source that a box relies on, which no policy may change",
    [GUARD_SOURCE] = "is a source of a bound secret, which no policy or grant may open or change",
    [GUARD_RECORDS] = "holds the box's records, which no policy or grant may open or change",
};

struct guard {
    enum guard_kind kind; /* A setting is an authority source that may be read. */
    const char *path;
    const struct authority *identity;
};

struct guards {
    struct arena arena;
    const struct config *config;
    const struct process_config *process;
    const struct layout *layout;
    int root;
    struct guard *items;
    size_t count;
    int pins[2];
};

static void add(struct guards *g, enum guard_kind kind, const char *path,
                const struct authority *identity) {
    *ARENA_PUSH(&g->arena, g->items, g->count) = (struct guard){ kind, path, identity };
}

/* The canonical form of a path whose last components need not exist. */
static const char *canonical(struct arena *a, const char *path) {
    char found[PATH_MAX];
    if (realpath(path, found))
        return arena_str(a, slice_of(found));
    if (strcmp(path, "/") == 0)
        return path;
    const char *parent = canonical(a, arena_str(a, path_parent(path)));
    return arena_format(a, "%s/%s", parent[1] ? parent : "", path_name(path));
}

/* Dotfile managers make these links, so both the link and where it leads are guarded. */
static void add_in_home(struct guards *g, enum guard_kind kind, const char *relative) {
    const char *home = g->config->operator_home;
    const char *path = arena_format(&g->arena, "%s/%s", home[1] ? home : "", relative);
    const char *resolved = canonical(&g->arena, path);
    add(g, kind, path, NULL);
    if (strcmp(resolved, path) != 0)
        add(g, kind, resolved, NULL);
}

/* Replacing a link on the way to the file would change what the next run loads. */
static void add_file(struct guards *g, enum guard_kind kind, const struct authority *file) {
    add(g, kind, file->path, file);
    for (size_t i = 0; i < file->links.count; i++)
        add(g, GUARD_SETTING, file->links.items[i], NULL);
}

static void add_authority(struct guards *g, const struct authority *file, bool readable) {
    readable = readable || path_within(file->path, g->config->agent.workspace);
    add_file(g, readable ? GUARD_SETTING : GUARD_AUTHORITY, file);
}

struct guards *guards_new(const struct config *c, const struct process_config *process,
                          const struct layout *layout, int root) {
    struct guards *g = xcalloc(1, sizeof *g);
    *g = (struct guards){ .config = c, .process = process, .layout = layout, .root = root };
    add(g, GUARD_STATE, c->box_dir, NULL);
    add_in_home(g, GUARD_STATE, STATE_DIR);
    for (const char *const *store = credential_stores; *store; store++)
        add_in_home(g, GUARD_STORE, *store);
    for (size_t i = 0; i < process->grant_count; i++)
        if (process->grants[i].kind == GRANT_DENY)
            add(g, GUARD_DENIED, process->grants[i].path, NULL);
    add_authority(g, &c->file, false);
    if (c->policy)
        add_authority(g, c->policy, false);
    /* An editor may replace either during the run, and no file of the agent's must then be given
     * its inode number. */
    g->pins[0] = open(c->file.path, O_PATH | O_CLOEXEC);
    g->pins[1] = c->policy ? open(c->policy->path, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < c->gateway.ca_file_count; i++)
        add_authority(g, &c->gateway.ca_files[i], true);
    for (size_t i = 0; i < c->protected->count; i++) {
        const struct protected_file *p = &c->protected->items[i];
        add_file(g,
                 p->holds_records ? GUARD_RECORDS
                 : p->readable    ? GUARD_RELIED_ON
                                  : GUARD_SOURCE,
                 &p->file);
    }
    return g;
}

void guards_free(struct guards *g) {
    if (!g)
        return;
    for (size_t i = 0; i < COUNT(g->pins); i++)
        drop_fd(&g->pins[i]);
    arena_free(&g->arena);
    free(g);
}

/* What has just been resolved can have been made unsearchable since, so only a sure answer is no.
 * A folder that cannot itself be searched is no box's: the workload could not have changed its
 * mode.
 */
static bool may_hold_record(int root, const char *folder) {
    SCOPED(drop_fd) int fd = open_beneath(root, folder, O_PATH | O_DIRECTORY);
    struct stat st;
    if (fd < 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
    if (fstatat(fd, BOX_RECORD_FILE, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno != ENOENT && errno != EACCES;
    return S_ISREG(st.st_mode);
}

/* Another box's directory can be anywhere, and is known by the record in its private folder. What
 * lies in the sandbox's scratch space is the workload's own, whatever it looks like. */
static bool in_some_box(const struct guards *g, const char *path) {
    if (layout_find(g->layout, path)->area == AREA_PRIVATE)
        return false;
    struct slice rest = slice_of(path + 1);
    for (bool more = true; more;) {
        struct slice name = rest;
        more = slice_cut(&rest, '/', &name);
        if (!slice_is(name, BOX_PRIVATE_DIR) && !slice_is(name, BOX_TRUST_DIR) &&
            !slice_is(name, BOX_RUN_DIR))
            continue;
        SCOPED(drop_str)
        char *folder = xformat("%.*s" BOX_PRIVATE_DIR, (int)(name.ptr - path), path);
        if (may_hold_record(g->root, folder))
            return true;
    }
    return false;
}

static bool covers(const struct guard *guard, const char *path, const struct stat *st) {
    const struct authority *file = guard->identity;
    return path_within(path, guard->path) ||
           (file && st->st_mode && st->st_dev == file->device && st->st_ino == file->inode);
}

static bool lets_through(const struct guards *g, const struct guard *guard,
                         enum fs_operation operation, const char *path) {
    if (guard->kind == GUARD_SETTING || guard->kind == GUARD_RELIED_ON)
        return fs_operation_action(operation) == ACTION_FS_READ;
    return guard->kind == GUARD_STORE && grants_cover(g->process, operation, path, guard->path);
}

struct refusal guards_check(const struct guards *g, enum fs_operation operation, const char *path,
                            const struct stat *st) {
    /* These would take a guarded path away, or make it mean something else. */
    bool rewires = operation == FS_RENAME || operation == FS_SYMLINK ||
                   fs_operation_action(operation) == ACTION_FS_DELETE;
    for (size_t i = 0; i < g->count; i++) {
        const struct guard *guard = &g->items[i];
        if (covers(guard, path, st) && !lets_through(g, guard, operation, path))
            return (struct refusal){ GATE, reasons[guard->kind] };
        if (rewires && path_below(guard->path, path))
            return (struct refusal){ GATE, "lies above a protected path, so no policy may move, "
                                           "replace or remove it" };
    }
    return in_some_box(g, path) ? (struct refusal){ GATE, reasons[GUARD_STATE] }
                                : (struct refusal){ 0 };
}
