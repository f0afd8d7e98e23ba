#include "filters/rules.h"

#include "base/io.h"
#include "sandbox/filter.h"
#include "sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* The kernel reads an int argument's low half only, so what confines is compared masked. */
#define BITS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, (uint32_t)(mask), value)
#define EQUALS(index, value) BITS(index, UINT32_MAX, value)
#define RULE(b, action, name, ...) \
    add_rule(b, action, name, (struct scmp_arg_cmp[]){ __VA_ARGS__ }, \
             sizeof((struct scmp_arg_cmp[]){ __VA_ARGS__ }) / sizeof(struct scmp_arg_cmp))

struct builder {
    unsigned traits;
    scmp_filter_ctx context;
    int error; /* The first, as a negative errno. */
};

int rules_call_number(const char *name) {
    return seccomp_syscall_resolve_name(name);
}

static bool has_namespaces(const struct builder *b) {
    return b->traits & FILTER_NAMESPACES;
}

static bool has_network(const struct builder *b) {
    return has_namespaces(b) || b->traits & FILTER_DIRECT_NETWORK;
}

static void add_rule(struct builder *b, uint32_t action, const char *name,
                     const struct scmp_arg_cmp *conditions, unsigned count) {
    int number = rules_call_number(name);
    if (number >= 0 && !b->error)
        b->error = seccomp_rule_add_array(b->context, action, number, count, conditions);
}

/* What a busy connection does over and over stays with the kernel. */
static void add_for_standins(struct builder *b, const struct mediated_call *call) {
    const char *name = call->name;
    const struct scmp_arg_cmp no_address = SCMP_A4(SCMP_CMP_EQ, 0);
    if (call->kind == CALL_SEND_TO) {
        RULE(b, SCMP_ACT_ALLOW, name, no_address);
        RULE(b, SCMP_ACT_NOTIFY, name, SCMP_A4(SCMP_CMP_NE, 0));
    } else if (call->kind == CALL_RECEIVE_FROM) { /* musl expects netlink to answer at once. */
        RULE(b, SCMP_ACT_NOTIFY, name, BITS(3, MSG_DONTWAIT, MSG_DONTWAIT));
        RULE(b, SCMP_ACT_ALLOW, name, BITS(3, MSG_DONTWAIT, 0), no_address);
        RULE(b, SCMP_ACT_NOTIFY, name, BITS(3, MSG_DONTWAIT, 0), SCMP_A4(SCMP_CMP_NE, 0));
    } else if (call->kind == CALL_RECEIVE_MESSAGE) { /* Only Unix sockets carry descriptors. */
        RULE(b, SCMP_ACT_ALLOW, name, BITS(2, MSG_CMSG_CLOEXEC, MSG_CMSG_CLOEXEC));
        RULE(b, SCMP_ACT_NOTIFY, name, BITS(2, MSG_CMSG_CLOEXEC, 0));
    } else if (call->kind == CALL_GET_OPTION || call->kind == CALL_SET_OPTION) {
        const bool gets = call->kind == CALL_GET_OPTION;
        const struct scmp_arg_cmp own_level = SCMP_A1(SCMP_CMP_EQ, SOL_SOCKET);
        const unsigned apart = gets ? SO_ERROR : SO_REUSEPORT;
        RULE(b, SCMP_ACT_NOTIFY, name, SCMP_A1(SCMP_CMP_NE, SOL_SOCKET));
        RULE(b, gets ? SCMP_ACT_ALLOW : SCMP_ACT_NOTIFY, name, own_level,
             SCMP_A2(SCMP_CMP_EQ, apart));
        RULE(b, gets ? SCMP_ACT_NOTIFY : SCMP_ACT_ALLOW, name, own_level,
             SCMP_A2(SCMP_CMP_NE, apart));
    } else {
        add_rule(b, SCMP_ACT_NOTIFY, name, NULL, 0);
    }
}

