#include "sandbox/sandbox.h"

#include "base/io.h"
#include "sandbox/privileges.h"
#include "sandbox/protocol.h"
#include "sandbox/publish.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static bool write_setting(const char *path, const char *text) {
    SCOPED(drop_fd) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, text, strlen(text));
}

static bool adopt_streams(const int *streams) {
    for (int fd = 0; streams && fd <= STDERR_FILENO; fd++)
        if (dup2(streams[fd], fd) < 0)
            return false;
    return (streams ? setsid() : setpgid(0, 0)) >= 0;
}

/* Runs between clone and exec, so it may only make system calls. The exec leaves the monitor's
 * memory, history and descriptors behind. */
static _Noreturn void become_init(int control, int binder, const int *streams, const char *uid_map,
                                  const char *gid_map) {
    control = fcntl(control, F_DUPFD, BINDER_FD + 1);
    binder = fcntl(binder, F_DUPFD, BINDER_FD + 1);
    if (!adopt_streams(streams) || dup2(control, CONTROL_FD) < 0 || dup2(binder, BINDER_FD) < 0)
        _exit(1);
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) == 0 && close_range(BINDER_FD + 1, ~0U, 0) == 0 &&
        write_setting("/proc/self/setgroups", "deny") &&
        write_setting("/proc/self/uid_map", uid_map) &&
        write_setting("/proc/self/gid_map", gid_map) && privileges_carry())
        execve("/proc/self/exe", (char *[]){ (char[]){ SANDBOX_PROCESS_NAME }, NULL },
               (char *[]){ NULL });
    struct note note = { .kind = NOTE_FAILED, .status = errno };
    _exit(message_send(CONTROL_FD, &note, sizeof note, NULL, 0) ? 1 : 2);
}

static bool refuse_namespaces(struct err *e) {
    return err_set(e, "create the sandbox's namespaces: %m; box needs unprivileged user "
                      "namespaces, which AppArmor, a container's seccomp profile or the "
                      "user.max_user_namespaces setting may be withholding");
}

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

bool sandbox_start(struct sandbox *s, const struct layout *layout,
                   const struct sandbox_options *options, struct err *e) {
    *s = sandbox_none();
    s->layout = layout;
    s->meter = options->meter;
    s->direct_network = options->direct_network;
    int control[2], binder[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        return err_set(e, "create the sandbox's channel: %m");
    s->control = control[0];
    SCOPED(drop_fd) int its_control = control[1];
    if (setsockopt(s->control, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, binder) < 0)
        return err_set(e, "create the sandbox's channel: %m");
    s->binder = binder[0];
    SCOPED(drop_fd) int its_binder = binder[1];

    SCOPED(drop_str) char *uid_map = xformat("%u %u 1", getuid(), getuid());
    SCOPED(drop_str) char *gid_map = xformat("%u %u 1", getgid(), getgid());
    /* The pidfd comes back through the third argument on every architecture that we support. */
    long pid = syscall(SYS_clone,
                       CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID |
                           (options->direct_network ? 0 : CLONE_NEWNET) | CLONE_NEWIPC |
                           CLONE_NEWUTS | CLONE_NEWCGROUP | CLONE_PIDFD | SIGCHLD,
                       NULL, &s->init, NULL, NULL);
    if (pid < 0)
        return refuse_namespaces(e);
    if (pid == 0)
        become_init(its_control, its_binder, options->streams, uid_map, gid_map);
    s->init_pid = (pid_t)pid;
    return send_plan(s, (struct order){ .kind = ORDER_BUILD }, plan_write_layout(layout, options),
                     e);
}

/* False at the end of the channel. A failure's cause is left in `e`. */
static bool receive_note(struct sandbox *s, struct note *note, struct enclosed *with,
                         struct err *e) {
    /* If init died with an order unread, a reset comes first, and its last note after that. */
    ssize_t len = message_receive(s->control, note, sizeof *note, with);
    if (len == 0)
        len = message_receive(s->control, note, sizeof *note, with);
    if (len != sizeof *note)
        return err_set(e, "the sandbox ended unexpectedly");
    errno = note->status;
    if (note->kind == NOTE_FAILED && note->status)
        (void)refuse_namespaces(e);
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

bool sandbox_await(struct sandbox *s, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with;
    if (!expect_note(s, NOTE_BUILT, &with, e))
        return false;
    s->root = take_fd(&with.fds[0]);
    if (getsockopt(with.fds[1], SOL_SOCKET, SO_NETNS_COOKIE, &s->network,
                   &(socklen_t){ sizeof s->network }) < 0)
        return err_set(e, "examine the sandbox's network: %m");
    enclosed_close(&with);
    if (!s->direct_network && !expect_note(s, NOTE_LISTENING, &with, e))
        return false;
    for (size_t i = 0; i < WAYS_OUT; i++)
        s->ways_out[i] = take_fd(&with.fds[i]);
    return !s->meter || meter_add(s->meter, s, e);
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

bool sandbox_launch(struct sandbox *s, const struct process_config *process, struct strings argv,
                    struct strings environment, mode_t umask, struct err *e) {
    struct launch_plan plan = { launch_path(s, process), process->workspace, argv, environment,
                                umask };
    if (!send_plan(s, (struct order){ .kind = ORDER_LAUNCH }, plan_write_launch(&plan), e))
        return false;
    SCOPED(enclosed_close) struct enclosed with;
    if (!expect_note(s, NOTE_CONFINED, &with, e))
        return false;
    s->calls = take_fd(&with.fds[0]);
    s->agent = with.sender;
    return true;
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
    if (s->meter)
        meter_remove(s->meter, s);
    /* A pid namespace's init can be reaped only after every other process in it. */
    siginfo_t info;
    syscall(SYS_pidfd_send_signal, s->init, SIGKILL, NULL, 0);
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
}
