/* open and its variants. A file is decided here, once; reads and writes on it are not. */
#include "mediate/handlers.h"

#include "base/path.h"
#include "mediate/caller.h"
#include "mediate/handover.h"
#include "mediate/judge.h"
#include "mediate/pool.h"
#include "mediate/precautions.h"
#include "mediate/task.h"
#include "mediate/veil.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

enum { UNNAMED = O_TMPFILE & ~O_DIRECTORY, CREATE_ATTEMPTS = 8, FIRST_PTS_MAJOR = 136 };
enum { PLAIN_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW | O_DIRECTORY };

static bool reads(int flags) {
    return (flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(int flags) {
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

static int judge_access(struct call *c, const struct target *t, bool read, bool write) {
    int refused = 0;
    if (read)
        refused = judge(c, S_ISDIR(t->st.st_mode) ? FS_ENUMERATE : FS_READ_CONTENT, t);
    return refused || !write ? refused : judge(c, FS_WRITE_CONTENT, t);
}

/* O_EXCL makes sure that the file opened is a new one, at the path that was judged. */
static int create(struct call *c, const struct target *t) {
    int mode = call_creation_mode(c, t->dir, (mode_t)c->values[0]);
    int failed = mode < 0 ? mode : judge_access(c, t, reads(c->flags), true);
    if (failed)
        return failed;
    return (int)result_of(openat(t->dir, t->name, c->flags | O_EXCL | O_CLOEXEC | O_NOCTTY, mode));
}

/* The file gets a name, if ever, through a link, which is decided in its turn. */
static int create_unnamed(struct call *c, const struct target *t) {
    int mode = call_creation_mode(c, t->fd, (mode_t)c->values[0]);
    int failed = mode < 0 ? mode : judge(c, FS_WRITE_CONTENT, t);
    return failed ? failed
                  : (int)result_of(call_reopen(c, t->fd, c->flags & ~O_NOFOLLOW, (mode_t)mode));
}

static int refuse_socket(int flags, const struct target *t) {
    int wanted = (reads(flags) ? R_OK : 0) | (writes(flags) ? W_OK : 0);
    return access(fd_path(t->fd).text, wanted) < 0 ? -errno : -ENXIO;
}

/* The errors that the kernel would give whatever the policy says. */
static int check_existing(int flags, const struct target *t) {
    mode_t mode = t->st.st_mode;
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if (flags & O_DIRECTORY && !S_ISDIR(mode))
        return -ENOTDIR;
    if (S_ISLNK(mode))
        return -ELOOP;
    if (S_ISDIR(mode) && !(flags & UNNAMED) && (writes(flags) || flags & O_CREAT))
        return -EISDIR;
    return S_ISSOCK(mode) ? refuse_socket(flags, t) : 0;
}

/* To the monitor, /dev/tty is the operator's terminal. The caller may have another, or none. */
static int find_own_terminal(struct call *c, struct target *t) {
    struct task_stat task;
    if (!task_read_stat(c->m->proc, c->tid, &task) || !task.terminal)
        return -ENXIO;
    if (task.session == getsid(0))
        return 0;
    unsigned number = (major(task.terminal) - FIRST_PTS_MAJOR) * 256 + minor(task.terminal);
    return resolve_text(c, AT_FDCWD, arena_format(&c->arena, "/dev/pts/%u", number), 0, t) ? -ENXIO
                                                                                           : 0;
}

static int open_existing(struct call *c, struct target *t) {
    bool device = S_ISCHR(t->st.st_mode) && !t->nameless;
    bool own_terminal = device && strcmp(t->path, "/dev/tty") == 0;
    int access = c->flags & O_ACCMODE;
    if ((own_terminal || (device && !c->m->veil && path_below(t->path, "/dev/pts"))) &&
        (access == O_WRONLY || access == O_RDWR)) {
        /* Only the caller can acquire a controlling terminal. Should it change the path meanwhile,
         * Landlock lets it write no file that has a path but a terminal or its own message queues.
         * The fourth access mode asks Landlock for nothing, and before Linux 6.2 could still
         * truncate. */
        call_continue(c);
        return -EINPROGRESS;
    }
    int failed = own_terminal ? find_own_terminal(c, t) : 0;
    if (failed)
        return failed;

    int flags = c->flags & ~(O_CREAT | O_NOFOLLOW);
    if (!S_ISFIFO(t->st.st_mode) || flags & O_NONBLOCK) {
        int fd = (int)result_of(call_reopen(c, t->fd, flags, 0));
        if (fd >= 0 && device && c->m->veil)
            veil_note_device(c->m->veil, fd);
        return fd;
    }
    if (!worker_wait_begin(c->worker))
        return call_cannot_wait(c);
    int fd = call_reopen(c, t->fd, flags, 0);
    worker_wait_end(c->worker);
    return (int)(fd < 0 && errno == EINTR ? call_interrupted(c) : result_of(fd));
}

static bool is_plain_read(int flags, const struct target *t) {
    return !writes(flags) && (S_ISREG(t->st.st_mode) || S_ISDIR(t->st.st_mode));
}

/* A file that is only to be read is opened as it is found, if its path would let it be read. The
 * decision still follows, on what was opened. The tree's lock is held, so it must not wait for a
 * lease. */
static int open_early(struct call *c, const char *path) {
    int root = c->m->sandbox->root, flags = c->flags;
    bool listing = flags & O_DIRECTORY;
    if (!(listing || can_open_regular()) ||
        !judge_foresees(c, listing ? FS_ENUMERATE : FS_READ_CONTENT, path))
        return -ENOSYS;
    flags &= ~O_NOFOLLOW;
    if (listing)
        return (int)result_of(open_beneath(root, path, flags));
    SCOPED(drop_fd) int fd = open_regular_beneath(root, path, flags | O_NONBLOCK);
    if (fd < 0 || (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags) < 0))
        return -errno;
    return take_fd(&fd);
}

/* Go opens read-write what it means to write, /dev/stdout included. Reading would take what was
 * meant for the pipe's other end, which may be outside. */
static int narrow_for_pipe(int flags, const struct target *t) {
    const bool write_end =
        t->nameless && t->path[0] != '/' && S_ISFIFO(t->st.st_mode) && t->held == W_OK;
    return write_end && (flags & O_ACCMODE) == O_RDWR ? (flags & ~O_ACCMODE) | O_WRONLY : flags;
}

static int open_once(struct call *c, struct target *t, bool *raced) {
    int flags = c->flags;
    bool exclusive = flags & O_CREAT && flags & O_EXCL;
    unsigned how = (flags & O_NOFOLLOW || exclusive ? 0 : RESOLVE_FOLLOW) |
                   (flags & O_CREAT ? RESOLVE_MISSING | RESOLVE_FILE : 0);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve_opening(c, c->first, how, flags & ~PLAIN_FLAGS ? NULL : open_early, t);
    if (failed)
        return judge_unresolved(c, writes(flags) ? FS_WRITE_CONTENT : FS_READ_CONTENT, t, failed);
    if (t->fd < 0) {
        int fd = create(c, t);
        *raced = fd == -EEXIST && !exclusive;
        return fd;
    }
    if ((failed = check_existing(flags, t)) ||
        (flags & O_CREAT && (failed = precaution_for_creation(c, t))))
        return failed;
    flags = c->flags = narrow_for_pipe(flags, t);
    if (flags & UNNAMED)
        return create_unnamed(c, t);
    if ((failed = is_plain_read(flags, t) ? judge_plain_read(c, t)
                                          : judge_access(c, t, reads(flags), writes(flags))))
        return failed;
    drop_lock(&lock);
    return t->opened ? take_fd(&t->fd) : open_existing(c, t);
}

/* A late close can delay an inotify event, or keep a name on NFS, so it must be worth that. */
static bool is_worth_haste(const struct call *c, const struct target *t) {
    return caller_is_hurried(c->known) || layout_is_system(&c->m->sandbox->layout, t->path);
}

long on_open(struct call *c) {
    if (c->flags & O_CREAT && c->flags & (O_DIRECTORY | UNNAMED))
        return -EINVAL;
    if (c->flags & UNNAMED && (!(c->flags & O_DIRECTORY) || (c->flags & O_ACCMODE) == O_RDONLY))
        return -EINVAL;
    /* Any other open changes nothing, and can fail when its descriptor is handed over. */
    if (c->flags & (O_CREAT | O_TRUNC) && task_is_out_of_descriptors(c->m->proc, c->tid))
        return -EMFILE;
    for (unsigned attempt = 1;; attempt++) {
        bool raced = false;
        TARGET(t);
        int fd = open_once(c, &t, &raced);
        long result = judge_settle(c, fd, OUTCOME_DESCRIPTOR);
        if (result >= 0 && is_plain_read(c->flags, &t) && is_worth_haste(c, &t))
            handover_quickly(c, fd, c->flags & O_CLOEXEC);
        else if (result >= 0)
            handover(c, fd, c->flags & O_CLOEXEC);
        else if (fd >= 0)
            close(fd);
        /* Someone else made the file first, so it must be judged as what it now is. */
        if (!raced || attempt == CREATE_ATTEMPTS)
            return result;
    }
}
