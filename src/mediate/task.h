/* task.h: what /proc says about a thread of the workload. `proc` is the monitor's /proc, and ids
 * are the monitor's unless they are called inner. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct task {
    pid_t process, parent, tracer;
    pid_t inner_process, inner_thread; /* As the sandbox numbers them. */
    mode_t umask;
    bool signal_for_thread; /* One that is not blocked is pending for this thread. */
    uint64_t signals;       /* Those, and the ones pending for any thread of its process. */
    uint64_t unheeded;      /* The signals that it blocks or ignores. */
    bool single_threaded;
};

static inline uint64_t signal_bit(int signal) {
    return UINT64_C(1) << (signal - 1);
}

MUST_USE bool task_read(int proc, pid_t tid, struct task *out);

struct task_stat {
    char state;
    pid_t parent, group, session;
    dev_t terminal;
    uint64_t started; /* In clock ticks since boot. */
    int wait_status;  /* Of a zombie. */
    bool shows_all;   /* If not, the kernel may have put 0 for `wait_status`. */
};

MUST_USE bool task_read_stat(int proc, pid_t tid, struct task_stat *out);

/* By job control, and not by a tracer. */
bool task_is_stopped(int proc, pid_t tid);
bool task_has_stopped_thread(int proc, pid_t pid);

/* A member of the process group: 0 if there is none, -1 if /proc cannot be listed. */
pid_t task_find_in_group(int proc, pid_t group);

/* For a process with one thread, which is stopped. True if that cannot be told. */
bool task_may_have_children(int proc, pid_t pid);

/* Whether every number below its limit is in use. False if that cannot be told. */
bool task_is_out_of_descriptors(int proc, pid_t tid);

/* A pidfd of the thread itself, or -1. Linux has these from 6.9. */
MUST_USE int task_own_pidfd(pid_t tid);

/* A pidfd through which the thread's descriptors can be reached, or -1. */
MUST_USE int task_pidfd(int proc, pid_t tid);

/* Whether pidfd_getfd is allowed at all. Containers withhold it. */
bool task_can_take_descriptors(void);

/* The flags of a descriptor, given its entry under fdinfo, relative to `dir`. It may have been
 * replaced since `object` was opened through it: O_PATH unless the entry describes that object. */
int task_descriptor_flags(int proc, int dir, const char *entry, int object);

/* The number in a canonical path at or below /proc/NUMBER, or 0. *entry is what follows it. */
pid_t task_of_proc_path(const char *path, const char **entry);

/* "TID/NAME", relative to `proc`. */
struct task_entry {
    char text[64];
};

struct task_entry task_entry(pid_t tid, const char *name);
struct task_entry task_descriptor_entry(pid_t tid, int fd); /* Or for AT_FDCWD. */
