#include "sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <sys/resource.h>

/* A name that this architecture lacks is skipped. src/filters adds the calls that depend on an
 * argument: clone, fcntl, prctl, seccomp, socket, socketpair and unshare. */

/* clang-format off */
const struct mediated_call mediated_calls[] = {
    { "openat",            CALL_OPEN,        "dpf.",  0 },
    { "open",              CALL_OPEN,        "pf.",   0 },
    { "creat",             CALL_OPEN,        "p.",    O_CREAT | O_WRONLY | O_TRUNC },
    { "mkdirat",           CALL_MKDIR,       "dp.",   0 },
    { "mkdir",             CALL_MKDIR,       "p.",    0 },
    { "mknodat",           CALL_MKNOD,       "dp..",  0 },
    { "mknod",             CALL_MKNOD,       "p..",   0 },
    { "symlinkat",         CALL_SYMLINK,     ".dp",   0 },
    { "symlink",           CALL_SYMLINK,     ".p",    0 },
    { "linkat",            CALL_LINK,        "dpDPf", 0 },
    { "link",              CALL_LINK,        "pP",    0 },
    { "unlinkat",          CALL_UNLINK,      "dpf",   0 },
    { "unlink",            CALL_UNLINK,      "p",     0 },
    { "rmdir",             CALL_UNLINK,      "p",     AT_REMOVEDIR },
    { "renameat2",         CALL_RENAME,      "dpDPf", 0 },
    { "renameat",          CALL_RENAME,      "dpDP",  0 },
    { "rename",            CALL_RENAME,      "pP",    0 },
    { "truncate",          CALL_TRUNCATE,    "p.",    0 },
    { "fchmodat2",         CALL_CHMOD,       "dp.f",  0 },
    { "fchmodat",          CALL_CHMOD,       "dp.",   0 },
    { "chmod",             CALL_CHMOD,       "p.",    0 },
    { "fchmod",            CALL_CHMOD,       "h.",    0 },
    { "fchownat",          CALL_CHOWN,       "dp..f", 0 },
    { "chown",             CALL_CHOWN,       "p..",   0 },
    { "lchown",            CALL_CHOWN,       "p..",   AT_SYMLINK_NOFOLLOW },
    { "fchown",            CALL_CHOWN,       "h..",   0 },
    { "utimensat",         CALL_UTIMENS,     "dp.f",  0 },
    { "futimesat",         CALL_UTIMES,      "dp.",   0 },
    { "utimes",            CALL_UTIMES,      "p.",    0 },
    { "utime",             CALL_UTIME,       "p.",    0 },
    { "setxattr",          CALL_SETXATTR,    "p....", 0 },
    { "lsetxattr",         CALL_SETXATTR,    "p....", AT_SYMLINK_NOFOLLOW },
    { "fsetxattr",         CALL_SETXATTR,    "h....", 0 },
    { "removexattr",       CALL_REMOVEXATTR, "p.",    0 },
    { "lremovexattr",      CALL_REMOVEXATTR, "p.",    AT_SYMLINK_NOFOLLOW },
    { "fremovexattr",      CALL_REMOVEXATTR, "h.",    0 },
    { "inotify_add_watch", CALL_WATCH,       ".p.",   0 },
    { "flock",             CALL_FLOCK,       "",      0 }, /* But for LOCK_UN. */
    { "fcntl",             CALL_FCNTL,       "...",   0 }, /* Only OFD locks, and O_ASYNC. */
    { "ioctl",             CALL_IOCTL,       "...",   0 }, /* Only FIOASYNC and TIOCSPGRP. */
    { "connect",           CALL_CONNECT,     "...",   0 },
    { "bind",              CALL_BIND,        "...",   0 },
    { "getpeername",       CALL_PEER_NAME,   "...",   0 },
    { "execveat",          CALL_EXEC,        "dp..f", 0 },
    { "execve",            CALL_EXEC,        "p..",   0 },
    { "remap_file_pages",  CALL_RELAY,       "",      0 }, /* Borrowed: see mediate/tools.h. */
    { "exit_group",        CALL_EXIT,        ".",     0 }, /* Only where pidfds give no status. */

    { "prlimit64",          CALL_TUNE,       ".",     0 },
    { "sched_setaffinity",  CALL_TUNE,       ".",     0 },
    { "sched_setparam",     CALL_TUNE,       ".",     0 },
    { "sched_setscheduler", CALL_TUNE,       ".",     0 },
    { "sched_setattr",      CALL_TUNE,       ".",     0 },
    { "setpriority",        CALL_PRIORITY,   "..",    PRIO_PROCESS },
    { "ioprio_set",         CALL_PRIORITY,   "..",    IOPRIO_WHO_PROCESS },
    { "setpgid",            CALL_JOIN_GROUP, "..",    0 },

    { "socket",      CALL_SOCKET,          ".f.",    0 },
    { "listen",      CALL_LISTEN,          "..",     0 },
    { "accept4",     CALL_ACCEPT,          "...f",   0 },
    { "accept",      CALL_ACCEPT,          "...",    0 },
    { "getsockname", CALL_OWN_NAME,        "...",    0 },
    { "getsockopt",  CALL_GET_OPTION,      ".....",  0 },
    { "setsockopt",  CALL_SET_OPTION,      ".....",  0 },
    { "sendto",      CALL_SEND_TO,         "...f..", 0 },
    { "recvfrom",    CALL_RECEIVE_FROM,    "...f..", 0 },
    { "recvmsg",     CALL_RECEIVE_MESSAGE, "..f",    0 },
    { 0 },
};

