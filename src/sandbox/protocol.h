/* protocol.h: what the monitor and a sandbox's init say to each other. Private to this folder.
 *
 *   monitor                              init
 *   ORDER_BUILD + plan file     ->       mounts, loopback, drops its capabilities
 *                               <-       NOTE_BUILT + the root, a socket of its network
 *                               <-       NOTE_LISTENING + the ways out, if it has any
 *   ORDER_PUBLISH + listener    ->       (any number)
 *   ORDER_LAUNCH + plan file    ->       forks the workload, which confines itself
 *                               <-       NOTE_CONFINED + the seccomp listener (from the workload)
 *   ORDER_SIGNAL, ORDER_END     ->
 *                               <-       NOTE_STOPPED, NOTE_EXITED; NOTE_FAILED at any point
 *
 * A second socket carries bind_order and its answer, an errno. */
#pragma once

#include "base/err.h"
#include "sandbox/sandbox.h"

#include <sys/un.h>

enum { CONTROL_FD = 3, BINDER_FD = 4 };

struct order {
    enum { ORDER_BUILD, ORDER_PUBLISH, ORDER_LAUNCH, ORDER_SIGNAL, ORDER_END } kind;
    int signal;
    int port;
};

struct note {
    enum note_kind {
        NOTE_FAILED,
        NOTE_BUILT,
        NOTE_LISTENING,
        NOTE_CONFINED,
        NOTE_STOPPED,
        NOTE_EXITED
    } kind;
    int status;
    bool lacks_namespaces; /* It failed because they cannot be used here. */
    struct err cause;
};

/* Comes with the socket and the directory that a relative address starts from. */
struct bind_order {
    struct sockaddr_un address;
    socklen_t length;
    mode_t umask;
};

struct launch_plan {
    const char *program, *directory;
    struct strings argv, environment; /* Each is also followed by a null once read. */
    mode_t umask;
};

/* A writer gives a sealed file, or -1. A reader fills its result from the arena. */
MUST_USE int plan_write_layout(const struct layout *l, const struct sandbox_options *options);
MUST_USE bool plan_read_layout(int file, struct layout *l, struct sandbox_options *options);
MUST_USE int plan_write_launch(const struct launch_plan *plan);
MUST_USE bool plan_read_launch(int file, struct arena *a, struct launch_plan *plan);

/* These are init's. note_send dies if the monitor has gone. */
void note_send(enum note_kind kind, int status, const int *fds, size_t fd_count);
_Noreturn void note_failure(const struct err *cause, bool lacks_namespaces);
