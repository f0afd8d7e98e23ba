#include "gateway/gateway.h"

#include "base/io.h"
#include "base/text.h"
#include "gateway/settings.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PLACEHOLDER_RANDOM_BYTES = 32 };

static const char *placeholder_for(struct gateway *g, const struct binding *b) {
    for (size_t i = 0; i < g->placeholder_count; i++)
        if (strcmp(g->placeholders[i].name, b->variable) == 0)
            return g->placeholders[i].value;
    unsigned char random[PLACEHOLDER_RANDOM_BYTES];
    SCOPED(buf_free) struct buf text = { 0 };
    random_bytes(random, sizeof random);
    buf_add_str(&text, b->phantom_prefix);
    buf_add_hex(&text, random, sizeof random);
    struct variable *v = ARENA_PUSH(&g->arena, g->placeholders, g->placeholder_count);
    v->name = arena_str(&g->arena, slice_of(b->variable));
    v->value = arena_str(&g->arena, buf_slice(&text));
    return v->value;
}

static bool is_bound(const struct gateway *g, const char *entry) {
    for (size_t i = 0; i < g->placeholder_count; i++) {
        struct slice rest = slice_of(entry);
        if (slice_skip(&rest, slice_of(g->placeholders[i].name)) && slice_starts(rest, SLICE("=")))
            return true;
    }
    return false;
}

/* unsetenv alone would leave the bytes where /proc/PID/environ shows them. The bound variables go
 * last, because the others are compared with them. */
static void erase_secrets(const struct gateway *g, const struct config *c) {
    for (int last = 0; last <= 1; last++)
        for (char **entry = environ; entry && *entry; entry++) {
            char *value = strchr(*entry, '=');
            if (value && is_bound(g, *entry) == last &&
                (last || config_secret_in(c, slice_of(value + 1))))
                explicit_bzero(value + 1, strlen(value + 1));
        }
    for (size_t i = 0; i < g->placeholder_count; i++)
        unsetenv(g->placeholders[i].name);
}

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
    const struct gateway_config *config = &c->gateway;
    const char **placeholders = arena_alloc(&g->arena, config->binding_count, sizeof *placeholders);
    for (size_t i = 0; i < config->binding_count; i++)
        placeholders[i] = placeholder_for(g, &config->bindings[i]);
    bool ok = launch(g, e) && settings_send(g->control, config, placeholders, needs_body_bytes, e);
    erase_secrets(g, c);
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
    arena_free(&g->arena);
    *g = (struct gateway){ .pidfd = -1, .channel = -1, .control = -1 };
}
