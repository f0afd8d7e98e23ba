/* state.h: what the threads that serve one sandbox share. Private to this folder. */
#pragma once

#include "mediate/mediator.h"
#include "sandbox/syscalls.h"

#include <pthread.h>

enum { CALL_NUMBERS = 1024 };

struct root_link {
    const char *path;
    struct slice text;
};

struct mediator {
    const struct config *config;
    const struct process_config *process;
    struct sandbox *sandbox;
    struct policy *policy;
    struct denials *denials;
    const struct mediated_call *by_number[CALL_NUMBERS];
    struct arena arena;
    struct strings search_dirs; /* The configured PATH, canonical. */
    struct root_link *root_links;
    size_t root_link_count;
    int proc;    /* The monitor's /proc, where callers have the ids that notifications give. */
    int own_fds; /* /proc/self/fd */
    bool wakes_in_place;

    /* Every change that any of a box's sandboxes makes to the directory tree comes through here. An
     * operation holds this shared from resolving its paths until it has pinned or changed its
     * object; one that gives a file another name, or needs names to stand still, holds it alone.
     * Nobody waits for a lease with it held. */
    pthread_rwlock_t *tree, own_tree;

    struct tool_host tool_host;
    _Atomic uint64_t launches_begun, launches_ended; /* Calls to execve, successful or not. */
    struct pool *pool;
    struct loans *loans;
    struct guards *guards;
    struct veil *veil; /* Null with namespaces. */
    struct public_dirs *public_dirs;
    struct bound_sockets *bound_sockets;
    struct peers *peers;
    struct loopback *loopback;   /* Null unless it stands in for a network namespace. */
    struct processes *processes; /* The agent's mediator owns this, and the tree's lock. */
};

/* As the sandbox's /proc numbers it. */
static inline pid_t mediator_inner_init(const struct mediator *m) {
    return m->veil ? m->sandbox->init_pid : 1;
}

static inline void drop_lock(pthread_rwlock_t **lock) {
    if (*lock)
        pthread_rwlock_unlock(*lock);
    *lock = NULL;
}

/* For SCOPED(drop_lock). */
static inline pthread_rwlock_t *tree_share(struct mediator *m) {
    pthread_rwlock_rdlock(m->tree);
    return m->tree;
}

static inline pthread_rwlock_t *tree_freeze(struct mediator *m) {
    pthread_rwlock_wrlock(m->tree);
    return m->tree;
}
