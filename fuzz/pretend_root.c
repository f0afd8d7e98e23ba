#include "pretend_root.h"

#include "base/buf.h"
#include "base/path.h"
#include "scratch.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(access);
WRAPPED(getcwd);
WRAPPED(lstat);
WRAPPED(open);
WRAPPED(readlink);
WRAPPED(stat);

static _Thread_local const char *root; /* Null outside, where libFuzzer makes these calls too. */

void pretend_root_enter(void) {
    root = scratch_path();
}

void pretend_root_leave(void) {
    root = NULL;
}

/* `..` is taken out as text, so that it cannot leave. The result lasts until the next call. */
static const char *moved(const char *path) {
    static struct buf out;
    if (!root || !*path)
        return path;
    buf_truncate(&out, 0);
    buf_printf(&out, "%s%s", root, path[0] == '/' ? "" : PRETEND_CWD);
    struct slice rest = slice_of(path);
    for (bool more = true; more;) {
        struct slice name = rest;
        more = slice_cut(&rest, '/', &name);
        if (!slice_is(name, ".."))
            buf_printf(&out, "/%.*s", SLICE_ARG(name));
        else if (out.len > strlen(root))
            buf_truncate(&out, (size_t)(path_name(out.ptr) - out.ptr) - 1);
        if (more && (name.len == 0 || slice_is(name, ".")))
            buf_truncate(&out, out.len - name.len - 1);
    }
    return out.ptr;
}

int __wrap_access(const char *path, int mode) {
    return __real_access(moved(path), mode);
}

char *__wrap_getcwd(char *out, size_t size) {
    if (!root)
        return __real_getcwd(out, size);
    snprintf(out, size, "%s", PRETEND_CWD);
    return out;
}

int __wrap_lstat(const char *path, struct stat *out) {
    return __real_lstat(moved(path), out);
}

/* The loader reads a secret's file through a descriptor that it already holds. */
int __wrap_open(const char *path, int flags, ...) {
    va_list ap;
    va_start(ap, flags);
    mode_t mode = flags & O_CREAT ? va_arg(ap, mode_t) : 0;
    va_end(ap);
    bool reopens = flags == (O_RDONLY | O_CLOEXEC) && path_below(path, "/proc/self/fd");
    return __real_open(reopens ? path : moved(path), flags, mode);
}

ssize_t __wrap_readlink(const char *path, char *out, size_t size) {
    return __real_readlink(moved(path), out, size);
}

int __wrap_stat(const char *path, struct stat *out) {
    return __real_stat(moved(path), out);
}
