#include "gateway/capture/entrance.h"

#include "base/io.h"
#include "gateway/capture/offer.h"
#include "gateway/capture/stub.h"
#include "gateway/client/session.h"
#include "gateway/exchange/exchange.h"
#include "gateway/loop/alarm.h"
#include "gateway/otlp/receiver.h"

#include <sys/resource.h>

enum {
    CONNECTIONS_MAX = 2048,
    TURNED_AWAY_MAX = 32, /* Connections past the limit that are being told so. */
    SANDBOXES_MAX = 129,  /* The agent's, and the tools'. */
    SPARE_FDS = 32 + SANDBOXES_MAX * WAYS_OUT + STUB_CONNECTIONS_MAX + TURNED_AWAY_MAX +
                RECEIVER_CONNECTIONS_MAX + STUB_STANDINS_MAX,
    FDS_MIN = 384,
    ARRIVALS_PER_TURN = 32,
    REST_SECONDS = 1,
};

/* One for each sandbox. */
struct entrance {
    struct proxy *proxy;
    const char *origin;
    uv_poll_t polls[WAYS_OUT];
    int fds[WAYS_OUT];
    size_t open_polls;
    bool stands_in; /* The sandbox has no network namespace, and these are Unix sockets. */
    struct task resuming;
    struct alarm *rest;
};

/* A captured connection, before its preamble has been read. */
struct newcomer {
    struct proxy *proxy;
    const char *origin;
    uv_poll_t poll;
    int fd;
};

/* For the whole box, since the agent may pass an address to a tool. */
static struct {
    struct stub stub;
    struct arena arena;
    struct strings origins;
} shared;

static void admit(struct proxy *p, struct arrival a) {
    if (p->connections < p->connections_max)
        session_start(p, a);
    else if (p->connections < p->connections_max + TURNED_AWAY_MAX)
        session_turn_away(p, a, p->connections_max);
    else
        close(a.fd);
}

static bool read_preamble(int fd, struct endpoint *to) {
    struct preamble preamble;
    union address a = { .v6.sin6_family = AF_INET6 };
    if (read(fd, &preamble, sizeof preamble) != sizeof preamble ||
        memcmp(preamble.mark, PREAMBLE_MARK, sizeof preamble.mark) != 0)
        return false;
    memcpy(&a.v6.sin6_addr, preamble.address, sizeof preamble.address);
    *to = (struct endpoint){ .port = ntohs(preamble.port) };
    return to->port && names_reveal(shared.stub.names, &a, &to->host);
}

static void admit_captured(struct proxy *p, const char *origin, int fd) {
    struct endpoint to;
    if (!p->draining && read_preamble(fd, &to))
        admit(p, (struct arrival){ fd, origin, &to });
    else
        close(fd);
}

static void on_newcomer_closed(uv_handle_t *handle) {
    struct newcomer *n = handle->data;
    admit_captured(n->proxy, n->origin, n->fd);
    free(n);
}

static void on_preamble(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    uv_close((uv_handle_t *)poll, on_newcomer_closed);
}

/* A TCP listener hands over no connection before its first bytes have come. A Unix one does, but
 * only the monitor can connect to it, and that writes at once. */
