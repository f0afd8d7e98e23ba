#include "cli/doctor/probes.h"

#include "base/landlock.h"
#include "sandbox/filter.h"
#include "sandbox/site.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

struct outcome {
    bool ok;
    int number;
    struct err cause;
};

static bool in_child(bool (*attempt)(struct err *), struct err *e) {
    struct outcome *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return err_set(e, "map memory: %m");
    err_format(&shared->cause, "the process that tried it was killed");
    pid_t child = fork();
    if (child == 0) {
        shared->ok = attempt(&shared->cause);
        shared->number = errno;
        _exit(0);
    }
    if (child < 0)
        err_format(&shared->cause, "start a process: %m");
    else
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    const struct outcome outcome = *shared;
    munmap(shared, sizeof *shared);
    *e = outcome.cause;
    errno = outcome.number;
    return outcome.ok;
}

static bool enter_landlock(struct err *e) {
    struct landlock rules;
    if (landlock_version() < 0)
        return err_set(e, "ask for Landlock's version: %m");
    return landlock_begin(&rules, e) && landlock_enter(&rules, e);
}

static bool install_filter(struct err *e) {
    const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    int listener;
    return filter_install(&(struct filter){ 1, &allow }, &listener, e);
}

static bool trace_child(struct err *e) {
    pid_t child = fork();
    if (child < 0)
        return err_set(e, "start a process: %m");
    if (child == 0)
        _exit(pause());
    char byte = 0;
    const struct iovec where = { &byte, 1 };
    bool ok = (ptrace(PTRACE_SEIZE, child, 0L, 0L) == 0 || err_set(e, "trace a child: %m")) &&
              (process_vm_readv(child, &where, 1, &where, 1, 0) == 1 ||
               err_set(e, "read a child's memory: %m"));
    kill(child, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return ok;
}

static bool make_namespaces(struct err *e) {
    return unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                   CLONE_NEWCGROUP | CLONE_NEWNET) == 0 ||
           err_set(e, "create namespaces: %m");
}

bool probe_landlock(struct err *e) {
    return in_child(enter_landlock, e);
}

bool probe_signal_scope(struct err *e) {
    return in_child(landlock_scope_signals, e);
}

bool probe_seccomp(struct err *e) {
    return in_child(install_filter, e);
}

bool probe_tracing(struct err *e) {
    return in_child(trace_child, e);
}

bool probe_namespaces(struct err *e) {
    return in_child(make_namespaces, e);
}

bool probe_scratch(struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    const char *site = site_make(&a, e);
    if (site)
        site_remove_unused(site);
    return site;
}
