#include "sandbox/warden.h"

#include "base/landlock.h"
#include "sandbox/site.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#define WARDEN_PROCESS_NAME "box-warden"

static bool is_scoped; /* Otherwise kill(-1) would reach all of the user's processes. */

static pid_t init_pid, warden_pid;
static const char *init_site;

static bool enter_scope(struct err *e) {
    pid_t monitor = getppid();
    if (!landlock_scope_signals(e))
        return false;
    is_scoped = kill(monitor, 0) < 0 && errno == EPERM;
    return is_scoped || err_set(e, "Landlock does not keep signals inside the sandbox here");
}

void warden_clear_up(const char *site) {
    if (is_scoped)
        kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    site_remove(site);
    _exit(0);
}

static _Noreturn void keep_watch(pid_t init, const char *site) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, WARDEN_SIGNAL);
    close_range(0, ~0U, 0);
    prctl(PR_SET_NAME, WARDEN_PROCESS_NAME);
    while (waitpid(init, NULL, WNOHANG) == 0 && sigwaitinfo(&awaited, NULL) != WARDEN_SIGNAL)
        continue;
    warden_clear_up(site);
}

bool warden_start(const char *site, struct err *e) {
    warden_pid = getpid();
    if (!enter_scope(e))
        return false;
    pid_t init = prctl(PR_SET_CHILD_SUBREAPER, 1L) < 0 ? -1 : fork();
    if (init > 0)
        keep_watch(init, site);
    if (init < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1L) < 0 ||
        prctl(PR_SET_PDEATHSIG, (long)WARDEN_SIGNAL) < 0)
        return err_set(e, "start the sandbox's init: %m");
    init_pid = getpid();
    init_site = site;
    if (getppid() != warden_pid)
        warden_clear_up(site);
    return true;
}

void warden_leave(int status) {
    if (getpid() != init_pid)
        _exit(status);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, WARDEN_SIGNAL);
    kill(warden_pid, WARDEN_SIGNAL);
    while (getppid() == warden_pid)
        sigwaitinfo(&awaited, NULL);
    warden_clear_up(init_site);
}
