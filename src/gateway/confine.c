#include "gateway/confine.h"

#include "base/landlock.h"
#include "base/slice.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <nss.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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
        return err_set(e, "only `box run` can start the gateway");
    return true;
}

static bool drop_capabilities(struct err *e) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) == 0 || err_set(e, "drop capabilities: %m");
}

static bool restrict_files(const char *roots_dir, struct err *e) {
    const char *const readable[] = {
        "/etc/hosts",
        "/etc/host.conf",
        "/etc/gai.conf",
        "/etc/resolv.conf",
        /* Where resolv.conf leads. The file is replaced when the network changes. */
        "/run/systemd/resolve",
        "/run/resolvconf",
        /* The hashed directory, and where its links lead on each family of distributions. */
        roots_dir,
        "/usr/share/ca-certificates",
        "/usr/local/share/ca-certificates",
        "/etc/ca-certificates/extracted",
        "/etc/pki/ca-trust/extracted",
        "/var/lib/ca-certificates",
    };
    struct landlock l;
    if (!landlock_begin(&l, e))
        return false;
    /* One that we may not even look up needs no rule. */
    for (size_t i = 0; i < COUNT(readable); i++)
        if (access(readable[i], F_OK) == 0 &&
            !landlock_allow(&l, readable[i], LANDLOCK_READ_FILE, e))
            return false;
    return landlock_enter(&l, e);
}

/* clang-format off */
static const int unconditional[] = {
    /* Descriptors that are already open */
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(lseek), SCMP_SYS(close),
    /* Files */
    SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
    /* Sockets */
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(sendto), SCMP_SYS(sendmmsg),
    SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
    /* Waiting */
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(poll),
    SCMP_SYS(ppoll), SCMP_SYS(futex), SCMP_SYS(sched_yield), SCMP_SYS(restart_syscall),
    SCMP_SYS(epoll_create1), SCMP_SYS(eventfd2), SCMP_SYS(pipe2),
    /* Memory */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise),
    /* The resolver's threads */
    SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_getaffinity), SCMP_SYS(sigaltstack),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn), SCMP_SYS(exit),
    /* The process itself */
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(uname), SCMP_SYS(getrandom),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(exit_group),
};
/* clang-format on */

/* Calls that are allowed when one argument, under a mask, has one value. */
static const struct {
    int call;
    unsigned argument;
    uint32_t mask, value;
} conditional[] = {
    { SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY },
    { SCMP_SYS(mmap), 2, PROT_EXEC, 0 },
    { SCMP_SYS(mprotect), 2, PROT_EXEC, 0 },
    { SCMP_SYS(clone), 0, CLONE_THREAD | CLONE_NEWNET | CLONE_NEWNS, CLONE_THREAD },
    { SCMP_SYS(ioctl), 1, UINT32_MAX, FIONBIO },
    { SCMP_SYS(ioctl), 1, UINT32_MAX, FIONREAD },
    { SCMP_SYS(fcntl), 1, UINT32_MAX, F_GETFL },
};

static int allow_sockets(scmp_filter_ctx filter, int family) {
    static const unsigned types[] = { SOCK_STREAM, SOCK_DGRAM };
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT(types); i++)
        result = seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, family),
            SCMP_A1(SCMP_CMP_MASKED_EQ, ~(unsigned)(SOCK_CLOEXEC | SOCK_NONBLOCK), types[i]),
            SCMP_A2(SCMP_CMP_EQ, 0));
    return result;
}

/* Returns 0 or a negated error number. */
static int load_filter(scmp_filter_ctx filter) {
    /* The flags of clone3 are out of a filter's sight. ENOSYS makes the C library use clone. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    for (size_t i = 0; result == 0 && i < COUNT(unconditional); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0);
    for (size_t i = 0; result == 0 && i < COUNT(conditional); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
                                  SCMP_CMP(conditional[i].argument, SCMP_CMP_MASKED_EQ,
                                           conditional[i].mask, conditional[i].value));
    if (result == 0) /* For abort. */
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
                                  SCMP_A0(SCMP_CMP_EQ, getpid()));
    if (result == 0)
        result = allow_sockets(filter, AF_INET);
    if (result == 0)
        result = allow_sockets(filter, AF_INET6);
    return result == 0 ? seccomp_load(filter) : result;
}

static bool restrict_calls(struct err *e) {
    /* An error and not death: libraries probe for things, such as nscd, that they can do without.
     */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? load_filter(filter) : -ENOMEM;
    seccomp_release(filter);
    return result == 0 || err_set(e, "load the seccomp filter: %s", strerror(-result));
}

bool confine_enter(const char *roots_dir, uv_loop_t *loop, struct err *e) {
    /* These two are inside the C library. Any other source would load code or need a Unix socket.
     */
    if (__nss_configure_lookup("hosts", "files dns") < 0)
        return err_set(e, "choose the resolver's sources: %m");
    if (!drop_capabilities(e) || !restrict_files(roots_dir, e) || !restrict_calls(e))
        return false;
    /* From 1.45, libuv takes an io_uring if it can get one, and aborts if it is later refused the
     * use of it. A ring cannot be allowed, because its operations go around the filter. */
    int failure = uv_loop_init(loop);
    return !failure || err_set(e, "make the event loop: %s", uv_strerror(failure));
}
