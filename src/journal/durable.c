#include "journal/durable.h"

#include "base/io.h"
#include "base/mem.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

bool durable_replace(int dir_fd, const char *name, struct slice bytes) {
    SCOPED(drop_str) char *draft = xformat("%s.new", name);
    SCOPED(drop_fd)
    int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && write_all(fd, bytes.ptr, bytes.len) && fsync(fd) == 0 &&
           renameat(dir_fd, draft, dir_fd, name) == 0 && fsync(dir_fd) == 0;
}

bool read_exactly(int fd, uint64_t offset, void *out, size_t n) {
    for (size_t done = 0; done < n;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, n - done, offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

int directory_open(int dir_fd, const char *name) {
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int directory_make(int dir_fd, const char *name) {
    if (mkdirat(dir_fd, name, 0700) < 0 && errno != EEXIST)
        return -1;
    return directory_open(dir_fd, name);
}

bool directory_make_parents(const char *path, struct err *e) {
    SCOPED(drop_str) char *prefix = xstrdup(path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0700) < 0 && errno != EEXIST)
            return err_set(e, "create %s: %m", prefix);
        *slash = '/';
    }
    return true;
}
