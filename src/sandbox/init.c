/* A sandbox's init: its process 1, or else the warden's child. It starts from a clean exec, with
 * the capabilities of its own user namespace if it has one, builds the sandbox, gives them all up,
 * and then only reaps, binds sockets, and relays signals and published ports. It holds no secret
 * and parses nothing from the workload, which can neither trace nor kill it. When it exits, the
 * kernel or the warden kills everything in the sandbox. */
#include "sandbox/sandbox.h"

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/filter.h"
#include "sandbox/network.h"
#include "sandbox/privileges.h"
#include "sandbox/protocol.h"
#include "sandbox/publish.h"
#include "sandbox/view.h"
#include "sandbox/warden.h"
#include "sandbox/workload.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { GRACE_MS = 1000 };

struct init {
    struct layout layout;
    struct limits limits; /* Once it is ending, the deadline is the end of the grace. */
    const struct filter *filter;
    struct published published;
    pid_t agent; /* 0 once it has been reaped. */
    int children;
    bool ending, lacks_namespaces;
};

/* Exits when the monitor has gone. */
static struct order next_order(struct enclosed *with) {
    struct order order;
    if (message_receive(CONTROL_FD, &order, sizeof order, with) != sizeof order)
        warden_leave(1);
    return order;
}

/* Where namespaces can be made but not used, as under Ubuntu's AppArmor or with a container's
 * masked /proc, some step is refused. A refusal to follow one of the operator's paths is something
 * else. */
static bool use_namespaces(struct init *init, bool direct_network, int ways[WAYS_OUT],
                           struct err *e) {
    if (getpid() != 1)
        return err_set(e, "init is not process 1 of the sandbox");
    if ((init->lacks_namespaces = !view_take_over(e)))
        return false;
    if (view_enter(&init->layout, e) && limits_size_scratch(&init->limits, &init->layout, e) &&
        (direct_network || network_open(ways, e)))
        return true;
    init->lacks_namespaces = errno == EPERM || errno == ENOSYS;
    return false;
}

static bool use_warden(const struct init *init, bool direct_network, int ways[WAYS_OUT],
                       struct err *e) {
    const char *site = init->layout.site;
    return (chdir("/") == 0 || err_set(e, "enter /: %m")) && warden_start(site, e) &&
           (direct_network || network_open_site(site, ways, e));
}

static bool build(struct init *init, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with;
    SCOPED(enclosed_close) struct enclosed ways = ENCLOSED_NONE;
    _Static_assert(COUNT(ways.fds) == WAYS_OUT, "one note carries them all");
    struct sandbox_options options = { 0 };
    if (next_order(&with).kind != ORDER_BUILD ||
        !plan_read_layout(with.fds[0], &init->layout, &options))
        return err_set(e, "read the sandbox's layout");
    init->limits = options.limits;
    init->filter = filter_for(&options);
    init->published.site = init->layout.site;
    if (!(init->layout.site ? use_warden(init, options.direct_network, ways.fds, e)
                            : use_namespaces(init, options.direct_network, ways.fds, e)) ||
        !privileges_renounce(e))
        return false;
    SCOPED(drop_fd) int root = open("/", O_PATH | O_CLOEXEC);
    SCOPED(drop_fd) int sample = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (root < 0 || sample < 0)
        return err_set(e, "open the sandbox's root and network: %m");
    note_send(NOTE_BUILT, 0, (int[]){ root, sample }, 2);
    if (!options.direct_network)
        note_send(NOTE_LISTENING, 0, ways.fds, WAYS_OUT);
    return true;
}

static bool launch(struct init *init, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with;
    SCOPED(arena_free) struct arena arena = { 0 };
    struct launch_plan plan;
    struct order order;
    while ((order = next_order(&with)).kind == ORDER_PUBLISH)
        publish_add(&init->published, take_fd(&with.fds[0]), (uint16_t)order.port);
    if (order.kind != ORDER_LAUNCH || !plan_read_launch(with.fds[0], &arena, &plan))
        return err_set(e, "read the workload's command");

    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    if (init->layout.site)
        sigaddset(&child, WARDEN_SIGNAL);
    init->children = signalfd(-1, &child, SFD_CLOEXEC);
    if (init->children < 0 || (init->agent = fork()) < 0)
        return err_set(e, "start the workload: %m");
    if (init->agent == 0)
        workload_become(&plan, &init->layout, &init->limits, init->filter);
    /* Whoever is at the streams' other end must see them close when the workload closes them. */
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    return true;
}

