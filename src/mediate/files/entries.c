/* Calls that add or remove one name. What the kernel would refuse whatever the policy says, such as
 * making a directory that exists, gets the kernel's error and is no event. */
#include "mediate/handlers.h"

#include "mediate/judge.h"

#include <fcntl.h>

/* Resolves a name that is about to be made. */
static int find_vacancy(struct call *c, struct path_argument arg, mode_t type, struct target *t) {
    int failed = resolve_entry(c, arg, t);
    if (failed)
        return judge_unresolved(c, creation_of(type), t, failed);
    if (t->is_dots || t->fd >= 0)
        return -EEXIST;
    return t->wants_dir && !S_ISDIR(type) ? -ENOENT : 0;
}

static long make_node(struct call *c, mode_t type) {
    TARGET(t);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = find_vacancy(c, c->first, type, &t);
    int mode = failed ? failed : call_creation_mode(c, t.dir, (mode_t)c->values[0]);
    if (mode >= 0 && (S_ISCHR(type) || S_ISBLK(type)))
        return entry_failure(&t, -EPERM);
    if ((failed = mode < 0 ? mode : judge(c, creation_of(type), &t)))
        return failed;
    return result_of(S_ISDIR(type) ? mkdirat(t.dir, t.name, (mode_t)mode)
                                   : mknodat(t.dir, t.name, type | (mode_t)mode, 0));
}

long on_mkdir(struct call *c) {
    return make_node(c, S_IFDIR);
}

long on_mknod(struct call *c) {
    mode_t type = (mode_t)c->values[0] & S_IFMT;
    if (type == 0 || S_ISREG(type) || S_ISFIFO(type) || S_ISSOCK(type) || S_ISCHR(type) ||
        S_ISBLK(type))
        return make_node(c, type);
    return S_ISDIR(type) ? -EPERM : -EINVAL;
}

/* Where the link leads is decided each time that it is followed, not here. */
long on_symlink(struct call *c) {
    char text[PATH_MAX];
    int failed = call_read_string(c, c->values[0], text, sizeof text);
    if (failed || !*text)
        return failed ? failed : -ENOENT;
    TARGET(t);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    if ((failed = find_vacancy(c, c->first, S_IFLNK, &t)) || (failed = judge(c, FS_SYMLINK, &t)))
        return failed;
    return result_of(symlinkat(text, t.dir, t.name));
}

/* A second name gives everything that the first withheld, so the source needs both rights. */
static int judge_link_source(struct call *c, const struct target *source) {
    if (source->nameless)
        return source->st.st_nlink == 0 ? judge(c, FS_WRITE_CONTENT, source) : -EXDEV;
    int refused = judge(c, FS_READ_CONTENT, source);
    return refused ? refused : judge(c, FS_WRITE_CONTENT, source);
}

/* As in a rename, the tree stands still until history has the read of the source. */
long on_link(struct call *c) {
    if (c->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    unsigned how = resolve_how(c->flags | (c->flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW));
    TARGET(source);
    TARGET(link);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_freeze(c->m);
    int failed = resolve(c, c->first, how, &source);
    if (failed)
        return judge_unresolved(c, FS_READ_CONTENT, &source, failed);
    if ((failed = find_vacancy(c, c->second, S_IFREG, &link)))
        return failed;
    if (!same_mount(c, &source, source.fd, &link))
        return -EXDEV;
    if (S_ISDIR(source.st.st_mode))
        return entry_failure(&link, -EPERM);
    if ((failed = judge_link_source(c, &source)) ||
        (failed = judge(c, creation_of(source.st.st_mode), &link)))
        return failed;
    long result = result_of(
        linkat(AT_FDCWD, fd_path(source.fd).text, link.dir, link.name, AT_SYMLINK_FOLLOW));
    return judge_settle(c, result, OUTCOME_COMPLETED);
}

long on_unlink(struct call *c) {
    if (c->flags & ~AT_REMOVEDIR)
        return -EINVAL;
    bool directory = c->flags & AT_REMOVEDIR;
    enum fs_operation operation = directory ? FS_REMOVE_DIR : FS_REMOVE_FILE;
    TARGET(t);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve_entry(c, c->first, &t);
    if (failed)
        return judge_unresolved(c, operation, &t, failed);
    if (t.is_dots)
        return !directory ? -EISDIR : t.name[1] == '.' ? -ENOTEMPTY : -EINVAL;
    if (t.fd < 0)
        return -ENOENT;
    int mismatch = S_ISDIR(t.st.st_mode) ? -EISDIR : -ENOTDIR;
    if (!directory && t.wants_dir)
        return mismatch;
    if (directory != S_ISDIR(t.st.st_mode))
        return entry_failure(&t, mismatch);
    failed = judge(c, operation, &t);
    /* Or NFS would keep the file under another name, and inotify tell of it late. */
    drop_fd(&t.fd);
    return failed ? failed : result_of(unlinkat(t.dir, t.name, c->flags));
}
