#include "cli/run/tools.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "cli/run/brokerage.h"
#include "gateway/capture/offer.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

enum { PARTING_MS = 1000 };

struct tools {
    struct box *box;
    int stop; /* Readable once the box is ending. */
    pthread_mutex_t mutex;
    pthread_cond_t idle;
    size_t running;
    bool stopping;
};

struct run {
    struct tools *tools;
    struct tool_launch *launch;
    struct process_config process;
    struct sandbox sandbox;
    struct mediator *mediator;
    struct brokerage brokerage; /* Of a server. A tool's holds no descriptor. */
    bool asked_to_end;
};

static bool contain(struct run *r, const int *streams, struct err *e) {
    struct box *b = r->tools->box;
    struct tool_launch *l = r->launch;
    r->process = *l->tool;
    r->process.workspace = l->cwd;
    struct sandbox_options options = b->options;
    options.direct_network = r->process.direct_network;
    options.streams = streams;
    if (!sandbox_start(&r->sandbox, b->config, &r->process, &options, e) ||
        !sandbox_await(&r->sandbox, e) ||
        (!options.direct_network &&
         !entrance_offer(&b->gateway, l->tool->table, r->sandbox.ways_out, e)))
        return false;
    if (options.isolation == ISOLATION_AUTO) { /* With no agent, servers start one at a time. */
        b->options.isolation = r->sandbox.options.isolation;
        box_disclose_isolation(b, &r->sandbox);
    }

    return sandbox_launch(&r->sandbox, l->argv,
                          environment_build(&l->arena, &r->sandbox, &b->settings), l->umask, e) &&
           (r->mediator = mediator_start_beside(b->mediator, &r->process, &r->sandbox, e));
}

/* Whoever reads its output must see that end when it closes it, so no copy is kept. */
static bool start(struct run *r, struct err *e) {
    struct tool_launch *l = r->launch;
    bool serves = l->tool->is_server;
    int *streams = serves ? r->brokerage.streams : l->streams;
    bool started =
        (!serves || brokerage_start(&r->brokerage, r->tools->box, l, e)) && contain(r, streams, e);
    for (int fd = 0; fd <= (serves ? STDERR_FILENO : STDOUT_FILENO); fd++)
        drop_fd(&streams[fd]);
    return started;
}

/* Some runtimes answer SIGUSR1 by opening a debugger, or SIGQUIT by printing their memory. So a
 * tool gets only what asks it to end, pause or redraw. Whatever else would end a program kills it.
 */
static int harmless_form(int signal) {
    static const int passed[] = { SIGINT, SIGTERM, SIGHUP, SIGSTOP, SIGCONT, SIGWINCH };
    for (size_t i = 0; i < COUNT(passed); i++)
        if (signal == passed[i])
            return signal;
    return signal == SIGCHLD || signal == SIGURG ? 0 : SIGKILL;
}

/* False once the relay has gone. */
static bool relay_signal(struct run *r) {
    int number;
    if (message_receive(r->launch->relay, &number, sizeof number, NULL) != sizeof number)
        return false;
    number = harmless_form(number);
    r->asked_to_end |=
        number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGKILL;
    if (r->asked_to_end && r->brokerage.control >= 0) /* See mcp/broker/broker.h. */
        shutdown(r->brokerage.control, SHUT_WR);
    if (r->sandbox.control >= 0)
        sandbox_signal(&r->sandbox, number);
    return true;
}

enum woken { WOKEN_BY_OTHER, WOKEN_BY_SANDBOX, WOKEN_TO_STOP };

/* Waits once, and deals with all but the sandbox. `sandbox` is its control socket, or -1. */
static enum woken attend(struct run *r, int sandbox, int64_t until_ms) {
    struct brokerage *k = &r->brokerage;
    struct pollfd sources[] = {
        { sandbox, POLLIN, 0 },    { r->launch->relay, POLLIN, 0 }, { r->tools->stop, POLLIN, 0 },
        { k->control, POLLIN, 0 }, { k->errors, POLLIN, 0 },
    };
    int64_t left = until_ms - monotonic_ms();
    if (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources),
                                !until_ms  ? -1
                                : left > 0 ? (int)left
                                           : 0)) < 0)
        return WOKEN_TO_STOP;
    if (sources[4].revents)
        brokerage_copy_log(k);
    if (sources[3].revents)
        brokerage_hear(k);
    if (sources[0].revents)
        return WOKEN_BY_SANDBOX;
    return sources[2].revents || (sources[1].revents && !relay_signal(r)) ? WOKEN_TO_STOP
                                                                          : WOKEN_BY_OTHER;
}