static void begin_ending(struct init *init) {
    if (init->ending)
        return;
    init->ending = true;
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
    init->limits.deadline_ms = monotonic_ms() + GRACE_MS;
}

/* As poll takes it. */
static int time_left(const struct init *init) {
    if (!init->limits.deadline_ms)
        return -1;
    int64_t left = init->limits.deadline_ms - monotonic_ms();
    if (left < 0)
        return 0;
    return left < INT_MAX ? (int)left : INT_MAX;
}

static void reap(struct init *init) {
    struct signalfd_siginfo info;
    if (read(init->children, &info, sizeof info) < 0)
        warden_leave(1);
    if (info.ssi_signo == WARDEN_SIGNAL)
        warden_clear_up(init->layout.site);
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid != init->agent)
            continue;
        if (WIFSTOPPED(status)) {
            note_send(NOTE_STOPPED, WSTOPSIG(status), NULL, 0);
            continue;
        }
        note_send(NOTE_EXITED, status, NULL, 0);
        init->agent = 0;
        begin_ending(init);
    }
    if (pid < 0) {
        publish_flush(&init->published, GRACE_MS);
        warden_leave(0);
    }
}

static void obey(struct init *init) {
    struct order order = next_order(NULL);
    if (order.kind == ORDER_END)
        begin_ending(init);
    else if (order.kind == ORDER_SIGNAL && init->agent && kill(-init->agent, order.signal) < 0)
        kill(init->agent, order.signal); /* It has left its group. */
}

/* The monitor cannot do this itself: getsockname must later give the address as the workload spelt
 * it, and that spelling means something only in here. */
static void bind_socket(void) {
    SCOPED(enclosed_close) struct enclosed with;
    struct bind_order order;
    if (message_receive(BINDER_FD, &order, sizeof order, &with) != sizeof order)
        warden_leave(1);
    umask(order.umask);
    int error = 0;
    if (fchdir(with.fds[1]) < 0 ||
        bind(with.fds[0], (struct sockaddr *)&order.address, order.length) < 0)
        error = errno;
    enclosed_close(&with);
    if (chdir("/") < 0 || !message_send(BINDER_FD, &error, sizeof error, NULL, 0))
        warden_leave(1);
}

int sandbox_init_main(void) {
    static struct init init;
    struct err e;
    if (getsockopt(CONTROL_FD, SOL_SOCKET, SO_TYPE, &(int){ 0 }, &(socklen_t){ sizeof(int) }) < 0)
        die("%s is started by `box run`", SANDBOX_PROCESS_NAME);
    /* Should the monitor have died before this, its socket is closed, which also ends us. */
    if (prctl(PR_SET_PDEATHSIG, (long)(getpid() == 1 ? SIGKILL : WARDEN_SIGNAL)) < 0 ||
        prctl(PR_SET_DUMPABLE, 0L) < 0 || prctl(PR_SET_NAME, SANDBOX_PROCESS_NAME) < 0)
        die("start the sandbox's init: %m");
    if (!build(&init, &e) || !launch(&init, &e))
        note_failure(&e, init.lacks_namespaces);

    for (;;) {
        struct pollfd fds[3 + PUBLISH_POLLS_MAX];
        fds[0] = (struct pollfd){ init.children, POLLIN, 0 };
        fds[1] = (struct pollfd){ CONTROL_FD, POLLIN, 0 };
        fds[2] = (struct pollfd){ BINDER_FD, POLLIN, 0 };
        size_t count = 3 + publish_watch(&init.published, fds + 3);
        if (TEMP_FAILURE_RETRY(poll(fds, count, time_left(&init))) < 0)
            warden_leave(1);
        publish_serve(&init.published, fds + 3);
        if (fds[0].revents)
            reap(&init);
        if (fds[1].revents)
            obey(&init);
        if (fds[2].revents)
            bind_socket();
        if (time_left(&init) != 0)
            continue;
        if (init.ending)
            break;
        begin_ending(&init);
    }
    if (init.agent)
        note_send(NOTE_EXITED, W_EXITCODE(0, SIGKILL), NULL, 0);
    warden_leave(0);
}
