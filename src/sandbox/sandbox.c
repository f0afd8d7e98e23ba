#include "sandbox/sandbox.h"

#include "base/io.h"
#include "sandbox/protocol.h"
#include "sandbox/publish.h"
#include "sandbox/site.h"
#include "sandbox/spawn.h"
#include "sandbox/terminal.h"
#include "sandbox/warden.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Consumes `plan`. A failure to send shows as init's note, or its silence, at the next receive. */
static bool send_plan(struct sandbox *s, struct order order, int plan, struct err *e) {
    SCOPED(drop_fd) int owned = plan;
    if (plan < 0 || (!message_send(s->control, &order, sizeof order, &plan, 1) && errno != EPIPE &&
                     errno != ECONNRESET))
        return err_set(e, "instruct the sandbox: %m");
    return true;
}

struct sandbox sandbox_none(void) {
    struct sandbox s = { .init = -1, .control = -1, .binder = -1, .root = -1, .calls = -1 };
    for (size_t i = 0; i < WAYS_OUT; i++)
        s.ways_out[i] = -1;
    return s;
}

bool sandbox_build(struct sandbox *s, struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    const char *site = NULL;
    if (!sandbox_has_namespaces(s) && !(site = site_make(&a, e)))
        return false;
    layout_build(&s->layout, s->config, s->process, site);
    if (site && layout_shows(&s->layout, site))
        return err_set(e,
                       "its private files would lie in %s, which it can reach; make /tmp a "
                       "directory, not a link",
                       site);
    return send_plan(s, (struct order){ .kind = ORDER_BUILD },
                     plan_write_layout(&s->layout, &s->options), e);
}

/* For a failure whose cause is in `e`. */
static bool spawn_without_namespaces(struct sandbox *s, struct err *e) {
    if (!s->lacks_namespaces || !sandbox_has_namespaces(s))
        return false;
    const struct err cause = *e;
    if (s->options.isolation == ISOLATION_NAMESPACES)
        return err_set(e,
                       "%s; `isolation = \"namespaces\"` needs unprivileged user namespaces, which "
                       "AppArmor, a container's seccomp profile or the user.max_user_namespaces "
                       "setting may be withholding (see `box doctor`)",
                       cause.msg);
    sandbox_close(s);
    s->why_not = cause;
    s->options.isolation = ISOLATION_LANDLOCK;
    return spawn_init(s, e);
}

static dev_t find_console(void) {
    const char *path = terminal_device();
    struct stat st;
    return path && stat(path, &st) == 0 ? st.st_rdev : 0;
}

bool sandbox_spawn(struct sandbox *s, const struct config *c, const struct process_config *process,
                   const struct sandbox_options *options, struct err *e) {
    *s = sandbox_none();
    s->config = c;
    s->process = process;
    s->options = *options;
    s->console = options->streams ? 0 : find_console();
    return spawn_init(s, e) || spawn_without_namespaces(s, e);
}

bool sandbox_start(struct sandbox *s, const struct config *c, const struct process_config *process,
                   const struct sandbox_options *options, struct err *e) {
    return sandbox_spawn(s, c, process, options, e) && sandbox_build(s, e);
}

/* False at the end of the channel. A failure's cause is left in `e`. */
static bool receive_note(struct sandbox *s, struct note *note, struct enclosed *with,
                         struct err *e) {
    /* If init died with an order unread, a reset comes first, and its last note after that. */
    ssize_t len = message_receive(s->control, note, sizeof *note, with);
    if (len == 0)
        len = message_receive(s->control, note, sizeof *note, with);
    if (len < 0)
        return err_set(e, "hear from the sandbox: %m");
    if (len != sizeof *note)
        return err_set(e, "the sandbox ended unexpectedly");
    errno = note->status;
    s->lacks_namespaces |= note->kind == NOTE_FAILED && note->lacks_namespaces;
    if (note->kind == NOTE_FAILED && note->status)
        err_format(e, note->lacks_namespaces ? "enter the sandbox's user namespace: %m"
                                             : "start the sandbox: %m");
    else if (note->kind == NOTE_FAILED)
        err_format(e, "%.*s", (int)sizeof note->cause.msg - 1, note->cause.msg);
    return true;
}

static bool expect_note(struct sandbox *s, enum note_kind kind, struct enclosed *with,
                        struct err *e) {
    struct note note;
    if (!receive_note(s, &note, with, e) || note.kind == NOTE_FAILED)
        return false;
    return (note.kind == kind && with->fds[0] >= 0) ||
           err_set(e, "the sandbox ended before its workload started");
}

static bool await_build(struct sandbox *s, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with;
    if (!expect_note(s, NOTE_BUILT, &with, e))
        return false;
    s->init_pid = with.sender;
    s->root = take_fd(&with.fds[0]);
    if (getsockopt(with.fds[1], SOL_SOCKET, SO_NETNS_COOKIE, &s->network,
                   &(socklen_t){ sizeof s->network }) < 0)
        return err_set(e, "examine the sandbox's network: %m");
    enclosed_close(&with);
    if (!s->options.direct_network && !expect_note(s, NOTE_LISTENING, &with, e))
        return false;
    for (size_t i = 0; i < WAYS_OUT; i++)
        s->ways_out[i] = take_fd(&with.fds[i]);
    return true;
}

