/* syscalls.h: every system call that a workload may make, and how each is treated. The seccomp
 * filter and the mediator's dispatch are both built from these tables. A call that is in none of
 * them fails with ENOSYS, which programs take for an older kernel. */
#pragma once

#include "base/base.h"

enum call_kind {
    CALL_OPEN,
    CALL_MKDIR,
    CALL_MKNOD,
    CALL_SYMLINK,
    CALL_LINK,
    CALL_UNLINK,
    CALL_RENAME,
    CALL_TRUNCATE,
    CALL_CHMOD,
    CALL_CHOWN,
    CALL_UTIME,
    CALL_UTIMES,
    CALL_UTIMENS,
    CALL_SETXATTR,
    CALL_REMOVEXATTR,
    CALL_WATCH,
    CALL_FLOCK,
    CALL_FCNTL,
    CALL_IOCTL,
    CALL_CONNECT,
    CALL_BIND,
    CALL_PEER_NAME,
    CALL_EXEC,
    CALL_EXIT,
    CALL_RELAY,
    CALL_TUNE,

    /* The rest are allowed as they are where there are namespaces. */
    CALL_WITHOUT_NAMESPACES,
    CALL_PRIORITY = CALL_WITHOUT_NAMESPACES,
    CALL_JOIN_GROUP,

    /* And the rest also in a sandbox that has the machine's network. */
    CALL_WITHOUT_NETWORK,
    CALL_SOCKET = CALL_WITHOUT_NETWORK,
    CALL_LISTEN,
    CALL_ACCEPT,
    CALL_OWN_NAME,
    CALL_GET_OPTION,
    CALL_SET_OPTION,
    CALL_SEND_TO,
    CALL_RECEIVE_FROM,
    CALL_RECEIVE_MESSAGE,
    CALL_KINDS
};

/* `shape` has a letter per argument, so that one handler serves a call's every variant:
 *   d p   a directory descriptor, and a path      D P   the same for a second name
 *   h     a descriptor that is itself the file    f     flags, to which `flags` is added
 *   .     any other value, kept in order */
struct mediated_call {
    const char *name;
    enum call_kind kind;
    const char *shape;
    int flags;
};

/* A run of values of one argument that gets one answer; an error of 0 allows. */
struct value_range {
    uint32_t first, last;
    int error;
};

/* Each table ends in a null name, or in a range whose `last` is 0. */
extern const struct mediated_call mediated_calls[];
extern const char *const allowed_calls[];
extern const char *const ipc_calls[];             /* Allowed only in an IPC namespace. */
extern const char *const forbidden_calls[];       /* EPERM */
extern const struct value_range ioctl_requests[]; /* By type and number; others get ENOTTY. */
