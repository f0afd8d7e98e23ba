/* connect and bind. The network namespace contains every address but one kind: a Unix socket's
 * file, which may belong to a service outside. The caller could swap the address, or the socket,
 * after any check, so the monitor makes every connection itself. See also capture.h, and
 * net/loopback.h for a sandbox with no network namespace. */
#include "mediate/handlers.h"

#include "base/lock.h"
#include "mediate/capture.h"
#include "mediate/judge.h"
#include "mediate/net/loopback.h"
#include "mediate/pool.h"
#include "mediate/task.h"

#include <fcntl.h>

/* The socket files that this sandbox has bound in the reach. Holding each open keeps its inode
 * number from passing to another file. */
struct bound_sockets {
    pthread_mutex_t mutex;
    int *fds;
    size_t count, cap;
};

struct bound_sockets *bound_sockets_new(void) {
    struct bound_sockets *b = xcalloc(1, sizeof *b);
    pthread_mutex_init(&b->mutex, NULL);
    return b;
}

void bound_sockets_free(struct bound_sockets *b) {
    for (size_t i = 0; i < b->count; i++)
        close(b->fds[i]);
    free(b->fds);
    free(b);
}

static void remember_bound(struct bound_sockets *b, int fd) {
    LOCKED(&b->mutex);
    struct stat st;
    for (size_t i = b->count; i-- > 0;)
        if (fstat(b->fds[i], &st) < 0 || st.st_nlink == 0) {
            close(b->fds[i]);
            b->fds[i] = b->fds[--b->count];
        }
    b->fds = xgrow(b->fds, b->count, &b->cap, sizeof *b->fds);
    b->fds[b->count++] = fd;
}

static bool is_among(const struct target *t, const int *fds, size_t count) {
    struct stat st;
    for (size_t i = 0; i < count; i++)
        if (fstat(fds[i], &st) == 0 && st.st_dev == t->st.st_dev && st.st_ino == t->st.st_ino)
            return true;
    return false;
}

static bool was_bound_inside(struct call *c, const struct target *t) {
    if (!t->nameless && layout_find(&c->m->sandbox->layout, t->path)->area == AREA_PRIVATE)
        return true;
    struct bound_sockets *b = c->m->bound_sockets;
    LOCKED(&b->mutex);
    return is_among(t, b->fds, b->count);
}

static int read_address(struct call *c, struct socket_address *a) {
    int failed = address_read(c, c->values[1], c->values[2], a);
    if (failed || !c->m->process->direct_network || !address_is_abstract(a))
        return failed;
    buf_printf(&c->denial, "refused an abstract Unix socket, because with `contain_egress = false` "
                           "its name is shared with the whole machine.");
    return -EACCES;
}

static const char *file_named(const struct socket_address *a) {
    const char *path = a->bytes + offsetof(struct sockaddr_un, sun_path);
    return a->any.sa_family == AF_UNIX && *path ? path : NULL;
}

static int spell(struct socket_address *a, const char *path) {
    if (strlen(path) >= sizeof a->local.sun_path)
        return -ENAMETOOLONG;
    memcpy(a->local.sun_path, path, strlen(path) + 1);
    a->length = sizeof a->local;
    return 0;
}

/* One that was inherited as a standard stream, or passed in, belongs to the machine's network. With
 * no namespace they all do, and only a Unix one can be kept from using it. */
int call_borrow_socket(struct call *c) {
    SCOPED(drop_fd) int fd = call_borrow_fd(c, (int)c->values[0]);
    uint64_t network;
    if (fd < 0)
        return fd;
    if (getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &network, &(socklen_t){ sizeof network }) < 0)
        return -errno;
    if (c->m->loopback ? socket_option(fd, SO_DOMAIN) == AF_UNIX
                       : network == c->m->sandbox->network)
        return take_fd(&fd);
    buf_printf(&c->denial, "refused to bind or connect a socket that came from outside the box.");
    return -EACCES;
}

static int find_listener(struct call *c, struct socket_address *a, struct target *t) {
    if (a->length > sizeof a->local)
        return -EINVAL;
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve_text(c, AT_FDCWD, file_named(a), RESOLVE_FOLLOW, t);
    if (failed)
        return judge_unresolved(c, FS_WRITE_CONTENT, t, failed);
    if (!S_ISSOCK(t->st.st_mode))
        return -ECONNREFUSED;
    const struct process_config *process = c->m->process;
    if (!is_among(t, process->socket_files, process->sockets.count) && !was_bound_inside(c, t))
        return judge_refuse(
            c, FS_WRITE_CONTENT, t->path,
            (struct refusal){ "socket",
                              "is a socket that was not bound inside "
                              "this sandbox, nor named by `sockets` when the box started" });
    return spell(a, fd_path(t->fd).text);
}

long on_connect(struct call *c) {
    struct socket_address a;
    TARGET(t);
    SCOPED(drop_fd) int fd = call_borrow_socket(c);
    int failed = fd < 0 ? fd : read_address(c, &a);
    if (failed)
        return failed;
    const bool stands_in = loopback_claims(c, fd, &a);
    if (!stands_in && file_named(&a) && (failed = find_listener(c, &a, &t)))
        return failed;
    long result = stands_in ? loopback_connect(c, fd, &a) : capture_connect(c, fd, &a);
    return result == -EINTR ? call_interrupted_on(c, fd, SO_SNDTIMEO) : result;
}

/* Init resolves the address again. With the tree frozen, it finds what was judged. */
static long bind_file(struct call *c, int fd, struct socket_address *a) {
    struct task task;
    TARGET(t);
    TARGET(start);
    if (a->length > sizeof a->local || !task_read(c->m->proc, c->tid, &task))
        return -EINVAL;
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_freeze(c->m);
    const char *text = file_named(a);
    int failed = resolve_text(c, AT_FDCWD, *text == '/' ? "/" : ".", 0, &start);
    if (failed)
        return failed;
    const char *whole = *text == '/' ? text : arena_format(&c->arena, "%s/%s", start.path, text);
    if ((failed = resolve_text(c, AT_FDCWD, whole, RESOLVE_MISSING, &t)))
        return judge_unresolved(c, FS_WRITE_CONTENT, &t, failed);
    if (t.fd >= 0)
        return -EADDRINUSE;
    if ((failed = judge(c, FS_WRITE_CONTENT, &t)) ||
        (t.private_spelling && (failed = spell(a, t.name))))
        return failed;
    failed = sandbox_bind(c->m->sandbox, fd, t.private_spelling ? t.dir : start.fd, &a->local,
                          a->length, task.umask);
    int file = failed ? -1 : openat(t.dir, t.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file >= 0)
        remember_bound(c->m->bound_sockets, file);
    return failed;
}

long on_bind(struct call *c) {
    struct socket_address a;
    SCOPED(drop_fd) int fd = call_borrow_socket(c);
    int failed = fd < 0 ? fd : read_address(c, &a);
    if (failed)
        return failed;
    if (loopback_claims(c, fd, &a))
        return loopback_bind(c, fd, &a);
    return file_named(&a) ? bind_file(c, fd, &a) : result_of(bind(fd, &a.any, a.length));
}
