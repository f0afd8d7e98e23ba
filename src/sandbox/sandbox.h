/* sandbox.h: the monitor's handle on one sandbox: an init and a workload, in new user, mount, pid,
 * network, IPC, UTS and cgroup namespaces or else under a warden. The steps come in the order
 * declared here. If one fails, nothing has run. */
#pragma once

#include "config/capture.h"
#include "sandbox/layout.h"
#include "sandbox/limits.h"
#include "sandbox/limits_meter.h"

#include <sys/un.h>

/* The monitor starts init by executing itself under this argv[0]. */
#define SANDBOX_PROCESS_NAME "box-init"
int sandbox_init_main(void);

#define WEAKER_WITHOUT_NAMESPACES \
    "the agent can stat any file, and list process numbers and the directories above its own; " \
    "its scratch space is $TMPDIR, on disk, and not /tmp; it has no System V IPC, and no UDP but " \
    "DNS"

struct sandbox_options {
    enum isolation isolation;
    bool notify_exit;    /* Hand exit_group to the mediator. */
    bool direct_network; /* Stay in the machine's network, with no way to the gateway. */
    const int *streams;  /* Three, and no controlling terminal; or null for the monitor's own. */
    struct limits limits;
    struct meter *meter; /* Null, or where the sandbox is counted while it lives. */
};

struct sandbox {
    const struct config *config;
    const struct process_config *process;
    struct sandbox_options options; /* Once it is built, `isolation` is the one that it has. */
    bool lacks_namespaces;          /* They were tried, and cannot be used here. */
    struct err why_not;             /* If so. */

    struct layout layout;
    int init;    /* A pidfd: of init, or of the warden if there is one. */
    int control; /* Readable when sandbox_next_event has something. */
    int binder;
    int root;               /* The sandbox's "/", as an O_PATH descriptor. */
    int ways_out[WAYS_OUT]; /* For the gateway. None with direct_network. */
    uint64_t network;       /* The network namespace's cookie. */
    int calls;              /* The seccomp listener. */
    pid_t agent;            /* In the monitor's pid namespace; also its process group. */
    pid_t init_pid;
    dev_t console; /* The operator's terminal, if the workload has that; else 0. */
};

static inline bool sandbox_has_namespaces(const struct sandbox *s) {
    return s->options.isolation != ISOLATION_LANDLOCK;
}

struct sandbox sandbox_none(void); /* One that was never started, and can be closed. */

/* Starts init, and does not wait for it. The sandbox dies with the thread that made it. Borrows the
 * config, the process and any streams. Whether or not it succeeds, call sandbox_close. */
MUST_USE bool sandbox_spawn(struct sandbox *s, const struct config *c,
                            const struct process_config *process,
                            const struct sandbox_options *options, struct err *e);

/* Sends init the layout, whose files must exist by now, and does not wait either. */
MUST_USE bool sandbox_build(struct sandbox *s, struct err *e);

/* Both of those. */
MUST_USE bool sandbox_start(struct sandbox *s, const struct config *c,
                            const struct process_config *process,
                            const struct sandbox_options *options, struct err *e);

/* Waits for the mounts and the network. Under ISOLATION_AUTO, starts again without namespaces if
 * they cannot be used. Sets layout, root, ways_out and network. */
MUST_USE bool sandbox_await(struct sandbox *s, struct err *e);

/* Offers a port of the sandbox's loopback on the machine's, for as long as the sandbox lives. */
MUST_USE bool sandbox_publish(struct sandbox *s, uint16_t port, struct err *e);

/* The second sets calls and agent. The workload is then confined and waits, at its first execve,
 * for a mediator. */
MUST_USE bool sandbox_order_launch(struct sandbox *s, struct strings argv,
                                   struct strings environment, mode_t umask, struct err *e);
MUST_USE bool sandbox_await_launch(struct sandbox *s, struct err *e);

/* Both of those. */
MUST_USE bool sandbox_launch(struct sandbox *s, struct strings argv, struct strings environment,
                             mode_t umask, struct err *e);

enum sandbox_event {
    SANDBOX_FAILED,  /* With the cause in `e`. */
    SANDBOX_STOPPED, /* With the signal that suspended the agent. */
    SANDBOX_EXITED,  /* With the agent's wait status. What it left behind is being ended. */
    SANDBOX_GONE,
};

MUST_USE enum sandbox_event sandbox_next_event(struct sandbox *s, int *status, struct err *e);

/* A wait status as a shell reports it. */
int shell_status(int wait_status);

void sandbox_signal(struct sandbox *s, int signal); /* To the agent's process group. */
void sandbox_end(struct sandbox *s);                /* SIGTERM to all, then SIGKILL after 1 s. */

/* Has init bind a Unix socket, resolving a relative address from `directory`. Returns 0 or a
 * negative errno. One caller at a time. */
MUST_USE int sandbox_bind(struct sandbox *s, int socket, int directory,
                          const struct sockaddr_un *address, socklen_t length, mode_t umask);

void sandbox_kill(struct sandbox *s);  /* Returns once no process of the sandbox is left. */
void sandbox_close(struct sandbox *s); /* Also kills. */
