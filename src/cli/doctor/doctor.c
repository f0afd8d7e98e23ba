/* box doctor */
#include "cli/commands.h"

#include "base/landlock.h"
#include "cli/doctor/causes.h"
#include "cli/doctor/probes.h"
#include "cli/doctor/trial.h"
#include "cli/flags.h"
#include "mediate/mediator.h"
#include "mediate/task.h"
#include "sandbox/kernel.h"
#include "sandbox/privileges.h"

#include <signal.h>
#include <sys/stat.h>

static bool check_calls(struct report *r) {
    struct err e;
    bool ok = kernel_has_required_calls(&e);
    report_check(r, "system calls", ok, ok ? "the recent ones that box needs are allowed" : e.msg);
    return ok;
}

static bool check_landlock(struct report *r) {
    struct err e;
    bool ok = probe_landlock(&e);
    int error = errno;
    if (ok)
        err_format(&e, "version %ld: the kernel backs up the file rules", landlock_version());
    report_check(r, "Landlock", ok, e.msg);
    if (!ok)
        explain_landlock(r, error);
    return ok;
}

static bool check_seccomp(struct report *r) {
    struct err e;
    bool ok = probe_seccomp(&e);
    int error = errno;
    report_check(r, "seccomp", ok, ok ? "system calls can be put to the policy" : e.msg);
    if (!ok)
        explain_seccomp(r, error);
    return ok;
}

static bool check_tracing(struct report *r) {
    struct err e;
    bool ok = probe_tracing(&e);
    report_check(r, "tracing", ok, ok ? "a launch can be held to what was judged" : e.msg);
    if (!ok)
        explain_tracing(r);
    return ok;
}

static void check_exit_statuses(struct report *r) {
    bool ok = !mediator_needs_exit_calls();
    report_check(r, "exit statuses", ok,
                 ok ? "history has the signal that killed a program"
                    : "a box runs without this, but history may lack the signal that killed a "
                      "program; it never shows such a death as success");
    if (!ok)
        report_remedy(r, "the kernel forgets a status once the parent has it",
                      "use Linux 6.15 or later");
}

static void check_descriptors(struct report *r) {
    bool ok = task_can_take_descriptors();
    report_check(r, "pidfd_getfd", ok,
                 ok ? "the box can examine a program's sockets without stopping it"
                    : "a box runs without this, but a program under a debugger cannot use sockets "
                      "or watch files");
    if (!ok)
        report_remedy(r, "a seccomp profile, such as a container's, refuses it",
                      "allow pidfd_getfd in that profile");
}

/* If the basics are missing, they are the cause of any failure, and have been explained. */
static bool check_isolation(struct report *r, enum isolation isolation, bool has_basics) {
    bool namespaces = isolation == ISOLATION_NAMESPACES;
    struct err e;
    bool ok = trial_run(isolation, &e);
    report_check(r, namespaces ? "namespaces" : "Landlock alone", ok,
                 ok ? "a trial box ran, and held its files, signals and network" : e.msg);
    if (!ok && has_basics)
        (namespaces ? explain_namespaces : explain_without_namespaces)(r);
    return ok;
}

static void examine(struct report *r) {
    bool has_basics = check_calls(r);
    has_basics &= check_landlock(r);
    has_basics &= check_seccomp(r);
    bool traces = check_tracing(r);
    check_exit_statuses(r);
    check_descriptors(r);
    bool namespaces = check_isolation(r, ISOLATION_NAMESPACES,
                                      has_basics && (traces || tracing_needs_namespaces(r)));
    bool landlock = check_isolation(r, ISOLATION_LANDLOCK, has_basics);
    if (namespaces || landlock)
        r->isolation = isolation_name(namespaces ? ISOLATION_NAMESPACES : ISOLATION_LANDLOCK);
    struct err ignored;
    r->must_be_named = !namespaces && landlock && !trial_run(ISOLATION_AUTO, &ignored);
}

int command_doctor(int argc, char **argv) {
    bool json = false;
    const struct flag flags[] = { { "--json", .given = &json } };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    /* So that the probes can do no more than `box run`. */
    struct err e;
    if (!privileges_shed(&e))
        die("%s", e.msg);
    signal(SIGCHLD, SIG_DFL);
    umask(077);

    struct report r = { 0 };
    SCOPED(buf_free) struct buf out = { 0 };
    examine(&r);
    (json ? report_add_json : report_add_text)(&out, &r);
    bool can_run = r.isolation;
    arena_free(&r.arena);
    return print_output(buf_slice(&out)) == 0 && can_run ? 0 : EXIT_BOX_FAILED;
}
