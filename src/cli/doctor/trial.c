#include "cli/doctor/trial.h"

#include "base/io.h"
#include "base/json.h"
#include "confine/child.h"
#include "sandbox/sandbox.h"
#include "sandbox/site.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PATIENCE_S = 30, OUTPUT_MAX = 1 << 16 };

#define WORKSPACE "home/work"

static const char policy[] = "permit (principal, action in [Box::Action::\"fs:read\", "
                             "Box::Action::\"fs:write\"], resource);\n"
                             "forbid (principal, action == Box::Action::\"fs:read\", resource)\n"
                             "when { context.input.path like \"*/" WITNESS_FORBIDDEN "\" };\n";

struct trial {
    struct arena arena;
    enum isolation isolation;
    const char *dir;
    sigset_t interruptions;
};

static const char *within(struct trial *t, const char *name) {
    return arena_format(&t->arena, "%s/%s", t->dir, name);
}

/* A box with namespaces needs no /tmp, so the trial must not either. */
static bool make_dir(struct trial *t, struct err *e) {
    const char *const parents[] = { "/tmp", "/var/tmp", getenv("TMPDIR"), getenv("HOME"), "." };
    for (size_t i = 0; i < COUNT(parents) && !t->dir; i++) {
        SCOPED(drop_str) char *real = parents[i] ? realpath(parents[i], NULL) : NULL;
        t->dir = real ? mkdtemp(arena_format(&t->arena, "%s/box-doctor-XXXXXX", real)) : NULL;
    }
    return t->dir || err_set(e, "none of /tmp, /var/tmp, $TMPDIR, $HOME and the current directory "
                                "is writable, and a box needs somewhere to keep its history");
}

static bool put(struct trial *t, const char *name, const char *text, struct err *e) {
    const char *path = within(t, name);
    SCOPED(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && write_all(fd, text, strlen(text))) || err_set(e, "write %s: %m", path);
}

static bool furnish(struct trial *t, struct err *e) {
    SCOPED(drop_str) char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return err_set(e, "find /proc/self/exe: %m; box needs /proc to be mounted");
    if (mkdir(within(t, "home"), 0700) < 0 || mkdir(within(t, WORKSPACE), 0700) < 0)
        return err_set(e, "make a directory in %s: %m", t->dir);
    SCOPED(buf_free) struct buf config = { 0 };
    buf_printf(&config, "name = \"doctor\"\npolicy = \"policy.dw\"\nisolation = \"%s\"\n[agent]\n",
               isolation_name(t->isolation));
    buf_add_str(&config, "command = ");
    json_add_strings(&config, (const char *[]){ self, WITNESS_WORD }, 2);
    buf_add_str(&config, "\nworkspace = ");
    json_add_string(&config, slice_of(within(t, WORKSPACE)));
    return put(t, "box.toml", buf_str(&config), e) && put(t, "policy.dw", policy, e) &&
           put(t, WORKSPACE "/" WITNESS_FORBIDDEN, "", e) &&
           put(t, WORKSPACE "/" WITNESS_OUTSIDE, "", e);
}

/* A port for the witness to fail to reach. Where there is no loopback, it is 0. */
static int listen_outside(unsigned *port) {
    struct sockaddr_in at = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool listens = fd >= 0 && bind(fd, (struct sockaddr *)&at, sizeof at) == 0 &&
                   listen(fd, 1) == 0 &&
                   getsockname(fd, (struct sockaddr *)&at, &(socklen_t){ sizeof at }) == 0;
    *port = listens ? ntohs(at.sin_port) : 0;
    return fd;
}

static bool start(struct trial *t, struct child *box, unsigned port, int output, struct err *e) {
    struct arena *a = &t->arena;
    const char *const argv[] = { "box",
                                 "run",
                                 "--quiet",
                                 "--config",
                                 within(t, "box.toml"),
                                 arena_format(a, "%u", port),
                                 arena_format(a, "%d", getpid()),
                                 NULL };
    const char *const envp[] = { arena_format(a, "HOME=%s/home", t->dir), "PATH=/usr/bin:/bin",
                                 NULL };
    SCOPED(drop_fd) int ours = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (ours < 0 || output < 0 || dup2(output, STDERR_FILENO) < 0)
        return err_set(e, "collect the box's messages: %m");
    bool started = child_start(box, argv, envp, NULL, 0, e);
    dup2(ours, STDERR_FILENO);
    return started;
}

static bool await(struct trial *t, const struct child *box, int *status, struct err *e) {
    SCOPED(drop_fd) int interrupted = signalfd(-1, &t->interruptions, SFD_CLOEXEC);
    struct pollfd fds[] = { { box->pidfd, POLLIN, 0 }, { interrupted, POLLIN, 0 } };
    if (TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), PATIENCE_S * 1000)) <= 0 || !fds[0].revents)
        return err_set(e, "the box did not finish within %d s", PATIENCE_S);
    return waitpid(box->pid, status, 0) > 0 || err_set(e, "wait for the box: %m");
}

/* Takes the box's first error, less the advice that the report gives better. */
static bool quote_failure(int output, int status, struct err *e) {
    static const char *const advice[] = { "; `isolation =", " (see `box doctor`)", "\n" };
    static const char mark[] = "error: ";
    SCOPED(buf_free) struct buf text = { 0 };
    char *error = lseek(output, 0, SEEK_SET) == 0 && read_all(output, OUTPUT_MAX, &text) && text.len
                      ? strstr(text.ptr, mark)
                      : NULL;
    if (!error)
        return err_set(e, "the box ended with status %d", shell_status(status));
    for (size_t i = 0; i < COUNT(advice); i++) {
        char *end = strstr(error, advice[i]);
        if (end)
            *end = '\0';
    }
    return err_set(e, "%s", error + strlen(mark));
}

static bool hold(struct trial *t, struct err *e) {
    unsigned port;
    int status = 0;
    struct child box = { 0 };
    SCOPED(drop_fd) int outside = listen_outside(&port);
    SCOPED(drop_fd) int output = memfd_create("messages", MFD_CLOEXEC);
    bool ended = start(t, &box, port, output, e) && await(t, &box, &status, e);
    child_stop(&box, SIGKILL);
    return ended && (status == 0 || quote_failure(output, status, e));
}

bool trial_run(enum isolation isolation, struct err *e) {
    static const int fatal[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
    struct trial t = { .isolation = isolation };
    struct sigaction current;
    sigset_t before;
    /* These wait until the directory is gone. */
    sigemptyset(&t.interruptions);
    for (size_t i = 0; i < COUNT(fatal); i++)
        if (sigaction(fatal[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&t.interruptions, fatal[i]);
    sigprocmask(SIG_BLOCK, &t.interruptions, &before);
    bool passed = make_dir(&t, e) && furnish(&t, e) && hold(&t, e);
    if (t.dir)
        site_remove(t.dir);
    arena_free(&t.arena);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return passed;
}
