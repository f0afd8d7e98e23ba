#include "sandbox/workload.h"

#include "base/landlock.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* The monitor opens and changes files on the workload's behalf, so the workload itself needs only
 * what the kernel does for it: loading programs, and opening terminals and message queues, where
 * those in view are its own. Whatever slips past the filter can therefore list, write, create and
 * remove nothing. */
static uint64_t rights_in(enum area area) {
    switch (area) {
    case AREA_SYSTEM:
    case AREA_PRIVATE:
    case AREA_OFFERED: /* The aliases of MCP servers. */
    case AREA_REACH:
        return LANDLOCK_EXECUTE | LANDLOCK_READ_FILE;
    default:
        return 0;
    }
}

static bool restrict_files(const struct layout *layout, struct err *e) {
    const uint64_t queue = LANDLOCK_READ_FILE | LANDLOCK_WRITE_FILE;
    const uint64_t terminal = queue | LANDLOCK_IOCTL_DEV;
    struct landlock rules;
    if (!landlock_begin(&rules, e) || !landlock_allow(&rules, "/dev/tty", terminal, e) ||
        (!layout->site && !landlock_allow(&rules, "/dev/pts", terminal, e)) ||
        (!layout->site && !landlock_allow(&rules, "/dev/mqueue", queue, e)) ||
        !landlock_allow(&rules, "/proc/self/exe", rights_in(AREA_SYSTEM), e)) /* A tool's relay. */
        return false;
    for (size_t i = 0; i < layout->count; i++) {
        const struct region *r = &layout->regions[i];
        if (rights_in(r->area) && !landlock_allow(&rules, r->path, rights_in(r->area), e))
            return false;
    }
    return landlock_enter(&rules, e);
}

static bool prepare(const struct launch_plan *plan, struct err *e) {
    sigset_t none;
    sigemptyset(&none);
    umask(plan->umask);
    /* Init is not dumpable, but the monitor has to read this process to let it launch. */
    if (setpgid(0, 0) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        prctl(PR_SET_DUMPABLE, 1L) < 0 || prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
        close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return err_set(e, "prepare the workload: %m");
    return chdir(plan->directory) == 0 || err_set(e, "enter %s: %m", plan->directory);
}

void workload_become(const struct launch_plan *plan, const struct layout *layout,
                     const struct limits *limits, const struct filter *filter) {
    struct err e;
    int listener;
    if (!prepare(plan, &e) || !restrict_files(layout, &e) || !limits_enter(limits, layout, &e) ||
        !filter_install(filter, &listener, &e))
        note_failure(&e, false);
    note_send(NOTE_CONFINED, 0, &listener, 1);
    close(listener);

    execve(plan->program, (char **)plan->argv.items, (char **)plan->environment.items);
    err_format(&e, "start %s: %m%s", plan->program,
               errno == ENOENT ? "; if it is a script or has its own loader, list the "
                                 "interpreter in box.toml: under `exec` for the agent, or `read` "
                                 "for a tool"
                               : "");
    note_failure(&e, false);
}
