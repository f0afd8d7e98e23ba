#include "gateway/capture/entrance.h"

#include "base/io.h"
#include "gateway/session.h"

#include <sys/resource.h>

enum {
    CONNECTIONS_MAX = 2048,
    TURNED_AWAY_MAX = 32, /* Connections past the limit that are being told so. */
    SPARE_FDS = 160 /* Most are for tools' listeners. */ + TURNED_AWAY_MAX,
    ACCEPTS_PER_TURN = 32,
};

/* One for each sandbox. */
struct listener {
    uv_poll_t poll; /* First, so that one converts to the other. */
    int fd;
};

static void on_listener_closed(uv_handle_t *handle) {
    struct listener *l = (struct listener *)handle;
    close(l->fd);
    free(l);
}

static void on_listener(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct proxy *p = poll->data;
    for (size_t i = 0; i < ACCEPTS_PER_TURN; i++) {
        bool over = status < 0 || p->draining;
        int fd =
            over ? -1
                 : accept4(((struct listener *)poll)->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (over || errno == EINVAL))
            uv_close((uv_handle_t *)poll, on_listener_closed);
        if (fd < 0)
            return;
        if (p->connections < p->connections_max)
            session_start(p, fd);
        else if (p->connections < p->connections_max + TURNED_AWAY_MAX)
            session_turn_away(p, fd, p->connections_max);
        else
            close(fd);
    }
}

/* A connection takes two descriptors. */
bool entrances_prepare(struct proxy *p, struct err *e) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return err_set(e, "read the limit on open files: %m");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < 2 * SPARE_FDS)
        return err_set(e, "the limit on open files is too low; raise `ulimit -Hn`");
    rlim_t fit = (files.rlim_cur - SPARE_FDS) / 2;
    p->connections_max = fit < CONNECTIONS_MAX ? fit : CONNECTIONS_MAX;
    return true;
}

bool entrances_receive(struct proxy *p, int control) {
    struct enclosed with;
    char byte;
    if (message_receive(control, &byte, 1, &with) <= 0 || with.fds[0] < 0)
        return false;
    struct listener *l = xcalloc(1, sizeof *l);
    l->fd = with.fds[0];
    int failure = uv_poll_init(&p->loop, &l->poll, l->fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    l->poll.data = p;
    uv_poll_start(&l->poll, UV_READABLE, on_listener);
    return true;
}