bool sandbox_await(struct sandbox *s, struct err *e) {
    if (!await_build(s, e) &&
        !(spawn_without_namespaces(s, e) && sandbox_build(s, e) && await_build(s, e))) {
        const struct err cause = *e;
        return s->why_not.msg[0] &&
               err_set(
                   e,
                   "namespaces cannot be used here (%s), and without them: %s (see `box doctor`)",
                   s->why_not.msg, cause.msg);
    }
    if (s->options.isolation == ISOLATION_AUTO)
        s->options.isolation = ISOLATION_NAMESPACES;
    if (s->options.meter)
        meter_add(s->options.meter, s);
    return true;
}

bool sandbox_publish(struct sandbox *s, uint16_t port, struct err *e) {
    int listener = publish_listen(port, e);
    return listener >= 0 &&
           send_plan(s, (struct order){ .kind = ORDER_PUBLISH, .port = port }, listener, e);
}

/* Programs find their own files from the name that started them (a virtual environment's python
 * does), so the link is used where it can be followed inside. */
static const char *launch_path(const struct sandbox *s, const struct process_config *process) {
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
    SCOPED(drop_fd) int fd = (int)syscall(SYS_openat2, s->root, process->launch, &how, sizeof how);
    return fd >= 0 ? process->launch : process->program;
}

bool sandbox_order_launch(struct sandbox *s, struct strings argv, struct strings environment,
                          mode_t umask, struct err *e) {
    const struct process_config *process = s->process;
    struct launch_plan plan = { launch_path(s, process), process->workspace, argv, environment,
                                umask };
    return send_plan(s, (struct order){ .kind = ORDER_LAUNCH }, plan_write_launch(&plan), e);
}

bool sandbox_await_launch(struct sandbox *s, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with;
    if (!expect_note(s, NOTE_CONFINED, &with, e))
        return false;
    s->calls = take_fd(&with.fds[0]);
    s->agent = with.sender;
    return true;
}

bool sandbox_launch(struct sandbox *s, struct strings argv, struct strings environment,
                    mode_t umask, struct err *e) {
    return sandbox_order_launch(s, argv, environment, umask, e) && sandbox_await_launch(s, e);
}

enum sandbox_event sandbox_next_event(struct sandbox *s, int *status, struct err *e) {
    struct note note;
    if (!receive_note(s, &note, NULL, e))
        return SANDBOX_GONE;
    *status = note.status;
    if (note.kind == NOTE_STOPPED)
        return SANDBOX_STOPPED;
    return note.kind == NOTE_EXITED ? SANDBOX_EXITED : SANDBOX_FAILED;
}

int shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static void send_order(struct sandbox *s, struct order order) {
    bool sent = message_send(s->control, &order, sizeof order, NULL, 0);
    (void)sent; /* Otherwise init has gone, and the workload with it. */
}

void sandbox_signal(struct sandbox *s, int signal) {
    send_order(s, (struct order){ ORDER_SIGNAL, .signal = signal });
}

void sandbox_end(struct sandbox *s) {
    send_order(s, (struct order){ .kind = ORDER_END });
}

int sandbox_bind(struct sandbox *s, int socket, int directory, const struct sockaddr_un *address,
                 socklen_t length, mode_t umask) {
    struct bind_order order = { *address, length, umask };
    int error;
    if (!message_send(s->binder, &order, sizeof order, (int[]){ socket, directory }, 2) ||
        message_receive(s->binder, &error, sizeof error, NULL) != sizeof error)
        return -EIO;
    return -error;
}

void sandbox_kill(struct sandbox *s) {
    if (s->init < 0)
        return;
    if (s->options.meter)
        meter_remove(s->options.meter, s);
    /* A pid namespace's init can be reaped only after every other process in it, and a warden ends
     * last too. The shutdown is for one that is too young to have blocked its signal. */
    siginfo_t info;
    shutdown(s->control, SHUT_WR);
    syscall(SYS_pidfd_send_signal, s->init, sandbox_has_namespaces(s) ? SIGKILL : WARDEN_SIGNAL,
            NULL, 0);
    (void)TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)s->init, &info, WEXITED));
    drop_fd(&s->init);
}

void sandbox_close(struct sandbox *s) {
    sandbox_kill(s);
    int *const fds[] = { &s->control, &s->binder, &s->root, &s->calls };
    for (size_t i = 0; i < COUNT(fds); i++)
        drop_fd(fds[i]);
    for (size_t i = 0; i < WAYS_OUT; i++)
        drop_fd(&s->ways_out[i]);
    if (s->layout.site)
        site_remove_unused(s->layout.site);
    layout_free(&s->layout);
}
