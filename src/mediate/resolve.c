#include "mediate/resolve.h"

#include "base/io.h"
#include "base/path.h"
#include "mediate/caller.h"
#include "mediate/precautions.h"
#include "mediate/task.h"
#include "mediate/veil.h"

#include <fcntl.h>
#include <stdio.h>

enum { LINKS_MAX = 40 };

struct walk {
    struct call *c;
    struct target *t; /* Its path is what has been resolved so far. */
    const char *rest;
    unsigned how, links;
    opener *open; /* Or null. */
    bool named;   /* The last component taken was a name, and not "..". */
};

unsigned resolve_how(int at_flags) {
    return (at_flags & AT_SYMLINK_NOFOLLOW ? 0 : RESOLVE_FOLLOW) |
           (at_flags & AT_EMPTY_PATH ? RESOLVE_EMPTY : 0);
}

static void reset(struct target *t) {
    drop_target(t);
    memset(t, 0, offsetof(struct target, path));
    t->fd = t->dir = -1;
    memcpy(t->path, "/", 2);
}

int target_push(struct target *t, struct slice name) {
    size_t len = strlen(t->path);
    if (len == 1)
        len = 0;
    if (len + 1 + name.len >= PATH_MAX)
        return -ENAMETOOLONG;
    t->path[len] = '/';
    memcpy(t->path + len + 1, name.ptr, name.len);
    t->path[len + 1 + name.len] = '\0';
    return 0;
}

void target_pop(struct target *t) {
    t->path[path_parent(t->path).len] = '\0';
}

/* Opens t->path as it stands. `open` may be null. */
static int pin(struct call *c, struct target *t, opener *open) {
    drop_fd(&t->fd);
    int fd = open ? open(c, t->path) : -ENOSYS;
    t->opened = fd >= 0;
    if (fd < 0 && fd != -ENOENT)
        fd = (int)result_of(open_beneath(c->m->sandbox->root, t->path, O_PATH | O_NOFOLLOW));
    t->fd = fd < 0 ? -1 : fd;
    int failed = fd < 0 ? fd : (int)result_of(fstat(fd, &t->st));
    if (failed)
        t->st = (struct stat){ 0 };
    return failed;
}

/* The next component that is not ".", or an empty slice. *after is where it ends. */
static struct slice peek(const char *text, const char **after) {
    for (;;) {
        text += strspn(text, "/");
        struct slice name = { text, strcspn(text, "/") };
        text += name.len;
        if (!slice_is(name, ".")) {
            *after = text;
            return name;
        }
    }
}

/* Makes *t the object behind a descriptor of ours, which it consumes. The kernel's name for the
 * object is believed only if it leads back to it. */
static int adopt(struct call *c, int object, struct target *t) {
    SCOPED(drop_fd) int owned = object;
    struct stat st;
    if (fstat(object, &st) < 0 || !read_link(AT_FDCWD, fd_path(object).text, t->path))
        return -errno;
    int lost = t->path[0] == '/' ? pin(c, t, NULL) : -ENOENT;
    if (is_shortage(-lost))
        return lost;
    t->nameless = lost || t->st.st_dev != st.st_dev || t->st.st_ino != st.st_ino ||
                  (c->m->veil && (veil_check(c, t) || veil_redirect(c, t->path)));
    if (t->nameless) {
        drop_fd(&t->fd);
        t->fd = take_fd(&owned);
        t->st = st;
    }
    return 0;
}

/* `opened` refuses an O_PATH descriptor, as calls that take no path do. */
static int resolve_descriptor(struct call *c, int fd, bool opened, struct target *t) {
    int flags, object = call_locate_fd(c, fd, &flags);
    if (object < 0)
        return object;
    int failed = adopt(c, object, t);
    if (opened && flags & O_PATH)
        return -EBADF;
    t->held = descriptor_access(flags);
    return failed;
}

/* "." and ".." are dealt with as text, but need what looking up any other name there needs. */
static int check_search(int dir) {
    struct stat st;
    return (int)result_of(fstatat(dir, ".", &st, 0));
}

/* Sets the path from which `text` starts. */
static int start_from(struct call *c, int dir, const char *text, struct target *t) {
    const char *after;
    const bool up = slice_is(peek(text, &after), "..");
    /* The short way leaves it to the next name to show that this is a directory. It is closed to a
     * process that is not dumpable. */
    if (up || !call_descriptor_name(c, dir, t->path) || name_says_deleted(t->path)) {
        int failed = resolve_descriptor(c, dir, false, t);
        if (failed || (failed = check_search(t->fd)))
            return failed;
        if (t->nameless && !up && name_says_deleted(t->path))
            return -ENOENT;
        drop_fd(&t->fd);
        t->nameless = false;
    }
    return t->path[0] == '/' ? 0 : -ENOTDIR;
}

