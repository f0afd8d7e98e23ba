/* The gateway process: its start, and the descriptors that it serves. When it loses the
 * monitor it exits in silence, since the monitor is the one to say what went wrong. */
#include "base/io.h"
#include "gateway/confine.h"
#include "gateway/gateway.h"
#include "gateway/session.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    CONNECTIONS_MAX = 2048,
    TURNED_AWAY_MAX = 32, /* Connections past the limit that are being told so. */
    SPARE_FDS = 160 /* Most are for tools' listeners. */ + TURNED_AWAY_MAX,
    ACCEPTS_PER_TURN = 32,
};

struct process {
    struct proxy proxy;
    size_t connections_max;
    uv_poll_t control, channel;
    bool channel_full;
    uv_prepare_t before_waiting;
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
    struct process *p = poll->data;
    for (size_t i = 0; i < ACCEPTS_PER_TURN; i++) {
        bool over = status < 0 || p->proxy.draining;
        int fd =
            over ? -1
                 : accept4(((struct listener *)poll)->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (over || errno == EINVAL))
            uv_close((uv_handle_t *)poll, on_listener_closed);
        if (fd < 0)
            return;
        if (p->proxy.connections < p->connections_max)
            session_start(&p->proxy, fd);
        else if (p->proxy.connections < p->connections_max + TURNED_AWAY_MAX)
            session_turn_away(&p->proxy, fd, p->connections_max);
        else
            close(fd);
    }
}

static void watch(struct process *p, uv_poll_t *poll, int fd, uv_poll_cb readable) {
    int failure = uv_poll_init(&p->proxy.loop, poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    poll->data = p;
    uv_poll_start(poll, UV_READABLE, readable);
}

static void on_control(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct process *p = poll->data;
    struct enclosed with;
    char byte;
    if (message_receive(CONTROL_FD, &byte, 1, &with) > 0 && with.fds[0] >= 0) {
        struct listener *l = xcalloc(1, sizeof *l);
        l->fd = with.fds[0];
        watch(p, &l->poll, l->fd, on_listener);
        return;
    }
    p->proxy.draining = true;
    uv_poll_stop(&p->control);
}

static void on_channel(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct process *p = poll->data;
    struct err e;
    if (status < 0 || !channel_client_receive(p->proxy.channel, &e))
        _exit(1);
}

static void before_waiting(uv_prepare_t *prepare) {
    struct process *p = prepare->data;
    struct err e;
    bool full;
    if (!channel_client_send(p->proxy.channel, &full, &e))
        _exit(1);
    if (full != p->channel_full)
        uv_poll_start(&p->channel, UV_READABLE | (full ? UV_WRITABLE : 0), on_channel);
    p->channel_full = full;
    if (p->proxy.draining && p->proxy.awaited == 0 && channel_client_is_idle(p->proxy.channel))
        _exit(0);
}

/* A connection takes two descriptors. */
static bool size_connections(struct process *p, struct err *e) {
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

static bool prepare(struct process *p, struct buf *ca_pem, struct err *e) {
    const struct settings *s = &p->proxy.settings;
    if (!settings_receive(CONTROL_FD, &p->proxy.settings, e) || !size_connections(p, e) ||
        !tls_init(&p->proxy.tls, e) || !ca_add_pem(p->proxy.tls.ca, ca_pem, e))
        return false;
    for (size_t i = 0; i < s->ca_file_count; i++)
        if (!tls_trust(&p->proxy.tls, s->ca_files[i].text, e))
            return err_wrap(e, "%s", s->ca_files[i].name);
    p->proxy.channel = channel_client_new(CHANNEL_FD);
    return confine_enter(tls_roots_dir(), &p->proxy.loop, e);
}

int gateway_main(void) {
    static struct process p;
    struct err e;
    if (!confine_attach(CONTROL_FD, &e))
        die("%s", e.msg);
    prctl(PR_SET_NAME, GATEWAY_PROCESS_NAME, 0L, 0L, 0L);
    signal(SIGPIPE, SIG_IGN);

    SCOPED(buf_free) struct buf reply = { 0 };
    buf_add_char(&reply, CONTROL_READY);
    bool ready = prepare(&p, &reply, &e);
    if (!ready) {
        buf_truncate(&reply, 0);
        buf_printf(&reply, "%c%s", CONTROL_FAILED, e.msg);
    }
    if (send(CONTROL_FD, reply.ptr, reply.len, 0) < 0 || !ready)
        _exit(1);

    watch(&p, &p.control, CONTROL_FD, on_control);
    watch(&p, &p.channel, CHANNEL_FD, on_channel);
    uv_prepare_init(&p.proxy.loop, &p.before_waiting);
    p.before_waiting.data = &p;
    uv_prepare_start(&p.before_waiting, before_waiting);
    uv_run(&p.proxy.loop, UV_RUN_DEFAULT);
    _exit(1);
}
