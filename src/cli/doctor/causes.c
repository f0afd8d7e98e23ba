#include "cli/doctor/causes.h"

#include "base/io.h"
#include "base/landlock.h"
#include "cli/doctor/probes.h"

#include <fcntl.h>
#include <sys/prctl.h>

#define PROFILE "share/boxwood/apparmor/boxwood" /* Below the prefix. */

/* Empty if it cannot be read. */
static struct slice contents(struct report *r, const char *path) {
    SCOPED(buf_free) struct buf text = { 0 };
    return arena_copy(&r->arena,
                      read_file(AT_FDCWD, path, 1 << 24, &text) ? buf_slice(&text) : SLICE(""));
}

static bool setting_is(struct report *r, const char *name, const char *line) {
    return slice_is(contents(r, arena_format(&r->arena, "/proc/sys/%s", name)), line);
}

static bool is_filtered(void) {
    return prctl(PR_GET_SECCOMP) > 0;
}

static void blame_filter(struct report *r, const char *calls) {
    report_remedy(r, "a seccomp profile, such as a container's or a service's, refuses it",
                  arena_format(&r->arena,
                               "allow %s in that profile; the default of a current Docker, "
                               "containerd or Podman does",
                               calls));
}

void explain_landlock(struct report *r, int error) {
    if (error == EOPNOTSUPP) {
        report_remedy(r, "the kernel has Landlock, but did not start it",
                      "add `landlock` to the list in /sys/kernel/security/lsm, give the result as "
                      "lsm= on the kernel's command line, and reboot");
        return;
    }
    if (error == E2BIG) {
        report_remedy(r, "this process is already in as many Landlock domains as there can be",
                      "run box outside the other sandboxes");
        return;
    }
    if (is_filtered())
        blame_filter(r, "landlock_create_ruleset, landlock_add_rule and landlock_restrict_self");
    if (error == ENOSYS)
        report_remedy(r, "the kernel was built without Landlock, or is an emulation such as gVisor",
                      "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK");
}

void explain_seccomp(struct report *r, int error) {
    if (error == EBUSY)
        report_remedy(r, "another supervisor already answers this process's system calls",
                      "run box outside that sandbox or container");
    else if (error != EINVAL && is_filtered())
        blame_filter(r, "the seccomp call");
    else
        report_remedy(r, "the kernel is older than Linux 5.19, or was built without seccomp",
                      "use Linux 5.19 or later, built with CONFIG_SECCOMP_FILTER");
}

bool tracing_needs_namespaces(struct report *r) {
    return setting_is(r, "kernel/yama/ptrace_scope", "2\n");
}

void explain_tracing(struct report *r) {
    if (tracing_needs_namespaces(r))
        report_remedy(r,
                      "Yama lets box trace only inside namespaces (kernel.yama.ptrace_scope = 2)",
                      "sudo sysctl kernel.yama.ptrace_scope=1");
    else if (setting_is(r, "kernel/yama/ptrace_scope", "3\n"))
        report_remedy(r, "Yama forbids all tracing (kernel.yama.ptrace_scope = 3)",
                      "set kernel.yama.ptrace_scope = 1 in /etc/sysctl.d, and reboot");
    else if (is_filtered())
        blame_filter(r, "ptrace and process_vm_readv");
    else
        report_remedy(r, "a security module forbids tracing, or a debugger is following box",
                      "allow ptrace between box and its children; under SELinux, turn off "
                      "deny_ptrace");
}

static void blame_apparmor(struct report *r) {
    SCOPED(drop_str) char *self = realpath("/proc/self/exe", NULL);
    const char *prefix = "/usr/local", *first = "install box with `sudo make install`, then run: ";
    if (self && strcmp(self, "/usr/bin/box") == 0)
        prefix = "/usr", first = "";
    else if (self && strcmp(self, "/usr/local/bin/box") == 0)
        first = "";
    report_remedy(r,
                  "AppArmor gives usable namespaces only to programs with a profile, as on Ubuntu "
                  "since 24.04 (kernel.apparmor_restrict_unprivileged_userns = 1)",
                  arena_format(&r->arena,
                               "%ssudo ln -sf %s/" PROFILE " /etc/apparmor.d/ && sudo "
                               "apparmor_parser -r /etc/apparmor.d/boxwood",
                               first, prefix));
}

