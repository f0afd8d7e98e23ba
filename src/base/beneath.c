#include "base/beneath.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

int open_beneath(int root, const char *path, int flags) {
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS,
    };
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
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