/* A tool whose relay was killed is killed too, as the program itself would have been. */
static bool supervise(struct run *r, int *wait_status, struct err *e) {
    *wait_status = W_EXITCODE(0, SIGKILL);
    for (int64_t *end_ms = &r->brokerage.end_ms;;) {
        enum woken woken = attend(r, r->sandbox.control, *end_ms);
        if (woken == WOKEN_TO_STOP)
            return r->asked_to_end = true;
        if (*end_ms && monotonic_ms() >= *end_ms) {
            sandbox_end(&r->sandbox);
            *end_ms = 0;
        }
        if (woken != WOKEN_BY_SANDBOX)
            continue;
        int status = 0;
        enum sandbox_event event = sandbox_next_event(&r->sandbox, &status, e);
        if (event == SANDBOX_EXITED)
            *wait_status = status;
        if (event == SANDBOX_FAILED || event == SANDBOX_GONE)
            return event == SANDBOX_GONE;
    }
}

/* The broker still has the last replies to pass on, and the calls that were open to fail. A harness
 * that has asked for the end may no longer be reading them. */
static void part_with_broker(struct run *r, int wait_status, const struct err *failure) {
    struct brokerage *k = &r->brokerage;
    if (failure) {
        brokerage_log(k, failure->msg);
    } else if (wait_status && !r->asked_to_end && !k->gave_up && !k->failed) {
        SCOPED(drop_str) char *what = xformat("exited with status %d", shell_status(wait_status));
        brokerage_tell(k, what);
    }
    for (int64_t until = 0; k->control >= 0 && (!until || monotonic_ms() < until);) {
        if (r->asked_to_end && !until)
            until = monotonic_ms() + PARTING_MS;
        if (attend(r, -1, until) == WOKEN_TO_STOP)
            break;
    }
    brokerage_stop(k);
}

/* The status is in history before the relay can exit, and so before its parent's next launch. */
static void finish(struct tools *t, struct tool_launch *l, int wait_status,
                   const struct err *failure) {
    if (failure) {
        SCOPED(drop_str)
        char *text = xformat("cannot run [%s]: %s", l->tool->table, failure->msg);
        denials_tell(t->box->denials, slice_of(text), l->streams[STDERR_FILENO]);
        wait_status = W_EXITCODE(UNABLE_TO_START, 0);
    }
    policy_report(t->box->policy, l->permit,
                  (struct outcome){ OUTCOME_COMPLETED, .status = shell_status(wait_status) });
    bool told = message_send(l->relay, &wait_status, sizeof wait_status, NULL, 0);
    (void)told; /* Otherwise the relay has gone. */
    tool_launch_free(l);
}

static void leave(struct tools *t) {
    LOCKED(&t->mutex);
    t->running--;
    pthread_cond_signal(&t->idle);
}

/* The sandbox dies with this thread. */
static void *run_tool(void *argument) {
    struct run *r = argument;
    struct tools *t = r->tools;
    struct err e;
    int wait_status = 0;
    bool ran = start(r, &e) && supervise(r, &wait_status, &e);
    sandbox_kill(&r->sandbox);
    entrance_retire(r->sandbox.ways_out);
    if (r->mediator)
        mediator_stop(r->mediator);
    if (r->launch->tool->is_server)
        part_with_broker(r, wait_status, ran ? NULL : &e);
    if (t->box->config->gateway.surveys) /* What counts is the list, and not how the server ends. */
        wait_status = W_EXITCODE(!r->brokerage.done, 0);
    finish(t, r->launch, wait_status, ran ? NULL : &e);
    sandbox_close(&r->sandbox);
    free(r);
    leave(t);
    return NULL;
}

static bool enter(struct tools *t, struct err *e) {
    LOCKED(&t->mutex);
    if (t->stopping)
        return err_set(e, "the box is ending");
    if (t->running == TOOLS_RUNNING_MAX)
        return err_set(e, "%d tools and MCP servers are running already, which is the limit",
                       TOOLS_RUNNING_MAX);
    t->running++;
    return true;
}

void tools_start(void *tools, struct tool_launch *launch) {
    struct err e;
    if (!enter(tools, &e)) {
        finish(tools, launch, 0, &e);
        return;
    }
    struct run *r = xcalloc(1, sizeof *r);
    *r = (struct run){ tools, .launch = launch, .sandbox = sandbox_none(),
                       .brokerage = { .control = -1, .errors = -1 } };
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, run_tool, r)) == 0) {
        pthread_detach(thread);
        return;
    }
    err_format(&e, "start a thread: %m");
    finish(tools, launch, 0, &e);
    free(r);
    leave(tools);
}

struct tools *tools_new(struct box *b, struct err *e) {
    int stop = eventfd(0, EFD_CLOEXEC);
    if (stop < 0) {
        err_format(e, "prepare for tools: %m");
        return NULL;
    }
    struct tools *t = xcalloc(1, sizeof *t);
    *t = (struct tools){ b, stop, PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER };
    return t;
}

void tools_stop(struct tools *t) {
    LOCKED(&t->mutex);
    t->stopping = true;
    eventfd_write(t->stop, 1);
    while (t->running)
        pthread_cond_wait(&t->idle, &t->mutex);
}

void tools_free(struct tools *t) {
    if (t)
        drop_fd(&t->stop);
    free(t);
}
