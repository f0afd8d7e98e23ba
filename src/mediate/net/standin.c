#include "mediate/net/standin.h"

#include "base/io.h"
#include "base/lock.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

enum { STANDINS_MAX = 1 << 16, SWEEP_SLACK = 128, CENSUS_LINE_MAX = 256 };
enum { STREAM_BUFFER_BYTES = 2 << 20 };

ino_t inode_of(int fd) {
    struct stat st;
    return fstat(fd, &st) == 0 ? st.st_ino : 0;
}

/* Where it is, or belongs. */
static size_t position(const struct loopback *l, ino_t inode) {
    size_t low = 0, high = l->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (l->all[middle]->inode < inode)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct standin *standin_find(const struct loopback *l, ino_t inode) {
    size_t at = position(l, inode);
    return at < l->count && l->all[at]->inode == inode ? l->all[at] : NULL;
}

void standin_free(struct standin *s) {
    drop_fd(&s->file);
    free(s->name);
    free(s);
}

/* The kernel lists an epoll set in one piece. /proc/net/unix can skip a socket while others come
 * and go. */
void standin_sweep(struct loopback *l) {
    SCOPED(drop_str) char *path = xformat("/proc/self/fdinfo/%d", l->census);
    SCOPED(buf_free) struct buf list = { 0 };
    if (!read_file(AT_FDCWD, path, (size_t)STANDINS_MAX * CENSUS_LINE_MAX, &list))
        return;
    struct slice rest = buf_slice(&list);
    for (struct slice line; slice_cut(&rest, '\n', &line);) {
        const char *data = memmem(line.ptr, line.len, "data:", strlen("data:"));
        struct standin *s =
            data ? standin_find(l, strtoull(data + strlen("data:"), NULL, 16)) : NULL;
        if (s)
            s->seen = true;
    }
    size_t total = l->count;
    l->count = 0;
    for (size_t i = 0; i < total; i++) {
        struct standin *s = l->all[i];
        if (s->seen) {
            s->seen = false;
            l->all[l->count++] = s;
        } else {
            standin_free(s);
        }
    }
    l->sweep_at = 2 * l->count + SWEEP_SLACK;
}

int standin_add(struct loopback *l, int fd, const struct standin *s) {
    if (l->count >= l->sweep_at || l->count == STANDINS_MAX)
        standin_sweep(l);
    const ino_t inode = inode_of(fd);
    struct epoll_event never = { EPOLLONESHOT, .data.u64 = inode };
    if (l->count == STANDINS_MAX || epoll_ctl(l->census, EPOLL_CTL_ADD, fd, &never) < 0)
        return -ENFILE;
    if (s->kind == STANDIN_TCP) /* As near as the machine allows to what TCP would hold. */
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ STREAM_BUFFER_BYTES }, sizeof(int));
    size_t at = position(l, inode);
    if (standin_find(l, inode)) { /* The numbers have come round. */
        standin_free(l->all[at]);
    } else {
        l->all = xgrow(l->all, l->count, &l->cap, sizeof(struct standin *));
        memmove(l->all + at + 1, l->all + at, (l->count++ - at) * sizeof(struct standin *));
    }
    l->all[at] = xcalloc(1, sizeof *s);
    *l->all[at] = *s;
    l->all[at]->inode = inode;
    return 0;
}

static bool copy(struct loopback *l, const struct stat *st, struct standin *out) {
    LOCKED(&l->mutex);
    const struct standin *s = S_ISSOCK(st->st_mode) ? standin_find(l, st->st_ino) : NULL;
    if (!s)
        return false;
    *out = *s;
    out->file = -1;
    out->name = NULL;
    return true;
}

bool standin_of_caller(struct call *c, int fd, struct standin *out) {
    struct stat st;
    return fd >= 0 && fstatat(c->m->proc, task_descriptor_entry(c->tid, fd).text, &st, 0) == 0 &&
           copy(c->m->loopback, &st, out);
}

bool standin_of_borrowed(struct call *c, int fd, struct standin *out) {
    struct stat st;
    return fstat(fd, &st) == 0 && copy(c->m->loopback, &st, out);
}

const struct standin_option *standin_option(const struct standin *s, int level, int name) {
    for (size_t i = 0; i < s->option_count; i++)
        if (s->options[i].level == level && s->options[i].name == name)
            return &s->options[i];
    return NULL;
}

bool standin_is_v6_only(const struct standin *s) {
    const struct standin_option *only = standin_option(s, IPPROTO_IPV6, IPV6_V6ONLY);
    return only && only->value;
}

int standin_place(const struct standin *s, const struct socket_address *a, struct place *out) {
    /* An IPv6 UDP socket takes an IPv4 address as it is. */
    bool suits =
        a->any.sa_family == s->family || (s->kind == STANDIN_UDP && a->any.sa_family == AF_INET);
    if (!suits)
        return a->length < sizeof a->v4 ? -EINVAL : -EAFNOSUPPORT;
    return address_to_place(a, out) ? 0 : -EINVAL;
}
