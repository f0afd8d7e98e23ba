#include "cli/run/brokerage.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/text.h"
#include "mcp/broker/broker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

/* Every connection to a server shares its log, so the file is looked up for each write. */
static bool append_log(const char *path, struct slice bytes) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    LOCKED(&mutex);
    struct stat st;
    if (lstat(path, &st) == 0 && (size_t)st.st_size + bytes.len > SERVER_LOG_MAX) {
        SCOPED(drop_str) char *older = xformat("%s.1", path);
        if (rename(path, older) < 0)
            return false;
    }
    SCOPED(drop_fd)
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && write_all(fd, bytes.ptr, bytes.len);
}

/* It is private, since a server may print there what the policy keeps from the agent. */
static bool open_log(struct brokerage *k, struct err *e) {
    struct arena *a = &k->launch->arena;
    const char *dir = arena_format(a, "%s/" SERVER_LOG_DIR, k->box->private_dir);
    k->log = arena_format(a, "%s/%s.log", dir, k->launch->tool->tool);
    return ((mkdir(dir, 0700) == 0 || errno == EEXIST) && append_log(k->log, SLICE(""))) ||
           err_set(e, "create %s: %m", k->log);
}

/* False if there is no more for now. What cannot be written is lost, and the server goes on. */
static bool copy_log(struct brokerage *k) {
    char bytes[64 << 10];
    ssize_t len = read(k->errors, bytes, sizeof bytes);
    if (len > 0)
        append_log(k->log, (struct slice){ bytes, (size_t)len });
    else if (len == 0)
        drop_fd(&k->errors);
    return len > 0;
}

void brokerage_copy_log(struct brokerage *k) {
    copy_log(k);
}

static bool make_pipe(int *reader, int *writer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return true;
}

static int *its(int far[BROKER_FDS], int number) {
    return &far[number - CHILD_FIRST_FD];
}

static bool plumb(struct brokerage *k, int *channel, int far[BROKER_FDS]) {
    *its(far, BROKER_FROM_CLIENT_FD) = take_fd(&k->launch->streams[STDIN_FILENO]);
    *its(far, BROKER_TO_CLIENT_FD) = take_fd(&k->launch->streams[STDOUT_FILENO]);
    bool made =
        child_pair(&k->control, its(far, BROKER_CONTROL_FD)) &&
        child_pair(channel, its(far, BROKER_CHANNEL_FD)) &&
        make_pipe(&k->streams[STDIN_FILENO], its(far, BROKER_TO_SERVER_FD)) &&
        make_pipe(its(far, BROKER_FROM_SERVER_FD), &k->streams[STDOUT_FILENO]) &&
        make_pipe(&k->errors, &k->streams[STDERR_FILENO]) &&
        fcntl(k->errors, F_SETFL, O_NONBLOCK) == 0 &&
        (*its(far, BROKER_LOG_FD) = fcntl(k->streams[STDERR_FILENO], F_DUPFD_CLOEXEC, 0)) >= 0;
    for (size_t i = 0; made && i < BROKER_FDS; i++)
        made = child_lift(&far[i]);
    return made;
}

static const struct mcp_config *server_of(const struct config *c, const struct process_config *p) {
    const struct mcp_config *server = c->gateway.servers;
    while (server->process != p)
        server++;
    return server;
}

bool brokerage_start(struct brokerage *k, struct box *b, struct tool_launch *launch,
                     struct err *e) {
    *k = (struct brokerage){ { -1, -1, -1 }, -1, -1, .box = b, .launch = launch };
    SCOPED(drop_fd) int channel = -1;
    int far[BROKER_FDS];
    for (size_t i = 0; i < COUNT(far); i++)
        far[i] = -1;
    bool started =
        open_log(k, e) && (plumb(k, &channel, far) || err_set(e, "make the broker's pipes: %m")) &&
        child_start(&k->broker,
                    (const char *[]){ BROKER_PROCESS_NAME, launch->tool->tool, k->log,
                                      b->config->gateway.surveys ? BROKER_SURVEY : NULL, NULL },
                    (const char *[]){ NULL }, far, COUNT(far), e);
    for (size_t i = 0; i < COUNT(far); i++)
        drop_fd(&far[i]);
    if (started)
        broker_peers_add(b->brokers, take_fd(&channel), server_of(b->config, launch->tool));
    else
        drop_fd(&k->control);
    return started;
}

void brokerage_log(const struct brokerage *k, const char *text) {
    SCOPED(drop_str) char *line = xformat("box: %s\n", text);
    append_log(k->log, slice_of(line));
}

void brokerage_tell(const struct brokerage *k, const char *what) {
    SCOPED(drop_str)
    char *text =
        xformat("MCP server \"%s\" %s; its log is %s", k->launch->tool->tool, what, k->log);
    brokerage_log(k, what);
    denials_tell(k->box->denials, slice_of(text), k->launch->streams[STDERR_FILENO]);
}

static void tell_failure(struct brokerage *k, struct slice cause) {
    SCOPED(buf_free) struct buf what = { 0 };
    buf_add_str(&what, "was ended, because ");
    text_add_inert(&what, cause, sizeof(struct err));
    brokerage_tell(k, buf_str(&what));
}

void brokerage_hear(struct brokerage *k) {
    char note[1 + sizeof(struct err)];
    ssize_t len = message_receive(k->control, note, sizeof note, NULL);
    int kind = len > 0 ? note[0] : -1;
    if (kind == BROKER_GARBAGE) {
        if (!k->told_of_garbage)
            brokerage_tell(k, "printed something other than MCP, which was left out");
        k->told_of_garbage = true;
        return;
    }
    if (kind == BROKER_GAVE_UP && !k->gave_up) {
        brokerage_tell(k, "was ended, because it did not exit once its input was closed");
        k->gave_up = true;
        k->end_ms = monotonic_ms();
        return;
    }
    if (kind == BROKER_FAILED)
        tell_failure(k, (struct slice){ note + 1, (size_t)len - 1 });
    else if (kind != BROKER_DONE)
        tell_failure(k, SLICE("its broker died"));
    k->done = kind == BROKER_DONE;
    k->failed = !k->done;
    if (!k->gave_up)
        k->end_ms = monotonic_ms() + (k->failed ? 0 : BROKER_GRACE_MS);
    child_stop(&k->broker, SIGKILL);
    drop_fd(&k->control);
}

void brokerage_stop(struct brokerage *k) {
    child_stop(&k->broker, SIGKILL);
    while (k->errors >= 0 && copy_log(k))
        continue;
    drop_fd(&k->errors);
    drop_fd(&k->control);
}
