#include "mediate/veil.h"

#include "base/lock.h"
#include "base/path.h"
#include "mediate/task.h"
#include "sandbox/site.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

enum { ANCESTORS_MAX = 4096, WALKS_MAX = 16, PTMX_MINOR = 2 };

/* A terminal's number passes to another once its master closes, but its inode does not. */
struct veil {
    pthread_mutex_t mutex;
    int *terminals; /* O_PATH of each that the workload has made. */
    size_t count, cap;
};

struct veil *veil_new(const struct sandbox *s) {
    if (sandbox_has_namespaces(s))
        return NULL;
    struct veil *v = xcalloc(1, sizeof *v);
    pthread_mutex_init(&v->mutex, NULL);
    return v;
}

void veil_free(struct veil *v) {
    if (!v)
        return;
    for (size_t i = 0; i < v->count; i++)
        close(v->terminals[i]);
    free(v->terminals);
    free(v);
}

const char *veil_redirect(struct call *c, const char *path) {
    const struct layout *l = &c->m->sandbox->layout;
    if (path_within(path, "/dev/shm") && layout_find(l, path)->area == AREA_DEVICES)
        return arena_format(&c->arena, "%s/" SITE_SHM "%s", l->site, path + strlen("/dev/shm"));
    for (size_t i = 0; i < l->cover_count; i++)
        if (strcmp(path, l->covers[i].path) == 0)
            return l->covers[i].source;
    return NULL;
}

/* 1 or 0, or -1 if an ancestor could not be read, or its number has passed to a younger process. */
static int descends(const struct mediator *m, pid_t id) {
    struct task_stat task = { .parent = id, .started = UINT64_MAX };
    for (unsigned i = 0; i < ANCESTORS_MAX && task.parent > 0; i++) {
        uint64_t child_started = task.started;
        if (!task_read_stat(m->proc, task.parent, &task) || task.started > child_started)
            return i ? -1 : 0;
        if (task.parent == m->sandbox->init_pid)
            return 1;
    }
    return 0;
}

/* An ancestor that ends meanwhile has left its children to another. */
bool veil_has_task(const struct mediator *m, pid_t id) {
    int found = -1;
    for (unsigned i = 0; i < WALKS_MAX && found < 0; i++)
        found = descends(m, id);
    return found > 0;
}

/* No group has members both inside and outside. It may outlive its leader. */
bool veil_has_group(const struct mediator *m, pid_t group) {
    if (veil_has_task(m, group))
        return true;
    pid_t member = task_find_in_group(m->proc, group);
    return member > 0 && veil_has_task(m, member);
}

void veil_note_device(struct veil *v, int fd) {
    struct stat st;
    if (fstat(fd, &st) < 0 || st.st_rdev != makedev(TTYAUX_MAJOR, PTMX_MINOR))
        return;
    int terminal = ioctl(fd, TIOCGPTPEER, O_PATH | O_CLOEXEC);
    LOCKED(&v->mutex);
    for (size_t i = v->count; i-- > 0;)
        if (fstat(v->terminals[i], &st) < 0 || st.st_nlink == 0) {
            close(v->terminals[i]);
            v->terminals[i] = v->terminals[--v->count];
        }
    v->terminals = xgrow(v->terminals, v->count, &v->cap, sizeof *v->terminals);
    if (terminal >= 0)
        v->terminals[v->count++] = terminal;
}

bool veil_owns_terminal(struct veil *v, const struct stat *asked) {
    LOCKED(&v->mutex);
    struct stat st;
    for (size_t i = 0; i < v->count; i++)
        if (fstat(v->terminals[i], &st) == 0 && st.st_nlink && st.st_dev == asked->st_dev &&
            st.st_ino == asked->st_ino)
            return true;
    return false;
}

static bool is_own_terminal(const struct mediator *m, const struct stat *st) {
    return S_ISCHR(st->st_mode) &&
           (st->st_rdev == m->sandbox->console || veil_owns_terminal(m->veil, st));
}

bool veil_is_shared_device(const struct mediator *m, const struct target *t) {
    return !t->nameless && layout_find(&m->sandbox->layout, t->path)->area == AREA_DEVICES &&
           !is_own_terminal(m, &t->st);
}

static bool has_device(const struct mediator *m, const struct target *t) {
    static const char *const others[] = { "/dev/ptmx",  "/dev/pts",    "/dev/pts/ptmx", "/dev/fd",
                                          "/dev/stdin", "/dev/stdout", "/dev/stderr" };
    for (size_t i = 0; i < COUNT(others); i++)
        if (strcmp(t->path, others[i]) == 0)
            return true;
    return place_is_harmless_device(t->path) || is_own_terminal(m, &t->st);
}

/* Its `net` lists the machine's connections. */
static bool has_proc_entry(const struct mediator *m, const char *path) {
    const char *entry;
    pid_t pid = task_of_proc_path(path, &entry);
    if (pid && !m->process->direct_network &&
        (path_within(entry, "/net") ||
         (path_below(entry, "/task") &&
          path_within(strchrnul(entry + strlen("/task/"), '/'), "/net"))))
        return false;
    return !pid || pid == m->sandbox->init_pid || veil_has_task(m, pid);
}

int veil_check(struct call *c, const struct target *t) {
    const struct layout *l = &c->m->sandbox->layout;
    const struct region *r = layout_find(l, t->path);
    switch (r->area) {
    case AREA_SKELETON:
        return layout_pins(l, t->path) ? 0 : -ENOENT;
    case AREA_DEVICES:
        return layout_pins(l, t->path) || has_device(c->m, t) ? 0 : -ENOENT;
    case AREA_PROC:
        return has_proc_entry(c->m, t->path) ? 0 : -ENOENT;
    case AREA_SEALED:
        return -EACCES;
    default:
        return S_ISCHR(t->st.st_mode) || S_ISBLK(t->st.st_mode) ? -EACCES : 0;
    }
}