/* A link under /proc/PID leads to an object, not to a text. Init's lead nowhere. */
static int follow_magic(struct walk *w) {
    struct target *t = w->t;
    const char *entry;
    if (task_of_proc_path(t->path, &entry) == mediator_inner_init(w->c->m))
        return -EACCES;
    const char *link = arena_str(&w->c->arena, slice_of(t->path + 1));
    int object = openat(w->c->m->sandbox->root, link, O_PATH | O_CLOEXEC);
    int failed = object < 0 ? -errno : 0;
    /* Afterwards, so that the number cannot have passed to a process outside in between. */
    if (w->c->m->veil && veil_check(w->c, t)) {
        drop_fd(&object);
        return -ENOENT;
    }
    failed = failed ? failed : adopt(w->c, object, t);
    if (failed || !t->nameless)
        return failed;
    struct slice folder = path_parent(link);
    if (slice_ends(folder, SLICE("/fd")))
        t->held = descriptor_access(task_descriptor_flags(
            w->c->m->proc, w->c->m->sandbox->root,
            arena_format(&w->c->arena, "%.*sinfo/%s", SLICE_ARG(folder), path_name(link)), t->fd));
    else if (strcmp(path_name(link), "exe") == 0) /* Reading it was decided at its launch. */
        t->held = R_OK;
    return 0;
}

/* A process that is not dumpable hides /proc/PID/fd from all but itself, so the monitor takes what
 * the link leads to from the process. -EACCES if t->path is no such link of the caller's own. */
static int follow_hidden(struct walk *w) {
    struct target *t = w->t;
    struct task task;
    if (!path_below(t->path, "/proc") || !task_read(w->c->m->proc, w->c->tid, &task))
        return -EACCES;
    struct arena *a = &w->c->arena;
    int fd = (int)(strtoul(path_name(t->path), NULL, 10) & INT_MAX);
    if (strcmp(t->path, arena_format(a, "/proc/%d/fd/%d", task.inner_process, fd)) != 0 &&
        strcmp(t->path, arena_format(a, "/proc/%d/task/%d/fd/%d", task.inner_process,
                                     task.inner_thread, fd)) != 0)
        return -EACCES;
    t->private_spelling = true;
    int failed = resolve_descriptor(w->c, fd, false, t);
    return failed == -EBADF ? -ENOENT : failed;
}

/* Puts the text of the link at t->path in front of what is left to walk. */
static int follow_text(struct walk *w) {
    struct target *t = w->t;
    char text[PATH_MAX];
    bool self = strcmp(t->path, "/proc/self") == 0;
    if (self || strcmp(t->path, "/proc/thread-self") == 0) {
        struct task task;
        if (!task_read(w->c->m->proc, w->c->tid, &task))
            return -ESRCH;
        snprintf(text, sizeof text, self ? "%d" : "%d/task/%d", task.inner_process,
                 task.inner_thread);
        t->private_spelling = true;
    } else {
        const bool last = !w->rest[strspn(w->rest, "/")] && !(w->how & RESOLVE_PARENT);
        int failed = precaution_for_link(w->c, t, last);
        if (failed || !read_link(t->fd, "", text))
            return failed ? failed : -errno;
    }
    drop_fd(&t->fd);
    target_pop(t);
    if (text[0] == '/')
        memcpy(t->path, "/", 2);
    w->rest = arena_format(&w->c->arena, "%s%s", text, w->rest);
    return 0;
}

static int follow(struct walk *w) {
    const char *path = w->t->path;
    if (++w->links > LINKS_MAX)
        return -ELOOP;
    if (!task_of_proc_path(path, &(const char *){ NULL }))
        return follow_text(w);
    w->t->private_spelling = true;
    return follow_magic(w);
}

/* Takes one component or, if `leap`, all up to the next "..". Gives how many. */
static int advance(struct walk *w, bool leap) {
    const char *after;
    int taken = 0;
    for (struct slice name = peek(w->rest, &after); name.len; name = peek(w->rest, &after)) {
        bool up = slice_is(name, "..");
        if (taken && (up || !leap))
            break;
        w->rest = after;
        w->named = !up;
        if (up) {
            target_pop(w->t);
            return 1;
        }
        int failed = target_push(w->t, name);
        if (failed)
            return failed;
        taken++;
    }
    return taken;
}

