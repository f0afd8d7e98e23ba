#include "cli/control/server.h"

#include "base/io.h"
#include "cli/control/orders.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

/* Those that have connected and not yet given their order. One more displaces the oldest. */
enum { CALLERS_MAX = 64 };

struct control_server {
    struct governed box;
    int private_fd, listener, events;
    int callers[CALLERS_MAX];
    size_t accepted;
};

static bool watch(const struct control_server *s, int *fd, uint32_t how) {
    return epoll_ctl(s->events, EPOLL_CTL_ADD, *fd, &(struct epoll_event){ how, { .ptr = fd } }) ==
           0;
}

/* This run has the directory's lock, so any socket there is a dead run's. */
static bool listen_in(struct control_server *s, const char *dir) {
    s->private_fd = open(dir, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (s->private_fd < 0 || (unlinkat(s->private_fd, CONTROL_SOCKET, 0) < 0 && errno != ENOENT))
        return false;
    const struct sockaddr_un address = control_address(s->private_fd);
    /* Edge-triggered, or a caller that cannot be accepted would keep the monitor spinning. */
    return (s->events = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
           (s->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) >= 0 &&
           fchmod(s->listener, 0600) == 0 &&
           bind(s->listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
           listen(s->listener, CALLERS_MAX) == 0 && watch(s, &s->listener, EPOLLIN | EPOLLET);
}

struct control_server *control_server_new(const struct config *c, struct policy *p,
                                          struct channel_server *channel, struct err *e) {
    struct control_server *s = xcalloc(1, sizeof *s);
    *s = (struct control_server){ { c, p, channel }, .listener = -1, .events = -1 };
    for (size_t i = 0; i < CALLERS_MAX; i++)
        s->callers[i] = -1;
    SCOPED(drop_str) char *dir = xformat("%s/" BOX_PRIVATE_DIR, c->box_dir);
    if (!listen_in(s, dir)) {
        err_format(e, "make the control socket in %s: %m", dir);
        control_server_free(&s);
    }
    return s;
}

int control_server_fd(const struct control_server *s) {
    return s->events;
}

/* A child that is between fork and exec shares the descriptor, so closing it is not enough. */
static void dismiss(const struct control_server *s, int *caller) {
    if (*caller >= 0)
        epoll_ctl(s->events, EPOLL_CTL_DEL, *caller, NULL);
    drop_fd(caller);
}

static void welcome(struct control_server *s) {
    for (int fd; (fd = accept4(s->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        int *caller = &s->callers[s->accepted++ % CALLERS_MAX];
        dismiss(s, caller);
        *caller = fd;
        if (!watch(s, caller, EPOLLIN))
            drop_fd(caller);
    }
}

static void serve(struct control_server *s, int caller) {
    char bytes[ORDER_BYTES_MAX];
    ssize_t len = message_receive(caller, bytes, sizeof bytes, NULL);
    if (len <= 0)
        return;
    struct reply reply = { 0 };
    unsigned char status =
        (unsigned char)orders_obey(&s->box, (struct slice){ bytes, (size_t)len }, &reply);
    SCOPED(drop_fd) int output = sealed_file("output", buf_slice(&reply.output));
    SCOPED(drop_fd) int messages = sealed_file("messages", buf_slice(&reply.messages));
    if (!message_send(caller, &status, sizeof status, (int[]){ output, messages }, 2))
        shutdown(caller, SHUT_RDWR);
    buf_free(&reply.output);
    buf_free(&reply.messages);
}

void control_server_work(struct control_server *s) {
    struct epoll_event ready;
    if (epoll_wait(s->events, &ready, 1, 0) != 1)
        return;
    if (ready.data.ptr == &s->listener) {
        welcome(s);
        return;
    }
    /* An order that was given up while the box was suspended is not carried out later. */
    if (!(ready.events & EPOLLHUP))
        serve(s, *(int *)ready.data.ptr);
    dismiss(s, ready.data.ptr);
}

void control_server_free(struct control_server **server) {
    struct control_server *s = *server;
    if (!s)
        return;
    if (s->listener >= 0)
        unlinkat(s->private_fd, CONTROL_SOCKET, 0);
    for (size_t i = 0; i < CALLERS_MAX; i++)
        drop_fd(&s->callers[i]);
    drop_fd(&s->listener);
    drop_fd(&s->events);
    drop_fd(&s->private_fd);
    free(s);
    *server = NULL;
}