const char *const allowed_calls[] = {
    /* Descriptors, whose files were decided when they were opened. */
    "read", "write", "readv", "writev", "pread64", "pwrite64", "preadv", "pwritev", "preadv2",
    "pwritev2", "lseek", "close", "close_range", "dup", "dup2", "dup3", "fsync",
    "fdatasync", "sync", "syncfs", "sync_file_range", "ftruncate", "fallocate", "fadvise64",
    "readahead", "getdents", "getdents64", "sendfile", "splice", "tee", "vmsplice",
    "copy_file_range", "pipe", "pipe2", "memfd_create", "io_setup", "io_destroy", "io_submit",
    "io_cancel", "io_getevents", "io_pgetevents",
    /* Metadata, which is not decided. */
    "stat", "lstat", "fstat", "newfstatat", "statx", "statfs", "fstatfs", "access", "faccessat",
    "faccessat2", "readlink", "readlinkat", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
    "llistxattr", "flistxattr", "chdir", "fchdir", "getcwd", "umask",
    /* Memory. */
    "brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "msync", "mincore", "mlock", "mlock2",
    "munlock", "mlockall", "munlockall", "membarrier", "mseal", "mbind", "get_mempolicy",
    "set_mempolicy", "pkey_alloc", "pkey_free", "pkey_mprotect", "map_shadow_stack",
    /* Waiting, and time. */
    "futex", "futex_waitv", "poll", "ppoll", "select", "pselect6", "epoll_create", "epoll_create1",
    "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2", "eventfd", "eventfd2", "inotify_init",
    "inotify_init1", "inotify_rm_watch", "nanosleep", "clock_nanosleep", "clock_gettime",
    "clock_getres", "gettimeofday", "time", "times", "alarm", "pause", "getitimer", "setitimer",
    "timer_create", "timer_delete", "timer_settime", "timer_gettime", "timer_getoverrun",
    "timerfd_create", "timerfd_settime", "timerfd_gettime", "restart_syscall",
    /* Processes and signals, which Landlock and any pid namespace keep inside the sandbox. */
    "fork", "vfork", "exit", "wait4", "waitid", "getpid", "getppid", "gettid", "getpgid", "getpgrp",
    "getsid", "setsid", "kill", "tkill", "tgkill", "rt_sigaction", "rt_sigprocmask",
    "rt_sigreturn", "rt_sigpending", "rt_sigsuspend", "rt_sigtimedwait", "rt_sigqueueinfo",
    "rt_tgsigqueueinfo", "sigaltstack", "signalfd", "signalfd4", "pidfd_open", "pidfd_send_signal",
    "pidfd_getfd", "ptrace", "process_vm_readv", "process_vm_writev", "kcmp", "arch_prctl",
    "personality", "set_tid_address", "set_robust_list", "get_robust_list", "rseq",
    /* Identity and resources. The workload has one user, one group and no capabilities. */
    "getuid", "geteuid", "getresuid", "getgid", "getegid", "getresgid", "getgroups", "setuid",
    "setreuid", "setresuid", "setfsuid", "setgid", "setregid", "setresgid", "setfsgid", "setgroups",
    "capget", "capset", "getrlimit", "setrlimit", "getrusage", "getpriority", "ioprio_get",
    "sched_yield", "sched_getaffinity", "sched_getparam", "sched_getscheduler", "sched_getattr",
    "sched_get_priority_max", "sched_get_priority_min", "sched_rr_get_interval", "getcpu", "uname",
    "sysinfo", "getrandom",
    /* Sockets, which were contained when they were made, bound and connected. */
    "shutdown", "sendmsg", "sendmmsg", "recvmmsg",
    NULL,
};