static void add_mediated(struct builder *b, const struct mediated_call *call) {
    const char *flags = strchr(call->shape, 'f');
    if (call->kind == CALL_SOCKET || call->kind == CALL_IOCTL || call->kind == CALL_FCNTL)
        return; /* See add_conditional. */
    if (call->kind >= CALL_WITHOUT_NETWORK && has_network(b)) {
        add_rule(b, SCMP_ACT_ALLOW, call->name, NULL, 0);
    } else if (call->kind >= CALL_WITHOUT_NETWORK) {
        add_for_standins(b, call);
    } else if (call->kind == CALL_OPEN && flags) {
        /* An O_PATH descriptor gives no access, and cannot be injected. */
        unsigned index = (unsigned)(flags - call->shape);
        RULE(b, SCMP_ACT_ALLOW, call->name, BITS(index, O_PATH, O_PATH));
        RULE(b, SCMP_ACT_NOTIFY, call->name, BITS(index, O_PATH, 0));
    } else if (call->kind == CALL_FLOCK) {
        RULE(b, SCMP_ACT_ALLOW, call->name, BITS(1, LOCK_UN, LOCK_UN));
        RULE(b, SCMP_ACT_NOTIFY, call->name, BITS(1, LOCK_UN, 0));
    } else if (call->kind == CALL_TUNE) {
        RULE(b, SCMP_ACT_ALLOW, call->name, SCMP_A0(SCMP_CMP_EQ, 0));
        RULE(b, SCMP_ACT_NOTIFY, call->name, SCMP_A0(SCMP_CMP_NE, 0));
    } else if (call->kind == CALL_JOIN_GROUP && !has_namespaces(b)) {
        RULE(b, SCMP_ACT_ALLOW, call->name, SCMP_A1(SCMP_CMP_EQ, 0));
        RULE(b, SCMP_ACT_NOTIFY, call->name, SCMP_A1(SCMP_CMP_NE, 0));
    } else {
        bool wanted = call->kind == CALL_EXIT
                          ? b->traits & FILTER_NOTIFY_EXIT
                          : call->kind < CALL_WITHOUT_NAMESPACES || !has_namespaces(b);
        add_rule(b, wanted ? SCMP_ACT_NOTIFY : SCMP_ACT_ALLOW, call->name, NULL, 0);
    }
}

/* Covers [from, end) of an argument's low 16 bits with aligned blocks, a rule for each. */
static void add_range(struct builder *b, const char *name, unsigned index, uint32_t from,
                      uint32_t end, int error) {
    while (from < end) {
        uint32_t size = 1;
        while (from % (size * 2) == 0 && from + size * 2 <= end)
            size *= 2;
        RULE(b, error ? SCMP_ACT_ERRNO(error) : SCMP_ACT_ALLOW, name,
             BITS(index, 0xffff & ~(size - 1), from));
        from += size;
    }
}

static void add_ioctls(struct builder *b) {
    uint32_t next = 0;
    for (const struct value_range *r = ioctl_requests; r->last; r++) {
        add_range(b, "ioctl", 1, next, r->first, ENOTTY);
        next = r->last + 1;
        if (r->first == FIOASYNC || (r->first == TIOCSPGRP && !has_namespaces(b)))
            RULE(b, SCMP_ACT_NOTIFY, "ioctl", BITS(1, 0xffff, r->first));
        else
            add_range(b, "ioctl", 1, r->first, next, r->error);
    }
    add_range(b, "ioctl", 1, next, 0x10000, ENOTTY);
}

/* A command that is left out gets EINVAL, as from a kernel that lacks it. With no namespaces,
 * F_NOTIFY on /dev or /dev/pts could time the machine's other terminals. A delegation would make
 * the monitor wait in a change to the tree, which it has locked meanwhile. */
static void add_fcntls(struct builder *b) {
    enum { FIRST_OF_DELEGATIONS = 1039 };
    _Static_assert(F_OFD_SETLKW == F_OFD_SETLK + 1, "they are left out as one range");
    add_range(b, "fcntl", 1, 0, F_SETFL, 0);
    RULE(b, SCMP_ACT_ALLOW, "fcntl", BITS(1, 0xffff, F_SETFL), BITS(2, O_ASYNC, 0));
    RULE(b, SCMP_ACT_NOTIFY, "fcntl", BITS(1, 0xffff, F_SETFL), BITS(2, O_ASYNC, O_ASYNC));
    add_range(b, "fcntl", 1, F_SETFL + 1, F_OFD_SETLK, 0);
    RULE(b, SCMP_ACT_NOTIFY, "fcntl", BITS(1, 0xffff, F_OFD_SETLK));
    RULE(b, SCMP_ACT_NOTIFY, "fcntl", BITS(1, 0xffff, F_OFD_SETLKW));
    add_range(b, "fcntl", 1, F_OFD_SETLKW + 1, F_NOTIFY, 0);
    add_range(b, "fcntl", 1, F_NOTIFY, F_NOTIFY + 1, has_namespaces(b) ? 0 : EINVAL);
    add_range(b, "fcntl", 1, F_NOTIFY + 1, FIRST_OF_DELEGATIONS, 0);
    add_range(b, "fcntl", 1, FIRST_OF_DELEGATIONS, 0x10000, EINVAL);
}

/* Only families that a network namespace contains, or that the mediator stands in for. A Unix
 * datagram socket could send to any socket file in view, naming it in memory that the filter cannot
 * read. */