static int pin_parent(struct call *c, struct target *t) {
    const char *parent = arena_str(&c->arena, path_parent(t->path));
    t->dir = open_beneath(c->m->sandbox->root, parent, O_PATH | O_DIRECTORY);
    t->name = path_name(t->path);
    return t->dir < 0 ? -errno : 0;
}

static int refuse_slash(struct call *c, struct target *t) {
    int failed = pin_parent(c, t);
    return failed || (failed = check_search(t->dir)) ? failed : -EISDIR;
}

/* Whether the walk may go on from where it stands, to `rest`. */
static int check_onward(const struct target *t, const char *rest) {
    if (*rest && !S_ISDIR(t->st.st_mode))
        return -ENOTDIR;
    return rest[strspn(rest, "/")] == '.' ? check_search(t->fd) : 0;
}

/* Starts again from what the path so far stands for, as if it were a link. */
static bool is_redirected(struct walk *w) {
    const char *other = w->c->m->veil ? veil_redirect(w->c, w->t->path) : NULL;
    if (!other)
        return false;
    w->links++;
    w->rest = arena_format(&w->c->arena, "%s%s", other, w->rest);
    memcpy(w->t->path, "/", 2);
    w->t->private_spelling = true;
    return true;
}

/* Most paths hold no link, and take one leap. One that does is walked singly up to that link. */
static int walk(struct walk *w) {
    struct target *t = w->t;
    for (bool leap = true; w->links <= LINKS_MAX;) {
        const char *rest_before = w->rest, *after;
        size_t len_before = strlen(t->path);
        int taken = advance(w, leap);
        if (taken > 0 && is_redirected(w))
            continue;
        int failed = taken < 0 ? taken : pin(w->c, t, *w->rest ? NULL : w->open);
        bool passed_link = failed == -ELOOP || (failed == -EACCES && path_below(t->path, "/proc"));
        if (taken < 0 ? leap : passed_link && taken > 1) {
            w->rest = rest_before;
            t->path[len_before] = '\0';
            leap = false;
            continue;
        }
        /* Only a directory descriptor can have put a link into the part already resolved. */
        if (failed == -ELOOP || (!taken && S_ISLNK(t->st.st_mode)))
            return -ENOTDIR;
        bool last = peek(w->rest, &after).len == 0;
        bool is_entry = last && taken > 0 && w->named && !strchr(w->rest, '.');
        bool follows = *w->rest || w->how & RESOLVE_FOLLOW;
        t->wants_dir = last && *w->rest;
        if (is_entry && t->wants_dir && w->how & RESOLVE_FILE)
            return refuse_slash(w->c, t);
        if (is_entry && failed == -ENOENT && w->how & RESOLVE_MISSING)
            return pin_parent(w->c, t);

        if (failed == -EACCES && follows) {
            failed = follow_hidden(w);
        } else if (!failed && S_ISLNK(t->st.st_mode) && follows) {
            leap = true;
            if (!(failed = follow(w)) && t->fd < 0)
                continue;
        }
        if (failed || (failed = check_onward(t, w->rest)) || last)
            return failed;
        if (t->nameless)
            return -ENOENT;
    }
    return -ELOOP;
}

/* Every program is loaded through /lib or the like. Where that is a link, it cannot change. */
static void follow_root_link(struct walk *w) {
    const struct mediator *m = w->c->m;
    for (size_t i = 0; i < m->root_link_count; i++) {
        if (!path_below(w->rest, m->root_links[i].path))
            continue;
        struct slice text = m->root_links[i].text;
        struct slice rest = slice_of(w->rest + strlen(m->root_links[i].path));
        char *joined = arena_alloc(&w->c->arena, text.len + rest.len + 1, 1);
        memcpy(mempcpy(joined, text.ptr, text.len), rest.ptr, rest.len);
        w->rest = joined;
        w->links++;
        return;
    }
}

void resolve_prepare(struct mediator *m) {
    const struct layout *l = &m->sandbox->layout;
    for (size_t i = 0; i < l->count; i++) {
        const char *path = l->regions[i].path;
        char text[PATH_MAX];
        if (l->regions[i].area == AREA_SYSTEM && path_parent(path).len == 1 &&
            read_link(m->sandbox->root, path + 1, text))
            *ARENA_PUSH(&m->arena, m->root_links, m->root_link_count) =
                (struct root_link){ path, slice_of(arena_str(&m->arena, slice_of(text))) };
    }
}

