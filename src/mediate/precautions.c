#include "mediate/precautions.h"

#include "base/io.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/vfs.h>

enum { LINKS_NOT_FOLLOWED = 0x2000 }; /* ST_NOSYMFOLLOW */

int precaution_for_link(const struct call *c, const struct target *t, bool last) {
    struct statfs mount;
    if (layout_is_system(&c->m->sandbox->layout, t->path))
        return 0;
    if (last && t->st.st_uid != getuid()) {
        /* The kernel applies the setting before it finds that this call takes no links. */
        SCOPED(drop_fd) int none = open_beneath(c->m->sandbox->root, t->path, O_PATH);
        if (none < 0 && errno != ELOOP)
            return -errno;
    }
    if (fstatfs(t->fd, &mount) < 0)
        return -errno;
    return mount.f_flags & LINKS_NOT_FOLLOWED ? -ELOOP : 0;
}

/* Some kernels show these only to root. Most distributions set them. */
static int level_of(const struct call *c, const char *setting) {
    SCOPED(buf_free) struct buf text = { 0 };
    return read_file(c->m->proc, setting, 16, &text) && text.len ? text.ptr[0] - '0' : 1;
}

int precaution_for_creation(struct call *c, const struct target *t) {
    const bool fifo = S_ISFIFO(t->st.st_mode);
    if (t->private_spelling || t->st.st_uid == getuid() || !(fifo || S_ISREG(t->st.st_mode)))
        return 0;
    const char *parent = arena_str(&c->arena, path_parent(t->path));
    SCOPED(drop_fd) int fd = open_beneath(c->m->sandbox->root, parent, O_PATH);
    struct stat dir;
    if (fd < 0 || fstat(fd, &dir) < 0)
        return -errno;
    if (!(dir.st_mode & S_ISVTX) || dir.st_uid == t->st.st_uid)
        return 0;
    int level = level_of(c, fifo ? "sys/fs/protected_fifos" : "sys/fs/protected_regular");
    return (level >= 1 && dir.st_mode & S_IWOTH) || (level >= 2 && dir.st_mode & S_IWGRP) ? -EACCES
                                                                                          : 0;
}
