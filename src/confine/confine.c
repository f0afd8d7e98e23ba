#include "confine/confine.h"

#include "base/landlock.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

bool confine_attach(int control, struct err *e) {
    struct ucred monitor;
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0 ||
        prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) < 0)
        return err_set(e, "protect the process: %m");
    /* A monitor that died before the signal was asked for is no longer the parent. */
    if (getsockopt(control, SOL_SOCKET, SO_PEERCRED, &monitor, &(socklen_t){ sizeof monitor }) <
            0 ||
        monitor.pid != getppid())
        return err_set(e, "only `box run` can start this process");
    return true;
}

static bool drop_capabilities(struct err *e) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) == 0 || err_set(e, "drop capabilities: %m");
}

static bool restrict_files(const struct confinement *c, struct err *e) {
    struct landlock l;
    if (!landlock_begin(&l, e))
        return false;
    /* One that we may not even look up needs no rule. */
    for (size_t i = 0; i < c->readable_count; i++)
        if (access(c->readable[i], F_OK) == 0 &&
            !landlock_allow(&l, c->readable[i], LANDLOCK_READ_FILE, e))
            return false;
    return landlock_enter(&l, e);
}

int confine_allow(scmp_filter_ctx filter, const int *calls, size_t count) {
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return result;
}

static int allow_basics(scmp_filter_ctx filter) {
    /* clang-format off */
    static const int calls[] = {
        /* Descriptors that are already open */
        SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(sendto),
        SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
        /* Waiting */
        SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(futex), SCMP_SYS(sched_yield),
        SCMP_SYS(restart_syscall),
        /* Memory */
        SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise),
        /* The process itself */
        SCMP_SYS(sigaltstack), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(rt_sigreturn), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom),
        SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(exit_group),
    };
    /* clang-format on */
    static const int mappings[] = { SCMP_SYS(mmap), SCMP_SYS(mprotect) };
    int result = confine_allow(filter, calls, COUNT(calls));
    for (size_t i = 0; result == 0 && i < COUNT(mappings); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, mappings[i], 1,
                                  SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    if (result == 0) /* For abort. */
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
                                  SCMP_A0(SCMP_CMP_EQ, getpid()));
    return result;
}

static bool restrict_calls(const struct confinement *c, struct err *e) {
    /* An error and not death: libraries probe for things, such as nscd, that they can do without.
     */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? allow_basics(filter) : -ENOMEM;
    if (result == 0)
        result = c->allow(filter);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result == 0 || err_set(e, "load the seccomp filter: %s", strerror(-result));
}

bool confine_process(const struct confinement *c, struct err *e) {
    return drop_capabilities(e) && restrict_files(c, e) && restrict_calls(c, e);
}
