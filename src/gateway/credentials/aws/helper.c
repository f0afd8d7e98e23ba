#include "gateway/credentials/aws/helper.h"

#include "base/clock.h"
#include "base/io.h"
#include "config/egress.h"
#include "gateway/credentials/aws/survey.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { OUTPUT_MAX = 65536, NOT_FOUND = 127 };

/* One profile, and the program that is fetching its keys, if any. */
struct job {
    const char *profile, *what;
    volatile sig_atomic_t pid; /* Also its process group. 0 while there is none. */
    int pidfd, output;
    int64_t deadline;
    struct buf printed;
};

static struct job jobs[AWS_PROFILES_MAX];

static _Noreturn void end_all(int signal) {
    (void)signal;
    for (size_t i = 0; i < COUNT(jobs); i++)
        if (jobs[i].pid > 0)
            kill(-jobs[i].pid, SIGKILL);
    _exit(0);
}

static void answer(const struct aws_answer *a) {
    SCOPED(buf_wipe) struct buf message = { 0 };
    aws_answer_put(&message, a);
    if (!message_send(AWS_HELPER_GATEWAY_FD, message.ptr, message.len, NULL, 0))
        end_all(0);
}

static void answer_failure(const struct job *j, const struct err *e) {
    answer(&(struct aws_answer){ .profile = j->profile, .failure = e->msg });
}

/* Its standard error is dropped, because it may hold a key. */
static _Noreturn void become(const char *const *argv, int output, pid_t helper) {
    sigset_t none;
    sigemptyset(&none);
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) == 0 &&
        getppid() == helper && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && signal(SIGTERM, SIG_DFL) != SIG_ERR &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0) {
        closefrom(STDERR_FILENO + 1);
        execv(argv[0], (char *const *)argv);
    }
    _exit(NOT_FOUND);
}

/* Gives the wait status. The leader is reaped last, which keeps the group's number its own. */
static int reap(struct job *j) {
    int status = 0;
    pid_t pid = j->pid;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    j->pid = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    drop_fd(&j->pidfd);
    drop_fd(&j->output);
    return status;
}

static bool run(struct job *j, const char *what, const char *const *argv, struct err *e) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_set(e, "make a pipe: %m");
    SCOPED(drop_fd) int near = ends[0];
    SCOPED(drop_fd) int far = ends[1];
    /* So that end_all knows of every group. */
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    pid_t helper = getpid(), pid = fork();
    if (pid == 0)
        become(argv, far, helper);
    if (pid > 0) {
        setpgid(pid, pid);
        j->pid = pid;
    }
    sigprocmask(SIG_UNBLOCK, &term, NULL);
    if (pid < 0)
        return err_set(e, "start %s: %m", what);
    j->what = what;
    j->deadline = monotonic_ms() + (int64_t)AWS_FETCH_SECONDS * 1000;
    j->output = take_fd(&near);
    j->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (j->pidfd >= 0 && fcntl(j->output, F_SETFL, O_NONBLOCK) == 0)
        return true;
    err_format(e, "watch %s: %m", what);
    reap(j);
    return false;
}

static bool fetch(struct job *j, struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct aws_profile p;
    if (!aws_survey_profile(&a, j->profile, &p, e))
        return false;
    if (p.kind == PROFILE_KEYS) {
        answer(&(struct aws_answer){ j->profile, "", p.keys, .from_file = true });
        return true;
    }
    if (p.kind == PROFILE_PROCESS)
        return run(j, "its credential_process",
                   (const char *[]){ "/bin/sh", "-c", p.process, NULL }, e);
    const char *cli = aws_survey_cli(&a, e);
    const char *option = arena_format(&a, "--profile=%s", j->profile);
    return cli && run(j, "the AWS CLI",
                      (const char *[]){ cli, "configure", "export-credentials", "--format=process",
                                        option, NULL },
                      e);
}

