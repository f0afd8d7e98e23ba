#include "gateway/gateway.h"

#include "base/io.h"
#include "base/text.h"
#include "gateway/settings.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The far end lies above the numbers that it is moved to, so that one move cannot undo another. */
static bool make_pair(int *near, int *far) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    *near = pair[0];
    *far = fcntl(pair[1], F_DUPFD_CLOEXEC, CHANNEL_FD + 1);
    drop_fd(&pair[1]);
    return *far >= 0;
}

/* Returns 0 or an error number. */
static int spawn(pid_t *pid, int control, int channel) {
    static char name[] = GATEWAY_PROCESS_NAME;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    bool failed =
        posix_spawn_file_actions_adddup2(&files, control, CONTROL_FD) ||
        posix_spawn_file_actions_adddup2(&files, channel, CHANNEL_FD) ||
        posix_spawn_file_actions_addclosefrom_np(&files, CHANNEL_FD + 1) ||
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) ||
        posix_spawn_file_actions_addchdir_np(&files, "/") ||
        posix_spawnattr_setsigmask(&attributes, &none) ||
        posix_spawnattr_setsigdefault(&attributes, &all) ||
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
                                                  POSIX_SPAWN_SETSIGDEF);
    int cause = failed ? ENOMEM
                       : posix_spawn(pid, "/proc/self/exe", &files, &attributes,
                                     (char *[]){ name, NULL }, (char *[]){ NULL });
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static bool launch(struct gateway *g, struct err *e) {
    SCOPED(drop_fd) int control = -1;
    SCOPED(drop_fd) int channel = -1;
    if (!make_pair(&g->control, &control) || !make_pair(&g->channel, &channel))
        return err_set(e, "make the gateway's sockets: %m");
    int cause = spawn(&g->pid, control, channel);
    if (cause)
        return err_set(e, "start the gateway: %s", strerror(cause));
    g->pidfd = (int)syscall(SYS_pidfd_open, g->pid, 0);
    return g->pidfd >= 0 || err_set(e, "watch the gateway: %m");
}

bool gateway_start(struct gateway *g, const struct config *c, bool needs_body_bytes,
                   struct err *e) {
    *g = (struct gateway){ .pidfd = -1, .channel = -1, .control = -1 };
    vault_open(&g->vault, c);
    bool ok =
        launch(g, e) && settings_send(g->control, &c->gateway, &g->vault, needs_body_bytes, e);
    config_erase_secrets(c);
    g->placeholders = g->vault.variables;
    g->placeholder_count = g->vault.variable_count;
    if (!ok)
        gateway_stop(g);
    return ok;
}

bool gateway_await(struct gateway *g, struct buf *ca_pem, struct err *e) {
    char reply[CONTROL_REPLY_MAX];
    ssize_t len = message_receive(g->control, reply, sizeof reply, NULL);
    if (len <= 0)
        return err_set(e, "the gateway ended as it started");
    struct slice text = { reply + 1, (size_t)len - 1 };
    if (reply[0] != CONTROL_READY) {
        SCOPED(buf_free) struct buf cause = { 0 };
        text_add_inert(&cause, text, sizeof reply);
        return err_set(e, "start the gateway: %s", buf_str(&cause));
    }
    buf_add(ca_pem, text);
    return true;
}

void gateway_drain(struct gateway *g) {
    shutdown(g->control, SHUT_WR);
}

void gateway_stop(struct gateway *g) {
    /* The pidfd stays right even if the caller has already reaped the gateway. */
    if (g->pid > 0 && g->pidfd >= 0) {
        siginfo_t info;
        syscall(SYS_pidfd_send_signal, g->pidfd, SIGKILL, NULL, 0);
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)g->pidfd, &info, WEXITED));
    } else if (g->pid > 0) {
        kill(g->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(g->pid, NULL, 0));
    }
    if (g->control != g->channel) { /* They are equal only in a handle that holds nothing. */
        drop_fd(&g->pidfd);
        drop_fd(&g->channel);
        drop_fd(&g->control);
    }
    vault_close(&g->vault);
    *g = (struct gateway){ .pidfd = -1, .channel = -1, .control = -1 };
}
