/* rename. Rules name paths, so moving a file is reading it at one and writing it at another, and
 * moving a directory is that for everything in it. The tree stands still from the first decision
 * until the move is done and in history, so that nothing is read by its new name before that. */
#include "mediate/handlers.h"

#include "base/path.h"
#include "mediate/judge.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

/* Past these, a directory's rename fails with EXDEV, and programs fall back to copying. */
enum { DESCENDANTS_MAX = 10000, DEPTH_MAX = 64 };

struct descendant {
    const char *suffix; /* From the directory that moves, without a leading slash. */
    struct stat st;
};

struct subtree {
    struct descendant *items;
    size_t count;
};

static void drop_listing(DIR **listing) {
    if (*listing)
        closedir(*listing);
}

static int gather(struct call *c, int parent, const char *name, const char *prefix, unsigned depth,
                  struct subtree *found) {
    SCOPED(drop_fd) int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(drop_listing) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return -errno;
    int dir = take_fd(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return -errno;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (found->count == DESCENDANTS_MAX || depth == DEPTH_MAX)
            return -EXDEV;
        struct descendant item = { .suffix =
                                       arena_format(&c->arena, "%s%s", prefix, entry->d_name) };
        if (fstatat(dir, entry->d_name, &item.st, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
        *ARENA_PUSH(&c->arena, found->items, found->count) = item;
        int failed = !S_ISDIR(item.st.st_mode)
                         ? 0
                         : gather(c, dir, entry->d_name,
                                  arena_format(&c->arena, "%s/", item.suffix), depth + 1, found);
        if (failed)
            return failed;
    }
}

static int judge_move(struct call *c, const struct target *from, const struct target *to,
                      bool replaces) {
    int refused = judge_departure(c, from);
    if (!refused)
        refused = judge(c, FS_READ_CONTENT, from);
    if (!refused && replaces)
        refused = judge(c, S_ISDIR(to->st.st_mode) ? FS_REMOVE_DIR : FS_REMOVE_FILE, to);
    if (!refused)
        refused = judge(c, FS_RENAME, to);
    return refused ? refused : judge(c, creation_of(from->st.st_mode), to);
}

static int describe(struct target *t, const char *dir, const char *suffix) {
    memcpy(t->path, dir, strlen(dir) + 1);
    return target_push(t, slice_of(suffix));
}

static int judge_subtree(struct call *c, const struct target *from, const struct target *to,
                         const struct subtree *below) {
    struct target old = { .fd = -1, .dir = -1 }, new = old;
    int refused = judge_move(c, from, to, to->fd >= 0);
    for (size_t i = 0; !refused && i < below->count; i++) {
        old.st = below->items[i].st;
        if (!(refused = describe(&old, from->path, below->items[i].suffix)) &&
            !(refused = describe(&new, to->path, below->items[i].suffix)))
            refused = judge_move(c, &old, &new, false);
    }
    return refused;
}

static int judge_rename(struct call *c, const struct target *from, const struct target *to) {
    const struct layout *layout = &c->m->sandbox->layout;
    struct subtree below = { 0 };
    /* A guarded directory is refused as such, not sent off to be copied for its size. */
    bool decided = layout_find(layout, from->path)->area == AREA_REACH &&
                   !guards_check(c->m->guards, FS_RENAME, from->path, &from->st).gate;
    int failed = 0;
    if (decided && S_ISDIR(from->st.st_mode))
        failed = gather(c, from->dir, path_name(from->path), "", 0, &below);
    return failed ? failed : judge_subtree(c, from, to, &below);
}

/* The errors that the kernel would give before it looks at permissions. */
static int check_ends(const struct call *c, const struct target *from, const struct target *to) {
    int flags = c->flags;
    bool directory = S_ISDIR(from->st.st_mode), exchange = flags & RENAME_EXCHANGE;
    if (!same_mount(c, from, from->dir, to))
        return -EXDEV;
    if (from->is_dots || to->is_dots)
        return !from->is_dots && flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (from->is_too_long || (from->fd >= 0 && to->is_too_long))
        return -ENAMETOOLONG;
    if (from->fd < 0 || (exchange && to->fd < 0))
        return -ENOENT;
    if (flags & RENAME_NOREPLACE && to->fd >= 0)
        return -EEXIST;
    if (path_below(to->path, from->path))
        return -EINVAL;
    if (path_below(from->path, to->path))
        return exchange ? -EINVAL : -ENOTEMPTY;
    if ((!directory && from->wants_dir) ||
        (to->wants_dir && !(exchange ? S_ISDIR(to->st.st_mode) : directory)))
        return -ENOTDIR;
    if (!exchange && to->fd >= 0 && directory != S_ISDIR(to->st.st_mode))
        return entry_failure(from, entry_failure(to, directory ? -ENOTDIR : -EISDIR));
    return 0;
}

long on_rename(struct call *c) {
    if (c->flags != 0 && c->flags != RENAME_NOREPLACE && c->flags != RENAME_EXCHANGE)
        return -EINVAL;
    TARGET(from);
    TARGET(to);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_freeze(c->m);
    int failed = resolve_entry(c, c->first, &from);
    if (failed && !from.is_too_long)
        return judge_unresolved(c, FS_RENAME, &from, failed);
    if ((failed = resolve_entry(c, c->second, &to)) && !to.is_too_long)
        return judge_unresolved(c, FS_RENAME, &to, failed);
    if ((failed = check_ends(c, &from, &to)) || (failed = judge_rename(c, &from, &to)) ||
        (c->flags & RENAME_EXCHANGE && (failed = judge_rename(c, &to, &from))))
        return failed;
    drop_fd(&to.fd); /* Or NFS would keep the file that is replaced, under another name. */
    long result = result_of(renameat2(from.dir, from.name, to.dir, to.name, (unsigned)c->flags));
    return judge_settle(c, result, OUTCOME_COMPLETED);
}
