#include "sandbox/offered.h"

#include "base/path.h"

#include <fcntl.h>
#include <sys/stat.h>

const char *offered_path(struct arena *a, const struct config *c, const char *file) {
    return arena_format(a, "%s/%s", c->box_dir, file);
}

int offered_create(const struct config *c, const char *file, mode_t mode, struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    const char *path = offered_path(&a, c, file), *name = path_name(path);
    const char *dir_path = arena_str(&a, path_parent(path));
    int fd = -1;
    if (mkdir(dir_path, 0700) == 0 || errno == EEXIST) {
        SCOPED(drop_fd) int dir = open(dir_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (dir >= 0 && (unlinkat(dir, name, 0) == 0 || errno == ENOENT))
            fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, mode);
    }
    if (fd < 0)
        err_format(e, "create %s: %m", path);
    return fd;
}
