#include "base/beneath.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/syscall.h>

#ifndef OPENAT2_REGULAR
#define OPENAT2_REGULAR (UINT64_C(1) << 32)
#endif

static int open_with(int root, const char *path, uint64_t flags) {
    struct open_how how = {
        .flags = flags | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS,
    };
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

int open_beneath(int root, const char *path, int flags) {
    return open_with(root, path, (unsigned)flags);
}

int open_regular_beneath(int root, const char *path, int flags) {
    return open_with(root, path, (unsigned)flags | OPENAT2_REGULAR);
}

static bool knows_regular;

/* Flags are checked before the path is looked at. */
static void try_regular(void) {
    knows_regular = open_regular_beneath(AT_FDCWD, "", O_RDONLY) < 0 && errno == ENOENT;
}

bool can_open_regular(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_regular);
    return knows_regular;
}

bool read_link(int dir_fd, const char *path, char target[PATH_MAX]) {
    ssize_t len = readlinkat(dir_fd, path, target, PATH_MAX);
    if (len == PATH_MAX)
        errno = ENAMETOOLONG;
    if (len < 0 || len == PATH_MAX)
        return false;
    target[len] = '\0';
    return true;
}
