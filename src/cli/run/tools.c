#include "cli/run/tools.h"

#include "base/io.h"
#include "base/lock.h"
#include "gateway/capture/offer.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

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
    struct layout layout;
    struct sandbox sandbox;
    struct mediator *mediator;
};

static bool start(struct run *r, struct err *e) {
    struct box *b = r->tools->box;
    struct tool_launch *l = r->launch;
    r->process = *l->tool;
    r->process.workspace = l->cwd;
    layout_build(&r->layout, b->config, &r->process, b->private_dir);
    const char *origin = arena_format(&l->arena, "tool.%s", l->tool->tool);
    struct sandbox_options options = b->options;
    options.direct_network = r->process.direct_network;
    options.streams = l->streams;
    if (!sandbox_start(&r->sandbox, &r->layout, &options, e) || !sandbox_await(&r->sandbox, e) ||
        (!options.direct_network && !entrance_offer(&b->gateway, origin, r->sandbox.ways_out, e)))
        return false;

    return sandbox_launch(&r->sandbox, &r->process, l->argv,
                          environment_build(&l->arena, &r->process, &b->settings), l->umask, e) &&
           (r->mediator = mediator_start_beside(b->mediator, &r->process, &r->sandbox, e));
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
    sandbox_signal(&r->sandbox, harmless_form(number));
    return true;
}

/* A tool whose relay was killed is killed too, as the program itself would have been. */
static bool supervise(struct run *r, int *wait_status, struct err *e) {
    struct pollfd sources[] = {
        { r->sandbox.control, POLLIN, 0 },
        { r->launch->relay, POLLIN, 0 },
        { r->tools->stop, POLLIN, 0 },
    };
    *wait_status = W_EXITCODE(0, SIGKILL);
    for (;;) {
        if (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) < 0)
            return err_set(e, "wait for it: %m");
        if (!sources[0].revents) {
            if (sources[2].revents || !relay_signal(r))
                return true;
            continue;
        }
        int status = 0;
        enum sandbox_event event = sandbox_next_event(&r->sandbox, &status, e);
        if (event == SANDBOX_EXITED)
            *wait_status = status;
        if (event == SANDBOX_FAILED || event == SANDBOX_GONE)
            return event == SANDBOX_GONE;
    }
}

/* The status is in history before the relay can exit, and so before its parent's next launch. */
static void finish(struct tools *t, struct tool_launch *l, int wait_status,
                   const struct err *failure) {
    if (failure) {
        SCOPED(drop_str)
        char *text = xformat("cannot run [tool.%s]: %s", l->tool->tool, failure->msg);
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
    bool ran = start(r, &e);
    /* Whoever reads the tool's output must see it end when the tool closes it. */
    drop_fd(&r->launch->streams[STDIN_FILENO]);
    drop_fd(&r->launch->streams[STDOUT_FILENO]);
    ran = ran && supervise(r, &wait_status, &e);
    sandbox_kill(&r->sandbox);
    entrance_retire(r->sandbox.ways_out);
    if (r->mediator)
        mediator_stop(r->mediator);
    finish(t, r->launch, wait_status, ran ? NULL : &e);
    sandbox_close(&r->sandbox);
    layout_free(&r->layout);
    free(r);
    leave(t);
    return NULL;
}

static bool enter(struct tools *t, struct err *e) {
    LOCKED(&t->mutex);
    if (t->stopping)
        return err_set(e, "the box is ending");
    if (t->running == TOOLS_RUNNING_MAX)
        return err_set(e, "%d tools are running already, which is the limit", TOOLS_RUNNING_MAX);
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
    *r = (struct run){ tools, .launch = launch };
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
