/* The lists of a `filesystem` table. */
#include "base/path.h"
#include "config/loader.h"

#include <sys/stat.h>

static const struct list {
    const char *name;
    enum grant_kind operation; /* Lists that share one may not overlap. */
    /* What to do instead, when the list does not take such an entry. */
    const char *not_file, *not_directory;
} lists[GRANT_KINDS] = {
    [GRANT_READ] = { "read", .operation = GRANT_READ },
    [GRANT_WRITE] = { "write", .operation = GRANT_WRITE },
    [GRANT_READ_FILE] = { "read_file", GRANT_READ, .not_directory = "move it to `read`" },
    [GRANT_WRITE_FILE] = { "write_file", GRANT_WRITE, .not_directory = "move it to `write`" },
    [GRANT_LIST] = { "list", GRANT_LIST, .not_file = "name its directory" },
    [GRANT_METADATA] = { "metadata", GRANT_METADATA, .not_file = "name its directory" },
    [GRANT_EXEC] = { "exec", .operation = GRANT_EXEC },
    [GRANT_DENY] = { "deny", .operation = GRANT_DENY },
};

const char *grant_kind_name(enum grant_kind kind) {
    return lists[kind].name;
}

static bool is_authority(const struct authority *file, const struct stat *st) {
    return file && file->device == st->st_dev && file->inode == st->st_ino;
}

static bool check_object(struct loader *l, const struct grant *g) {
    const struct list *list = &lists[g->kind];
    struct stat st;
    if (lstat(g->path, &st) < 0)
        return load_error(l, g->at, "cannot reach %s: %m; correct or remove this entry", g->path);
    if (S_ISDIR(st.st_mode))
        return !list->not_directory ||
               load_error(l, g->at, "%s is a directory; %s", g->path, list->not_directory);
    if (!S_ISREG(st.st_mode))
        return load_error(l, g->at, "%s is neither a file nor a directory; remove it", g->path);
    if (list->not_file)
        return load_error(l, g->at, "`%s` takes directories, and %s is a file; %s", list->name,
                          g->path, list->not_file);
    if (g->kind == GRANT_EXEC && !(st.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return load_error(l, g->at, "%s is not executable; run `chmod +x` on it, or remove it",
                          g->path);
    if (g->kind == GRANT_EXEC && (st.st_mode & (S_ISUID | S_ISGID)))
        return load_error(l, g->at, "%s is setuid or setgid, which a box cannot run; remove it",
                          g->path);
    bool is_config = is_authority(&l->config->file, &st);
    if (list->operation == GRANT_WRITE && (is_config || is_authority(l->config->policy, &st)))
        return load_error(l, g->at,
                          "%s is this box's %s, which the agent may not change; remove it", g->path,
                          is_config ? "config" : "policy");
    return true;
}

/* Refuses an entry that another makes pointless. */
static void check_overlap(struct loader *l, const struct process_config *p, const struct grant *g) {
    for (const struct grant *other = p->grants; other < p->grants + p->grant_count; other++) {
        if (other == g || !path_within(g->path, other->path))
            continue;
        bool same = lists[other->kind].operation == lists[g->kind].operation;
        bool covers = same && (other < g || path_below(g->path, other->path));
        if (covers || (!same && other->kind == GRANT_DENY)) {
            load_error(l, g->at, "%s is already %s by the `%s` entry %s; remove one of the two",
                       g->path, covers ? "covered" : "withheld", lists[other->kind].name,
                       other->path);
            return;
        }
    }
}

static void warn_if_writable(struct loader *l, const struct process_config *p,
                             const struct grant *exec) {
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (grant_writes(g) &&
            (path_within(g->path, exec->path) || path_within(exec->path, g->path))) {
            diag_warn(l->diags, exec->at,
                      "this `exec` entry overlaps the `%s` entry %s, so the agent can run programs "
                      "that it wrote; keep the two apart unless that is intended",
                      lists[g->kind].name, g->path);
            return;
        }
}

void grants_read(struct loader *l, const struct toml_value *table, struct process_config *out) {
    for (enum grant_kind kind = 0; kind < GRANT_KINDS; kind++) {
        const struct toml_value *list = toml_get(table, lists[kind].name);
        bool denies = kind == GRANT_DENY;
        const struct list_rules rules = { lists[kind].name,
                                          denies ? RESOLVE_MAY_BE_MISSING : RESOLVE_EXISTING,
                                          place_bars_grant, kind };
        for (size_t i = 0; list && i < list->count; i++) {
            const struct toml_value *entry = list->items[i];
            if (!denies && place_is_harmless_device(entry->text.ptr))
                continue;
            struct grant g = { kind, listed_path(l, entry, &rules), .at = entry->at };
            if (!g.path || (!denies && !check_object(l, &g)))
                continue;
            g.store = denies || kind == GRANT_METADATA ? NULL : place_store(l, g.path);
            *ARENA_PUSH(l->arena, out->grants, out->grant_count) = g;
        }
    }
    for (size_t i = 0; i < out->grant_count; i++) {
        check_overlap(l, out, &out->grants[i]);
        if (out->grants[i].kind == GRANT_EXEC)
            warn_if_writable(l, out, &out->grants[i]);
    }
}