static bool check_status(const struct job *j, int status, struct err *e) {
    if (status == 0)
        return true;
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND)
        return err_set(e,
                       "%s did not find a program; name it by its absolute path, since $PATH there "
                       "lacks the directories that the box can write to",
                       j->what);
    return err_set(e,
                   "%s ended with %s %d; outside the box, `aws configure export-credentials "
                   "--profile %s` shows why, and `aws sso login` renews a sign-on",
                   j->what, WIFEXITED(status) ? "status" : "signal",
                   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), j->profile);
}

static void attend(struct job *j, bool exited) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct aws_answer found = { .profile = j->profile, .failure = "" };
    if (j->output >= 0 && read_all(j->output, OUTPUT_MAX, &j->printed))
        drop_fd(&j->output);
    bool flooded = j->printed.len > OUTPUT_MAX;
    if (!exited && !flooded && monotonic_ms() < j->deadline)
        return;
    int status = reap(j);
    struct err e;
    if (flooded)
        err_format(&e, "%s printed more than %d KiB", j->what, OUTPUT_MAX >> 10);
    else if (!exited)
        err_format(&e, "%s took more than %d s", j->what, AWS_FETCH_SECONDS);
    if (!flooded && exited && check_status(j, status, &e) &&
        (aws_keys_parse(&a, buf_slice(&j->printed), &found, &e) ||
         err_wrap(&e, "what %s printed", j->what)))
        answer(&found);
    else
        answer_failure(j, &e);
    buf_wipe(&j->printed);
}

static void hear_gateway(size_t count) {
    char name[AWS_KEY_MAX];
    ssize_t len = message_receive(AWS_HELPER_GATEWAY_FD, name, sizeof name, NULL);
    if (len <= 0)
        end_all(0);
    struct job *j = jobs;
    while (j < jobs + count && !slice_is((struct slice){ name, (size_t)len }, j->profile))
        j++;
    struct err e;
    if (j == jobs + count)
        end_all(0);
    if (!j->pid && !fetch(j, &e))
        answer_failure(j, &e);
}

static void serve(size_t count) {
    struct pollfd sources[1 + 2 * AWS_PROFILES_MAX] = { { AWS_HELPER_GATEWAY_FD, POLLIN, 0 } };
    int wait_ms = -1;
    for (size_t i = 0; i < count; i++) {
        sources[1 + 2 * i] = (struct pollfd){ jobs[i].pidfd, POLLIN, 0 };
        sources[2 + 2 * i] = (struct pollfd){ jobs[i].output, POLLIN, 0 };
        if (jobs[i].pid)
            wait_ms = 250;
    }
    if (TEMP_FAILURE_RETRY(poll(sources, 1 + 2 * count, wait_ms)) < 0)
        end_all(0);
    for (size_t i = 0; i < count; i++)
        if (jobs[i].pid)
            attend(&jobs[i], sources[1 + 2 * i].revents);
    if (sources[0].revents)
        hear_gateway(count);
}

/* A monitor that died before the signal was asked for is no longer the parent. */
static bool attach(void) {
    struct ucred monitor;
    return prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0 && signal(SIGTERM, end_all) != SIG_ERR &&
           prctl(PR_SET_PDEATHSIG, (long)SIGTERM, 0L, 0L, 0L) == 0 &&
           getsockopt(AWS_HELPER_MONITOR_FD, SOL_SOCKET, SO_PEERCRED, &monitor,
                      &(socklen_t){ sizeof monitor }) == 0 &&
           monitor.pid == getppid();
}

int aws_helper_main(char **profiles, size_t count) {
    if (count > AWS_PROFILES_MAX || !attach())
        die("only `box run` can start the AWS helper");
    prctl(PR_SET_NAME, AWS_HELPER_PROCESS_NAME, 0L, 0L, 0L);
    umask(077); /* The monitor's is 0, and the AWS CLI caches keys. */
    for (size_t i = 0; i < count; i++)
        jobs[i] = (struct job){ .profile = profiles[i], .pidfd = -1, .output = -1 };

    struct buf report = { 0 };
    bool ready = aws_survey_report(profiles, count, &report);
    if (!message_send(AWS_HELPER_MONITOR_FD, report.ptr, report.len, NULL, 0) || !ready)
        _exit(1);
    buf_free(&report);
    close(AWS_HELPER_MONITOR_FD);
    for (;;)
        serve(count);
}
