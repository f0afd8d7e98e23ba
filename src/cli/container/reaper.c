#include "cli/container/reaper.h"

#include "sandbox/privileges.h"
#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* The child shares our process group, so it has already had what was sent to that: by itself, or
 * by the terminal. A hangup, with its SIGCONT, goes to the session's leader alone. */
static bool is_for_us_alone(const siginfo_t *info, pid_t child) {
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGHUP || info->si_signo == SIGCONT;
    return info->si_pid != child;
}

static _Noreturn void serve(pid_t child, const sigset_t *all) {
    for (;;) {
        siginfo_t info;
        int status;
        if (sigwaitinfo(all, &info) > 0 && info.si_signo != SIGCHLD &&
            is_for_us_alone(&info, child))
            kill(child, info.si_signo);
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
            if (pid == child)
                _exit(shell_status(status));
    }
}

void reaper_stay_behind(void) {
    sigset_t all, before;
    sigfillset(&all);
    int wiped[2];
    pid_t child = -1;
    if (sigprocmask(SIG_SETMASK, &all, &before) < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        pipe2(wiped, O_CLOEXEC) < 0 || (child = fork()) < 0)
        die("start under process 1: %m");
    if (child == 0) {
        close(wiped[1]);
        (void)TEMP_FAILURE_RETRY(read(wiped[0], &(char){ 0 }, 1));
        close(wiped[0]);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    prctl(PR_SET_NAME, "box-reaper");
    struct err e;
    if (!privileges_shed(&e))
        die("%s", e.msg);
    /* The streams too: whoever is at their other end must see the agent close them. */
    closefrom(0);
    serve(child, &all);
}
