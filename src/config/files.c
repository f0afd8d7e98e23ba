/* Resolving paths, and reading the files that decide what a box allows. */
#include "base/io.h"
#include "base/path.h"
#include "config/loader.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { LINKS_MAX = 40, NAMED_FILE_MAX = 4 << 20 };

const char *file_join(struct arena *a, const char *dir, const char *name) {
    return arena_format(a, "%s/%s", strcmp(dir, "/") == 0 ? "" : dir, name);
}

/* realpath cannot say which links it followed, nor resolve a path whose end is missing. */
const char *file_resolve(struct arena *a, const char *path, enum resolve how,
                         struct strings *links) {
    SCOPED(buf_free) struct buf done = { 0 }; /* Canonical, and empty for the root. */
    char text[PATH_MAX];
    if (path[0] != '/') {
        if (!getcwd(text, sizeof text))
            return NULL;
        path = file_join(a, text, path);
    }
    for (unsigned followed = 0; *(path += strspn(path, "/"));) {
        struct slice name = { path, strcspn(path, "/") };
        size_t parent_len = done.len;
        path += name.len;
        buf_printf(&done, "/%.*s", SLICE_ARG(name));
        ssize_t len = readlink(buf_str(&done), text, sizeof text - 1);
        bool missing = len < 0 && errno == ENOENT && how == RESOLVE_MAY_BE_MISSING;
        if (len < 0 && errno != EINVAL && !missing)
            return NULL;
        if (len >= 0) {
            if (++followed > LINKS_MAX) {
                errno = ELOOP;
                return NULL;
            }
            if (links)
                *ARENA_PUSH(a, links->items, links->count) = arena_str(a, buf_slice(&done));
            path = arena_format(a, "%.*s%s", (int)len, text, path);
            buf_truncate(&done, path[0] == '/' ? 0 : parent_len);
        } else if (slice_is(name, ".") || slice_is(name, "..")) {
            buf_truncate(&done, parent_len);
            if (name.len == 2 && parent_len)
                buf_truncate(&done, parent_len - strlen(path_name(buf_str(&done))) - 1);
        }
    }
    return done.len ? arena_str(a, buf_slice(&done)) : "/";
}

static bool check_regular(const struct stat *st, struct err *e) {
    return S_ISREG(st->st_mode) ||
           err_set(e, "it is %s", S_ISDIR(st->st_mode) ? "a directory" : "not a regular file");
}

bool file_load(struct arena *a, const char *path, size_t limit, struct authority *out,
               struct err *e) {
    /* Look before opening, which can block or set a device going; and again after, in case of a
     * swap in between. */
    struct stat st;
    if (stat(path, &st) < 0)
        return err_set(e, "%m");
    if (!check_regular(&st, e))
        return false;
    out->path = file_resolve(a, path, RESOLVE_EXISTING, &out->links);
    if (!out->path)
        return err_set(e, "%m");
    SCOPED(drop_fd)
    int fd = open(out->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return err_set(e, "%m");
    if (!check_regular(&st, e))
        return false;
    SCOPED(buf_free) struct buf text = { 0 };
    if (!read_all(fd, limit, &text))
        return errno == EFBIG ? err_set(e, "it is over the limit of %zu MiB", limit >> 20)
                              : err_set(e, "%m");
    out->source = (struct source){ arena_str(a, slice_of(path)), arena_copy(a, buf_slice(&text)) };
    out->device = st.st_dev;
    out->inode = st.st_ino;
    return true;
}

bool file_load_named(struct loader *l, const struct toml_value *value, const char *what,
                     struct authority *out) {
    const char *path = value->text.ptr;
    const char *cwd = file_resolve(l->arena, ".", RESOLVE_EXISTING, NULL);
    if (path[0] != '/' && (!cwd || strcmp(cwd, l->directory) != 0))
        path = file_join(l->arena, l->directory, path);
    struct err e;
    return file_load(l->arena, path, NAMED_FILE_MAX, out, &e) ||
           load_error(l, value->at,
                      "cannot read the %s file %s: %s; name a readable file, by an absolute path "
                      "or one relative to %s%s",
                      what, path, e.msg, l->directory,
                      value->text.ptr[0] == '~' ? " (`~` is not expanded here)" : "");
}

bool file_check_absolute(struct loader *l, const char *what, const char *path, struct span at) {
    if (path[0] == '/')
        return true;
    if (path[0] == '~' && (path[1] == '/' || !path[1]))
        return load_error(l, at, "`~` is not expanded in %s; write %s%s", what,
                          l->config->operator_home, path + 1);
    return load_error(l, at, "%s must be an absolute path; begin it with `/`", what);
}

const char *file_directory(struct arena *a, const char *path) {
    /* The kernel resolves the final dot only in a directory that can be entered. */
    return file_resolve(a, file_join(a, path, "."), RESOLVE_EXISTING, NULL);
}

const char *file_parent(struct arena *a, const char *path) {
    return arena_str(a, path_parent(path));
}