static int check_shown(struct call *c, const struct target *t, int failed) {
    int hidden = c->m->veil && !t->nameless ? veil_check(c, t) : 0;
    return hidden ? hidden : failed;
}

static int walk_from(int dir, struct walk w) {
    const char *text = w.rest;
    reset(w.t);
    if (!*text)
        return w.how & RESOLVE_EMPTY ? resolve_descriptor(w.c, dir, false, w.t) : -ENOENT;
    follow_root_link(&w);
    int failed = *text == '/' ? 0 : start_from(w.c, dir, text, w.t);
    return failed ? failed : check_shown(w.c, w.t, walk(&w));
}

int resolve_text(struct call *c, int dir, const char *text, unsigned how, struct target *t) {
    return walk_from(dir, (struct walk){ c, t, text, .how = how });
}

int resolve(struct call *c, struct path_argument arg, unsigned how, struct target *t) {
    return resolve_opening(c, arg, how, NULL, t);
}

int resolve_opening(struct call *c, struct path_argument arg, unsigned how, opener *open,
                    struct target *t) {
    char text[PATH_MAX];
    reset(t);
    if (arg.is_handle)
        return arg.dir < 0 ? -EBADF : resolve_descriptor(c, arg.dir, true, t);
    int failed = call_peek_string(c, arg.address, text, sizeof text);
    if (!failed)
        failed = walk_from(arg.dir, (struct walk){ c, t, text, .how = how, .open = open });
    return failed == -ENOENT || c->recognised || call_is_waiting(c) ? failed : -ESRCH;
}

int resolve_entry(struct call *c, struct path_argument arg, struct target *t) {
    char text[PATH_MAX];
    reset(t);
    int failed = call_peek_string(c, arg.address, text, sizeof text);
    if (failed || !*text)
        return failed ? failed : -ENOENT;

    size_t end = strlen(text), start;
    while (end > 0 && text[end - 1] == '/')
        end--;
    for (start = end; start > 0 && text[start - 1] != '/';)
        start--;
    struct slice name = { text + start, end - start };
    const char *parent = start ? arena_str(&c->arena, (struct slice){ text, start }) : "./";
    failed = resolve_text(c, arg.dir, name.len ? parent : "/", RESOLVE_FOLLOW | RESOLVE_PARENT, t);
    if (failed)
        return failed;
    if (!call_is_waiting(c))
        return -ESRCH;
    if (t->nameless)
        return -ENOENT;

    t->dir = take_fd(&t->fd);
    t->st = (struct stat){ 0 };
    t->wants_dir = text[end] == '/';
    t->is_dots = name.len == 0 || slice_is(name, ".") || slice_is(name, "..");
    t->name = name.len ? arena_str(&c->arena, slice_of(name.ptr)) : ".";
    if (t->is_dots)
        return check_search(t->dir);
    if ((failed = target_push(t, name)))
        return failed;
    t->fd = openat(t->dir, path_name(t->path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    t->is_too_long = t->fd < 0 && errno == ENAMETOOLONG;
    if (t->fd < 0)
        return check_shown(c, t, errno == ENOENT ? 0 : -errno);
    return check_shown(c, t, (int)result_of(fstat(t->fd, &t->st)));
}

int entry_failure(const struct target *t, int failure) {
    return faccessat(t->dir, ".", W_OK, 0) < 0 && errno == EACCES ? -EACCES : failure;
}

/* Of the target itself, or of its directory. */
static const struct region *region_of(const struct layout *l, const struct target *t, int fd) {
    const struct region *r = layout_find(l, t->path);
    if (fd != t->dir || t->is_dots || strcmp(r->path, t->path) != 0)
        return r;
    SCOPED(drop_str) char *parent = xformat("%.*s", SLICE_ARG(path_parent(t->path)));
    return layout_find(l, parent);
}

bool same_mount(const struct call *c, const struct target *from, int a, const struct target *to) {
    const struct layout *l = &c->m->sandbox->layout;
    if (c->m->veil && region_of(l, from, a) != region_of(l, to, to->dir))
        return false;
    struct statx first, second;
    return statx(a, "", AT_EMPTY_PATH, STATX_MNT_ID, &first) == 0 &&
           statx(to->dir, "", AT_EMPTY_PATH, STATX_MNT_ID, &second) == 0 &&
           first.stx_mask & STATX_MNT_ID && first.stx_mnt_id == second.stx_mnt_id;
}