static void add_sockets(struct builder *b, const char *name, uint32_t without_network) {
    enum { TYPE_BITS = 0xf, FAMILIES = 64 };
    for (unsigned type = SOCK_STREAM; type <= SOCK_SEQPACKET; type++)
        RULE(b,
             type == SOCK_STREAM || type == SOCK_SEQPACKET ? SCMP_ACT_ALLOW
                                                           : SCMP_ACT_ERRNO(EACCES),
             name, EQUALS(0, AF_UNIX), BITS(1, TYPE_BITS, type));
    uint32_t networked = has_network(b) ? SCMP_ACT_ALLOW : without_network;
    RULE(b, networked, name, EQUALS(0, AF_INET));
    RULE(b, networked, name, EQUALS(0, AF_INET6));
    RULE(b, networked, name, EQUALS(0, AF_NETLINK), EQUALS(2, NETLINK_ROUTE));
    for (unsigned bit = 1; bit < MAX_LINKS; bit *= 2)
        RULE(b, SCMP_ACT_ERRNO(EPROTONOSUPPORT), name, EQUALS(0, AF_NETLINK), BITS(2, bit, bit));
    static const uint32_t offered[] = { AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, FAMILIES };
    for (uint32_t i = 0, from = 0; i < COUNT(offered); from = offered[i++] + 1)
        add_range(b, name, 0, from, offered[i], EAFNOSUPPORT);
}

static void add_conditional(struct builder *b) {
    const uint32_t namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    RULE(b, SCMP_ACT_ALLOW, "clone", BITS(0, namespaces, 0));
    for (uint32_t bit = 1; bit; bit *= 2)
        if (bit & namespaces)
            RULE(b, SCMP_ACT_ERRNO(EPERM), "clone", BITS(0, bit, bit));

    const uint32_t not_namespaces = CLONE_FS | CLONE_FILES | CLONE_SYSVSEM;
    RULE(b, SCMP_ACT_ALLOW, "unshare", BITS(0, ~not_namespaces, 0));
    for (uint32_t bit = 1; bit; bit *= 2)
        if (bit & ~not_namespaces)
            RULE(b, SCMP_ACT_ERRNO(EPERM), "unshare", BITS(0, bit, bit));

    /* A later filter's listener would be asked in place of ours. */
    const uint32_t listener = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    RULE(b, SCMP_ACT_ALLOW, "seccomp", BITS(1, listener, 0));
    RULE(b, SCMP_ACT_ERRNO(EPERM), "seccomp", BITS(1, listener, listener));

    /* Outside a user namespace of its own, a process that is not dumpable cannot be read, and so
     * could not be served. So asking for that succeeds, and does nothing. */
    if (has_namespaces(b)) {
        add_rule(b, SCMP_ACT_ALLOW, "prctl", NULL, 0);
    } else {
        RULE(b, SCMP_ACT_ERRNO(0), "prctl", EQUALS(0, PR_SET_DUMPABLE));
        for (uint32_t bit = 1; bit; bit *= 2)
            RULE(b, SCMP_ACT_ALLOW, "prctl", BITS(0, bit, bit & ~PR_SET_DUMPABLE));
    }

    add_sockets(b, "socket", SCMP_ACT_NOTIFY);
    add_sockets(b, "socketpair", SCMP_ACT_ERRNO(EOPNOTSUPP));
    add_ioctls(b);
    add_fcntls(b);
}

bool rules_compile(unsigned traits, struct buf *program, struct err *e) {
    /* The kernel that builds box need not be able to run it, so libseccomp must not ask it. */
    enum { API_WITH_NOTIFY = 5 };
    if (seccomp_api_set(API_WITH_NOTIFY) < 0)
        return err_set(e, "this libseccomp cannot hand calls to a supervisor");
    struct builder b = { traits, seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), 0 };
    if (!b.context)
        return err_set(e, "start a seccomp filter");
    b.error = seccomp_attr_set(b.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    if (!b.error)
        b.error = seccomp_attr_set(b.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);

    for (const char *const *name = allowed_calls; *name; name++)
        add_rule(&b, SCMP_ACT_ALLOW, *name, NULL, 0);
    for (const char *const *name = ipc_calls; *name && has_namespaces(&b); name++)
        add_rule(&b, SCMP_ACT_ALLOW, *name, NULL, 0);
    for (const char *const *name = forbidden_calls; *name; name++)
        add_rule(&b, SCMP_ACT_ERRNO(EPERM), *name, NULL, 0);
    for (const struct mediated_call *call = mediated_calls; call->name; call++)
        add_mediated(&b, call);
    add_conditional(&b);

    SCOPED(drop_fd) int file = memfd_create("filter", MFD_CLOEXEC);
    if (!b.error)
        b.error = file < 0 ? -errno : seccomp_export_bpf(b.context, file);
    seccomp_release(b.context);
    errno = -b.error;
    if (b.error || lseek(file, 0, SEEK_SET) < 0 ||
        !read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter), program))
        return err_set(e, "compile the seccomp filter: %m");
    return true;
}
