#include "sandbox/view.h"

#include "base/beneath.h"
#include "base/path.h"
#include "config/config.h"
#include "sandbox/terminal.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

enum { INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };

/* Both trees are held by descriptor, and neither is ever walked through a symbolic link. */
struct view {
    int old_root, new_root;
};

/* A new detached filesystem, or -1. `options` holds pairs of key and value, then a null. */
static int new_filesystem(const char *type, unsigned attributes, const char *const *options) {
    SCOPED(drop_fd) int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (; *options; options += 2)
        if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
            return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

static int new_tmpfs(const char *mode, unsigned attributes) {
    return new_filesystem("tmpfs", attributes, (const char *[]){ "mode", mode, NULL });
}

/* The kernel gives one only if it treats access times as the machine's own does. */
static int new_proc(const struct view *v, unsigned attributes) {
    SCOPED(drop_fd) int old = open_beneath(v->old_root, "/proc", O_PATH);
    struct statvfs fs;
    if (old < 0 || fstatvfs(old, &fs) < 0)
        return -1;
    attributes |= MOUNT_ATTR_NOEXEC | (fs.f_flag & ST_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0);
    if (!(fs.f_flag & ST_RELATIME))
        attributes |= fs.f_flag & ST_NOATIME ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
    return new_filesystem("proc", attributes, (const char *[]){ NULL });
}

static bool restrict_mount(int fd, unsigned flags, unsigned attributes) {
    struct mount_attr attr = { .attr_set = attributes };
    return mount_setattr(fd, "", AT_EMPTY_PATH | flags, &attr, sizeof attr) == 0;
}

static int copy_tree(const struct view *v, const char *path, unsigned attributes) {
    SCOPED(drop_fd) int source = open_beneath(v->old_root, path, O_PATH);
    if (source < 0)
        return -1;
    SCOPED(drop_fd)
    int tree =
        open_tree(source, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree >= 0 && restrict_mount(tree, AT_RECURSIVE, attributes) ? take_fd(&tree) : -1;
}

/* Opens a path of the new root, first making what is missing of it. */
static int make_place(const struct view *v, const char *path, bool directory) {
    int place = open_beneath(v->new_root, path, O_PATH);
    if (place >= 0 || errno != ENOENT)
        return place;
    SCOPED(drop_str) char *parent_path = xformat("%.*s", SLICE_ARG(path_parent(path)));
    SCOPED(drop_fd) int parent = make_place(v, parent_path, true);
    if (parent < 0 || (directory ? mkdirat(parent, path_name(path), 0755)
                                 : mknodat(parent, path_name(path), S_IFREG | 0444, 0)) < 0)
        return -1;
    return open_beneath(v->new_root, path, O_PATH);
}

/* Consumes `tree`, which is -1 if making it failed. */
static bool attach(const struct view *v, int tree, const char *path) {
    SCOPED(drop_fd) int owned = tree;
    struct stat st;
    if (tree < 0 || fstat(tree, &st) < 0)
        return false;
    SCOPED(drop_fd) int place = make_place(v, path, S_ISDIR(st.st_mode));
    return place >= 0 &&
           move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool copy_link(const struct view *v, const char *path) {
    char target[PATH_MAX];
    SCOPED(drop_str) char *parent_path = xformat("%.*s", SLICE_ARG(path_parent(path)));
    SCOPED(drop_fd) int link = open_beneath(v->old_root, path, O_PATH | O_NOFOLLOW);
    if (link < 0 || !read_link(link, "", target))
        return false;
    SCOPED(drop_fd) int parent = make_place(v, parent_path, true);
    return parent >= 0 && symlinkat(target, parent, path_name(path)) == 0;
}

/* A system directory may be missing, or be a link, as /bin is to usr/bin. */
static bool attach_system(const struct view *v, const char *path) {
    char target[PATH_MAX];
    if (read_link(v->old_root, path + 1, target))
        return copy_link(v, path);
    return errno != EINVAL || attach(v, copy_tree(v, path, INERT | MOUNT_ATTR_RDONLY), path);
}

static bool attach_devices(const struct view *v) {
    static const struct {
        const char *path, *target;
    } links[] = {
        { "dev/fd", "/proc/self/fd" },       { "dev/stdin", "/proc/self/fd/0" },
        { "dev/stdout", "/proc/self/fd/1" }, { "dev/stderr", "/proc/self/fd/2" },
        { "dev/ptmx", "pts/ptmx" },
    };
    const unsigned attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
    for (const char *const *device = harmless_devices; *device; device++)
        if (!attach(v, copy_tree(v, *device, attributes | MOUNT_ATTR_RDONLY), *device))
            return false;
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlinkat(links[i].target, v->new_root, links[i].path) < 0)
            return false;
    /* The sandbox's own /dev/pts hides the operator's terminal, and ttyname then searches /dev. */
    const char *terminal = terminal_device();
    if (terminal &&
        !attach(v, copy_tree(v, terminal, attributes | MOUNT_ATTR_RDONLY), "/dev/console"))
        return false;
    /* Its queues need a Landlock rule, and that needs a path. A kernel may lack them. */
    int queues = new_filesystem("mqueue", INERT | MOUNT_ATTR_NOEXEC, (const char *[]){ NULL });
    if (queues >= 0 && !attach(v, queues, "/dev/mqueue"))
        return false;
    const char *const options[] = { "mode", "0620", "ptmxmode", "0666", NULL };
    return attach(v, new_filesystem("devpts", attributes, options), "/dev/pts");
}

static bool attach_region(const struct view *v, const struct region *r) {
    unsigned attributes = r->writable ? INERT : INERT | MOUNT_ATTR_RDONLY;
    switch (r->area) {
    case AREA_SKELETON:
        return strcmp(r->path, "/") == 0 || attach(v, new_tmpfs("0755", INERT), r->path);
    case AREA_LINK:
        return copy_link(v, r->path);
    case AREA_SYSTEM:
        return attach_system(v, r->path);
    case AREA_PRIVATE:
        return attach(v, new_tmpfs("1777", attributes), r->path);
    case AREA_SEALED:
        return attach(v, new_tmpfs("0", attributes), r->path);
    case AREA_DEVICES:
        return attach_devices(v);
    case AREA_PROC:
        return attach(v, new_proc(v, attributes), r->path);
    case AREA_OFFERED:
    case AREA_REACH:
        return attach(v, copy_tree(v, r->path, attributes), r->path);
    case AREA_KINDS:
        break;
    }
    errno = EINVAL;
    return false;
}

/* A link is itself covered, wherever it leads. What has gone since it was found needs no cover. */
static bool attach_cover(const struct view *v, const struct cover *c) {
    SCOPED(drop_fd) int place = open_beneath(v->new_root, c->path, O_PATH | O_NOFOLLOW);
    if (place < 0)
        return errno == ENOENT;
    SCOPED(drop_fd) int file = copy_tree(v, c->source, INERT | MOUNT_ATTR_RDONLY);
    return file >= 0 &&
           move_mount(file, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

/* The skeleton stays writable until it holds a place for every other region. */
static bool harden(const struct view *v, const struct region *r) {
    if (r->area != AREA_SKELETON)
        return true;
    SCOPED(drop_fd) int top = open_beneath(v->new_root, r->path, O_PATH);
    return top >= 0 && restrict_mount(top, 0, MOUNT_ATTR_RDONLY);
}

bool view_take_over(struct err *e) {
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           err_set(e, "take over the mount namespace: %m");
}

bool view_enter(const struct layout *l, struct err *e) {
    const struct region *regions = l->regions;
    /* The new root is stacked on the old, which stays reachable through its descriptor. */
    SCOPED(drop_fd) int old_root = open("/", O_PATH | O_CLOEXEC);
    SCOPED(drop_fd) int new_root = new_tmpfs("0755", INERT);
    if (old_root < 0 || new_root < 0 ||
        move_mount(new_root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return err_set(e, "make the sandbox's root: %m");

    struct view v = { old_root, new_root };
    for (size_t i = 0; i < l->count; i++)
        if (!attach_region(&v, &regions[i]))
            return err_set(e, "mount %s: %m", regions[i].path);
    for (size_t i = 0; i < l->cover_count; i++)
        if (!attach_cover(&v, &l->covers[i]))
            return err_set(e, "cover %s: %m", l->covers[i].path);
    for (size_t i = 0; i < l->count; i++)
        if (!harden(&v, &regions[i]))
            return err_set(e, "make %s read-only: %m", regions[i].path);

    if (fchdir(new_root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
        umount2(".", MNT_DETACH) == 0 && chdir("/") == 0)
        return true;
    err_format(e, "enter the sandbox's root: %m");
    if (errno == EINVAL) /* The root of an initramfs cannot be left. */
        errno = ENOSYS;
    return false;
}