static void blame_counts(struct report *r) {
    static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };
    struct arena *a = &r->arena;
    size_t i = 0;
    while (i < COUNT(kinds) &&
           !setting_is(r, arena_format(a, "user/max_%s_namespaces", kinds[i]), "0\n"))
        i++;
    const char *kind = kinds[i % COUNT(kinds)];
    report_remedy(r,
                  arena_format(a, "user.max_%s_namespaces %s", kind,
                               i < COUNT(kinds) ? "is 0" : "or a limit beside it is used up"),
                  arena_format(a, "sudo sysctl user.max_%s_namespaces=16384", kind));
}

/* The kernel mounts a fresh /proc only for someone who can already see all of one. */
static bool proc_is_masked(struct report *r) {
    struct slice rest = contents(r, "/proc/self/mounts"), line, source, place;
    while (slice_cut(&rest, '\n', &line))
        if (slice_cut(&line, ' ', &source) && slice_cut(&line, ' ', &place) &&
            slice_starts(place, SLICE("/proc/")) && !slice_is(place, "/proc/sys/fs/binfmt_misc") &&
            !slice_is(place, "/proc/fs/nfsd"))
            return true;
    return false;
}

void explain_namespaces(struct report *r) {
    struct err e;
    int error = probe_namespaces(&e) ? 0 : errno;
    bool filtered = is_filtered();
    if (error == ENOSPC) {
        blame_counts(r);
        return;
    }
    if (error == EINVAL) {
        report_remedy(r, "the kernel was built without some kind of namespace",
                      "use a kernel with CONFIG_USER_NS, CONFIG_PID_NS and CONFIG_NET_NS");
        return;
    }
    if (error && setting_is(r, "kernel/unprivileged_userns_clone", "0\n"))
        report_remedy(r, "kernel.unprivileged_userns_clone is 0",
                      "sudo sysctl kernel.unprivileged_userns_clone=1");
    /* A container sees its host's setting, but is under a profile of its own. */
    if (!(error && filtered) &&
        setting_is(r, "kernel/apparmor_restrict_unprivileged_userns", "1\n") &&
        !slice_starts(contents(r, "/proc/self/attr/apparmor/current"), SLICE("boxwood ")))
        blame_apparmor(r);
    if (filtered)
        report_remedy(r, "a seccomp profile, such as a container's, refuses namespaces or mounts",
                      "allow clone and the mount calls in that profile; that loosens the "
                      "container itself, so prefer isolation = \"landlock\" where it works");
    if (proc_is_masked(r))
        report_remedy(r, "parts of /proc are covered, as in a container, so no new one is allowed",
                      "uncover them (Docker: --security-opt systempaths=unconfined; Kubernetes: "
                      "procMount: Unmasked), or stay with isolation = \"landlock\"");
    if (error && !r->checks[r->count - 1].remedy_count)
        report_remedy(r, "this process is in a chroot, or a security module refuses namespaces",
                      "run box outside the chroot, or look for the refusal in the kernel's log");
}

void explain_without_namespaces(struct report *r) {
    struct err e;
    if (!probe_signal_scope(&e) && landlock_version() < LANDLOCK_SCOPES_VERSION)
        report_remedy(r, "Landlock cannot keep signals inside a sandbox before Linux 6.12",
                      "use Linux 6.12 or later (on Ubuntu 24.04: sudo apt install "
                      "linux-generic-hwe-24.04); a container has its host's kernel");
    if (!probe_scratch(&e))
        report_remedy(r, "/tmp is not writable",
                      "mount a writable /tmp (Docker: --tmpfs /tmp:exec; Kubernetes: an emptyDir)");
}
