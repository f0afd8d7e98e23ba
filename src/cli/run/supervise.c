/* The monitor's main thread while the agent runs. The mediator has threads of its own. */
#include "cli/run/box.h"

#include "base/clock.h"
#include "cli/run/tools.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* DRAIN_MS is how long a request that was sent as the agent ended may take to get its status. */
enum { TICK_MS = 500, DRAIN_MS = 2000 };

enum { ON_SIGNAL, ON_SANDBOX, ON_CHANNEL, ON_EXITS, SOURCES };

struct watch {
    struct box *box;
    struct pollfd sources[SOURCES];
    int *wait_status;
    bool exited;
    int64_t drain_until; /* 0 while the sandbox has a process. */
};

static void relay_signal(struct box *b) {
    struct signalfd_siginfo info;
    if (read(b->signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT)
        sandbox_signal(&b->sandbox, (int)info.ssi_signo);
    else
        sandbox_end(&b->sandbox);
}

static bool hear_sandbox(struct watch *w, struct err *e) {
    struct box *b = w->box;
    int status = 0;
    switch (sandbox_next_event(&b->sandbox, &status, e)) {
    case SANDBOX_STOPPED:
        if (terminal_suspend(&b->terminal, b->sandbox.agent))
            sandbox_signal(&b->sandbox, SIGCONT);
        return true;
    case SANDBOX_EXITED:
        w->exited = true;
        *w->wait_status = status;
        terminal_reclaim(&b->terminal, WIFSIGNALED(status));
        return true;
    case SANDBOX_GONE:
        sandbox_kill(&b->sandbox);
        tools_stop(b->tools);
        gateway_drain(&b->gateway);
        w->sources[ON_SANDBOX].fd = -1;
        w->drain_until = monotonic_ms() + DRAIN_MS;
        return w->exited;
    default:
        return false;
    }
}

static bool hear_gateway(struct watch *w, struct err *e) {
    enum channel_state state = channel_server_step(w->box->channel, e);
    if (state == CHANNEL_BROKEN)
        return err_wrap(e, "the gateway failed, so the agent was stopped");
    if (state == CHANNEL_CLOSED && !w->drain_until)
        return err_set(e, "the gateway ended unexpectedly, so the agent was stopped");
    if (state == CHANNEL_CLOSED)
        w->drain_until = monotonic_ms();
    return true;
}

bool box_supervise(struct box *b, int *wait_status, struct err *e) {
    struct watch w = {
        b,
        {
            [ON_SIGNAL] = { b->signals, POLLIN, 0 },
            [ON_SANDBOX] = { b->sandbox.control, POLLIN, 0 },
            [ON_CHANNEL] = { b->gateway.channel, POLLIN, 0 },
            [ON_EXITS] = { mediator_exits_fd(b->mediator), POLLIN, 0 },
        },
        .wait_status = wait_status,
    };
    for (int64_t tick_at = monotonic_ms() + TICK_MS;;) {
        int64_t now = monotonic_ms();
        bool over = w.drain_until && now >= w.drain_until;
        if (over || now >= tick_at) {
            if (!policy_tick(b->policy, e))
                return err_wrap(e, "the agent was stopped");
            if (over)
                return true;
            tick_at = now + TICK_MS;
        }
        if (TEMP_FAILURE_RETRY(poll(w.sources, SOURCES, (int)(tick_at - now))) < 0)
            return err_set(e, "wait for the box: %m");
        if (w.sources[ON_SIGNAL].revents)
            relay_signal(b);
        if (w.sources[ON_EXITS].revents)
            mediator_collect_exits(b->mediator);
        if ((w.sources[ON_CHANNEL].revents && !hear_gateway(&w, e)) ||
            (w.sources[ON_SANDBOX].revents && !hear_sandbox(&w, e)))
            return false;
    }
}