static void await_preamble(const struct entrance *in, int fd) {
    struct newcomer *n = xcalloc(1, sizeof *n);
    *n = (struct newcomer){ in->proxy, in->origin, .fd = fd };
    int failure = uv_poll_init(&in->proxy->loop, &n->poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    n->poll.data = n;
    uv_poll_start(&n->poll, UV_READABLE, on_preamble);
}

/* False, with errno set, if nothing could be taken. */
static bool take_one(const struct entrance *in, enum way_out way) {
    if (way == WAY_NAMES_UDP && !in->stands_in)
        return stub_serve_datagram(&shared.stub, in->fds[way]);
    int fd = accept4(in->fds[way], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return false;
    if (way == WAY_NAMES_UDP)
        stub_serve_standin(&shared.stub, &in->proxy->loop, fd);
    else if (way == WAY_NAMES_TCP)
        stub_serve_stream(&shared.stub, &in->proxy->loop, fd);
    else if (way == WAY_RECEIVER)
        receiver_serve(&in->proxy->loop, fd);
    else if (way == WAY_PROXY)
        admit(in->proxy, (struct arrival){ fd, in->origin, NULL });
    else if (in->stands_in)
        await_preamble(in, fd);
    else
        admit_captured(in->proxy, in->origin, fd);
    return true;
}

static void on_poll_closed(uv_handle_t *handle) {
    struct entrance *in = handle->data;
    if (--in->open_polls)
        return;
    for (size_t way = 0; way < WAYS_OUT; way++)
        close(in->fds[way]);
    free(in);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void resume(void *context) {
    struct entrance *in = context;
    alarm_clear(&in->rest);
    for (size_t way = 0; way < WAYS_OUT; way++)
        uv_poll_start(&in->polls[way], UV_READABLE | UV_DISCONNECT, on_ready);
}

/* A connection that cannot be taken stays queued, and would wake the loop without end. */
static void rest_if_short(struct entrance *in, uv_poll_t *poll) {
    if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM)
        return;
    uv_poll_stop(poll);
    alarm_await(&in->rest, &in->proxy->loop, REST_SECONDS, &in->resuming);
}

static void entrance_close(struct entrance *in) {
    alarm_clear(&in->rest);
    task_cancel(&in->resuming);
    for (size_t way = 0; way < WAYS_OUT; way++)
        uv_close((uv_handle_t *)&in->polls[way], on_poll_closed);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct entrance *in = poll->data;
    enum way_out way = (enum way_out)(poll - in->polls);
    bool over = in->proxy->draining || (status < 0 && way != WAY_NAMES_UDP);
    if (status < 0 && !over) /* The socket holds an error, which the next read clears. */
        uv_poll_start(poll, UV_READABLE, on_ready);
    for (size_t i = 0; !over && i < ARRIVALS_PER_TURN; i++)
        if (!take_one(in, way)) {
            over = way == WAY_PROXY && (errno == EINVAL || events & UV_DISCONNECT);
            rest_if_short(in, poll);
            break;
        }
    if (over)
        entrance_close(in);
}

/* A connection takes two descriptors. */
bool entrances_prepare(struct proxy *p, struct err *e) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return err_set(e, "read the limit on open files: %m");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < FDS_MIN)
        return err_set(e, "the limit on open files is below %d; raise `ulimit -Hn`", FDS_MIN);
    rlim_t spare = files.rlim_cur / 2 < SPARE_FDS ? files.rlim_cur / 2 : SPARE_FDS;
    rlim_t fit = (files.rlim_cur - spare) / 2;
    p->connections_max = fit < CONNECTIONS_MAX ? fit : CONNECTIONS_MAX;
    rlim_t left = files.rlim_cur - spare - p->connections_max;
    p->servers_max = left < EXCHANGES_MAX ? left : EXCHANGES_MAX;
    shared.stub.names = names_new(capture_own_name());
    return true;
}

/* A connection may outlive its sandbox. There are only as many names as tables in box.toml. */
static const char *intern(struct slice origin) {
    struct strings *known = &shared.origins;
    for (size_t i = 0; i < known->count; i++)
        if (slice_is(origin, known->items[i]))
            return known->items[i];
    const char *copy = arena_str(&shared.arena, origin);
    *ARENA_PUSH(&shared.arena, known->items, known->count) = copy;
    return copy;
}

bool entrances_receive(struct proxy *p, int control) {
    struct enclosed with;
    char origin[ORIGIN_MAX];
    ssize_t len = message_receive(control, origin, sizeof origin, &with);
    if (len < 0)
        die("gateway: take a sandbox's listeners: %m");
    if (len == 0 || with.fds[WAYS_OUT - 1] < 0)
        return false;
    int family;
    if (getsockopt(with.fds[0], SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof family }) < 0)
        die("gateway: examine a socket: %m");
    struct entrance *in = xcalloc(1, sizeof *in);
    *in = (struct entrance){ p, intern((struct slice){ origin, (size_t)len }),
                             .open_polls = WAYS_OUT, .stands_in = family == AF_UNIX };
    for (size_t way = 0; way < WAYS_OUT; way++) {
        in->fds[way] = with.fds[way];
        int failure = uv_poll_init(&p->loop, &in->polls[way], in->fds[way]);
        if (failure)
            die("gateway: watch a socket: %s", uv_strerror(failure));
        in->polls[way].data = in;
    }
    in->resuming = (struct task){ .run = resume, .context = in };
    resume(in);
    return true;
}
