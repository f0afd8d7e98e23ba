/* Calls that change a file without opening it. Landlock stops few of these, and those that take a
 * descriptor accept one opened only for reading. Each acts on the pinned object, through its entry
 * under /proc/self/fd, which leads to a symbolic link itself and not beyond it. */
#include "mediate/handlers.h"

#include "mediate/judge.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <utime.h>

static int permit_change(struct call *c, struct target *t) {
    if (c->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve(c, c->first, resolve_how(c->flags), t);
    return failed ? judge_unresolved(c, FS_SET_PERMISSIONS, t, failed)
                  : judge(c, FS_SET_PERMISSIONS, t);
}

long on_truncate(struct call *c) {
    if ((off_t)c->values[0] < 0)
        return -EINVAL;
    TARGET(t);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve(c, c->first, RESOLVE_FOLLOW, &t);
    if (failed)
        return judge_unresolved(c, FS_WRITE_CONTENT, &t, failed);
    if (!S_ISREG(t.st.st_mode))
        return S_ISDIR(t.st.st_mode) ? -EISDIR : -EINVAL;
    failed = judge(c, FS_WRITE_CONTENT, &t);
    drop_lock(&lock);
    return failed ? failed : result_of(truncate(fd_path(t.fd).text, (off_t)c->values[0]));
}

long on_chmod(struct call *c) {
    TARGET(t);
    int failed = permit_change(c, &t);
    if (failed || S_ISLNK(t.st.st_mode))
        return failed ? failed : -EOPNOTSUPP;
    return result_of(chmod(fd_path(t.fd).text, (mode_t)c->values[0]));
}

long on_chown(struct call *c) {
    TARGET(t);
    int failed = permit_change(c, &t);
    return failed ? failed
                  : result_of(fchownat(t.fd, "", (uid_t)c->values[0], (gid_t)c->values[1],
                                       AT_EMPTY_PATH));
}

/* A null path, with a descriptor, means that descriptor. Null times mean now. */
static long set_times(struct call *c, const struct timespec times[2]) {
    c->first.is_handle = c->first.address == 0 && c->first.dir != AT_FDCWD;
    if (c->first.is_handle && c->flags)
        return -EINVAL;
    TARGET(t);
    int failed = permit_change(c, &t);
    /* Anyone may `touch /dev/null`, and scripts do. The machine's own device is left as it is. */
    const bool now =
        !c->values[0] || (times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW);
    if (failed == -EROFS && S_ISCHR(t.st.st_mode) && now)
        return 0;
    return failed
               ? failed
               : result_of(utimensat(AT_FDCWD, fd_path(t.fd).text, c->values[0] ? times : NULL, 0));
}

static int read_times(struct call *c, void *out, size_t size) {
    return c->values[0] ? call_read(c, c->values[0], out, size) : 0;
}

long on_utimens(struct call *c) {
    struct timespec times[2] = { 0 };
    int failed = read_times(c, times, sizeof times);
    if (!failed && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
        return 0;
    return failed ? failed : set_times(c, times);
}

long on_utimes(struct call *c) {
    struct timeval given[2] = { 0 };
    struct timespec times[2];
    int failed = read_times(c, given, sizeof given);
    for (size_t i = 0; i < 2; i++) {
        if (given[i].tv_usec < 0 || given[i].tv_usec >= 1000000)
            return -EINVAL;
        times[i] = (struct timespec){ given[i].tv_sec, given[i].tv_usec * 1000 };
    }
    return failed ? failed : set_times(c, times);
}

long on_utime(struct call *c) {
    struct utimbuf given = { 0 };
    int failed = read_times(c, &given, sizeof given);
    return failed ? failed
                  : set_times(c, (struct timespec[]){ { given.actime, 0 }, { given.modtime, 0 } });
}

static int read_attribute_name(struct call *c, char name[XATTR_NAME_MAX + 1]) {
    int failed = call_read_string(c, c->values[0], name, XATTR_NAME_MAX + 1);
    if (failed || !*name)
        return !failed || failed == -ENAMETOOLONG ? -ERANGE : failed;
    /* The monitor may hold CAP_SETFCAP, which the caller does not. */
    return strcmp(name, "security.capability") == 0 ? -EPERM : 0;
}

long on_setxattr(struct call *c) {
    char name[XATTR_NAME_MAX + 1];
    size_t size = c->values[2];
    if ((int)c->values[3] & ~(XATTR_CREATE | XATTR_REPLACE))
        return -EINVAL;
    int failed = read_attribute_name(c, name);
    if (failed || size > XATTR_SIZE_MAX)
        return failed ? failed : -E2BIG;
    char *value = arena_alloc(&c->arena, size, 1);
    TARGET(t);
    if ((failed = call_read(c, c->values[1], value, size)) || (failed = permit_change(c, &t)))
        return failed;
    return result_of(setxattr(fd_path(t.fd).text, name, value, size, (int)c->values[3]));
}

long on_removexattr(struct call *c) {
    char name[XATTR_NAME_MAX + 1];
    TARGET(t);
    int failed;
    if ((failed = read_attribute_name(c, name)) || (failed = permit_change(c, &t)))
        return failed;
    return result_of(removexattr(fd_path(t.fd).text, name));
}
