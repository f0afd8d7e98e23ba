#include "gateway/confine.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <nss.h>
#include <sched.h>
#include <sys/ioctl.h>

/* clang-format off */
static const int unconditional[] = {
    /* Files */
    SCMP_SYS(lseek), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
    /* Sockets */
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(sendmmsg),
    /* The event loop */
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_create1),
    SCMP_SYS(eventfd2), SCMP_SYS(pipe2),
    /* The resolver and its threads */
    SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_getaffinity), SCMP_SYS(exit),
    SCMP_SYS(uname),
};
/* clang-format on */

/* Calls that are allowed when one argument, under a mask, has one value. */
static const struct {
    int call;
    unsigned argument;
    uint32_t mask, value;
} conditional[] = {
    { SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY },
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
static int allow_network(scmp_filter_ctx filter) {
    /* The flags of clone3 are out of a filter's sight. ENOSYS makes the C library use clone. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    if (result == 0)
        result = confine_allow(filter, unconditional, COUNT(unconditional));
    for (size_t i = 0; result == 0 && i < COUNT(conditional); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
                                  SCMP_CMP(conditional[i].argument, SCMP_CMP_MASKED_EQ,
                                           conditional[i].mask, conditional[i].value));
    if (result == 0)
        result = allow_sockets(filter, AF_INET);
    if (result == 0)
        result = allow_sockets(filter, AF_INET6);
    return result;
}

bool confine_enter(const char *roots_dir, uv_loop_t *loop, struct err *e) {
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
    /* These two are inside the C library. Any other source would load code or need a Unix socket.
     */
    if (__nss_configure_lookup("hosts", "files dns") < 0)
        return err_set(e, "choose the resolver's sources: %m");
    if (!confine_process(&(struct confinement){ readable, COUNT(readable), allow_network }, e))
        return false;
    /* From 1.45, libuv takes an io_uring if it can get one, and aborts if it is later refused the
     * use of it. A ring cannot be allowed, because its operations go around the filter. */
    int failure = uv_loop_init(loop);
    return !failure || err_set(e, "make the event loop: %s", uv_strerror(failure));
}