const char *const ipc_calls[] = {
    "shmget", "shmat", "shmdt", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget",
    "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink", "mq_timedsend", "mq_timedreceive",
    "mq_notify", "mq_getsetattr",
    NULL,
};

/* A nested sandbox would give paths a meaning that the mediator does not share. */
const char *const forbidden_calls[] = {
    "setns", "chroot", "pivot_root", "mount", "umount2", "open_tree", "move_mount",
    "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr", "sethostname", "setdomainname",
    NULL,
};

/* Filesystems' own requests are left out: many change a file, or copy a whole subvolume, through a
 * descriptor that was opened only for reading. */
const struct value_range ioctl_requests[] = {
    { 0x5400, 0x540f, 0 },     /* Terminal modes and queues. */
    { 0x5410, 0x5410, 0 },     /* TIOCSPGRP, which the filter may pass to the mediator. */
    { 0x5411, 0x5411, 0 },     /* TIOCOUTQ */
    { 0x5412, 0x5412, EPERM }, /* TIOCSTI would type into the operator's shell. */
    { 0x5413, 0x541b, 0 },     /* Window size, FIONREAD. */
    { 0x541c, 0x541f, EPERM }, /* TIOCLINUX pastes; TIOCCONS takes the console. */
    { 0x5420, 0x5422, 0 },     /* TIOCPKT, FIONBIO, TIOCNOTTY. */
    { 0x5423, 0x5423, EPERM }, /* TIOCSETD loads line disciplines. */
    { 0x5424, 0x5451, 0 },     /* termios2, pseudo-terminals, FIOCLEX. */
    { 0x5452, 0x5452, 0 },     /* FIOASYNC, which the filter passes to the mediator. */
    { 0x5453, 0x547f, 0 },     /* Serial lines. */
    { 0x581f, 0x581f, 0 },     /* FS_IOC_FSGETXATTR */
    { 0x6601, 0x6601, 0 },     /* FS_IOC_GETFLAGS */
    { 0x660b, 0x660b, 0 },     /* FS_IOC_FIEMAP */
    { 0x8900, 0x89ff, 0 },     /* Sockets and interfaces. */
    { 0x9409, 0x9409, 0 },     /* FICLONE, which needs a descriptor open for writing. */
    { 0x940d, 0x940d, 0 },     /* FICLONERANGE */
    { 0 },
};
/* clang-format on */
