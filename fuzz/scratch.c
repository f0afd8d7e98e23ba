#include "scratch.h"

#include "base/err.h"
#include "base/io.h"
#include "base/mem.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

static char *path;
static int fd = -1;

static int remove_below(const char *name, const struct stat *st, int type, struct FTW *where) {
    (void)st;
    (void)type;
    return where->level ? remove(name) : 0;
}

void scratch_empty(void) {
    if (nftw(scratch_path(), remove_below, 8, FTW_DEPTH | FTW_PHYS) != 0)
        die("empty %s: %m", path);
}

static void remove_all(void) {
    scratch_empty();
    rmdir(path);
}

const char *scratch_path(void) {
    if (path)
        return path;
    SCOPED(drop_str) char *name = xformat("%s/box-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(name) || !(path = realpath(name, NULL)) || atexit(remove_all) != 0)
        die("create %s: %m", name);
    return path;
}

int scratch_fd(void) {
    if (fd < 0 && (fd = open(scratch_path(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        die("open %s: %m", path);
    return fd;
}

void scratch_write(const char *name, struct slice content) {
    SCOPED(drop_fd)
    int file = openat(scratch_fd(), name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    if (file < 0 || !write_all(file, content.ptr, content.len))
        die("write %s/%s: %m", path, name);
}
