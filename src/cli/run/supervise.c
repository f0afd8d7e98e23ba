/* The monitor's main thread while the agent runs. The mediator has threads of its own. */
#include "cli/run/box.h"

#include "base/clock.h"
#include "base/lookout.h"
#include "cli/control/server.h"
#include "cli/run/tools.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

/* DRAIN_MS is how long what was sent as the agent ended may take to arrive, and to get its status.
 */
enum { TICK_MS = 500, DRAIN_MS = 2000 };

/* Usage is measured every METER_MS, or less often if that would take over 1/METER_SHARE of the
 * time, in which this thread answers nobody. */
enum { METER_MS = 100, METER_SHARE = 5 };

enum { ON_SIGNAL, ON_SANDBOX, ON_CHANNEL, ON_EXITS, ON_CONTROL, SOURCES };

struct watch {
    struct box *box;
    struct pollfd sources[SOURCES];
    struct lookout lookout;
    int *wait_status;
    bool exited, overdue;
    int64_t meter_at;
    int64_t drain_until; /* 0 while the sandbox has a process. */
};

static void relay_signal(struct box *b) {
    struct signalfd_siginfo info;
    if (read(b->signals, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    switch (number) {
    case SIGTERM:
    case SIGHUP:
        sandbox_end(&b->sandbox);
        return;
    case SIGTTIN:
    case SIGTTOU:
        if (terminal_yield(&b->terminal))
            return;
        number = SIGTSTP; /* The whole job stops, as it would outside. */
        break;
    case SIGCONT:
        if ((pid_t)info.ssi_pid == getpid())
            return;
        terminal_resume(&b->terminal, b->sandbox.agent);
        break;
    default:
        break;
    }
    b->terminal.job_stopping |= number == SIGTSTP;
    sandbox_signal(&b->sandbox, number);
}

static bool follow_stop(struct box *b, int signal, struct err *e) {
    enum agent_fate fate = terminal_follow_stop(&b->terminal, b->sandbox.agent, signal);
    if (fate == AGENT_CONTINUES)
        sandbox_signal(&b->sandbox, SIGCONT);
    return fate != AGENT_STRANDED ||
           err_set(e, "the agent needs the terminal, but box is in the background with no shell "
                      "to bring it forward; run it in the foreground, or redirect its input");
}

static bool hear_sandbox(struct watch *w, struct err *e) {
    struct box *b = w->box;
    int status = 0;
    switch (sandbox_next_event(&b->sandbox, &status, e)) {
    case SANDBOX_STOPPED:
        return follow_stop(b, status, e);
    case SANDBOX_EXITED:
        w->exited = true;
        *w->wait_status = status;
        w->overdue = !box_within_time(b, e);
        return true;
    case SANDBOX_GONE:
        sandbox_kill(&b->sandbox);
        tools_stop(b->tools);
        terminal_reclaim(&b->terminal);
        gateway_drain(&b->gateway);
        w->sources[ON_SANDBOX].fd = -1;
        w->drain_until = monotonic_ms() + DRAIN_MS;
        return w->exited;
    default:
        return false;
    }
}

static bool hear_gateway(struct watch *w, struct err *e) {
    enum channel_state state = channel_peer_step(w->box->gateway_peer, e);
    if (state == CHANNEL_BROKEN)
        return err_wrap(e, "the gateway failed, so the agent was stopped");
    if (state == CHANNEL_CLOSED && !w->drain_until)
        return err_set(e, "the gateway ended unexpectedly, so the agent was stopped");
    if (state == CHANNEL_CLOSED)
        w->drain_until = monotonic_ms();
    return true;
}

/* Shortens *wait_ms to when the next measurement is due. */
static bool measure(struct watch *w, int64_t *wait_ms, struct err *e) {
    if (!w->box->options.meter || w->drain_until)
        return true;
    int64_t now = monotonic_ms();
    if (now >= w->meter_at) {
        if (!box_within_usage(w->box, e))
            return false;
        int64_t period = (monotonic_ms() - now) * METER_SHARE;
        w->meter_at = now + (period > METER_MS ? period : METER_MS);
        now = monotonic_ms();
    }
    if (w->meter_at - now < *wait_ms)
        *wait_ms = w->meter_at > now ? w->meter_at - now : 0;
    return true;
}

bool box_supervise(struct box *b, int *wait_status, struct err *e) {
    SCOPED(control_server_free)
    struct control_server *control = control_server_new(b->config, b->policy, b->channel, e);
    if (!control)
        return false;
    struct watch w = {
        b,
        {
            [ON_SIGNAL] = { b->signals, POLLIN, 0 },
            [ON_SANDBOX] = { b->sandbox.control, POLLIN, 0 },
            [ON_CHANNEL] = { b->gateway.channel, POLLIN, 0 },
            [ON_EXITS] = { mediator_exits_fd(b->mediator), POLLIN, 0 },
            [ON_CONTROL] = { control_server_fd(control), POLLIN, 0 },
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
                return !w.overdue || box_within_time(b, e);
            channel_server_tick(b->channel);
            if (!w.exited)
                terminal_lend(&b->terminal, b->sandbox.agent);
            tick_at = now + TICK_MS;
        }
        int64_t wait_ms = channel_server_work(b->channel) ? 0 : tick_at - now;
        if (!measure(&w, &wait_ms, e))
            return false;
        w.sources[ON_CHANNEL].events = channel_peer_events(b->gateway_peer);
        size_t count;
        struct pollfd *all = broker_peers_watch(b->brokers, w.sources, SOURCES, &count);
        if (lookout_poll(&w.lookout, all, count, (int)wait_ms) < 0)
            return err_set(e, "wait for the box: %m");
        memcpy(w.sources, all, sizeof w.sources);
        if (!broker_peers_serve(b->brokers, b->channel) && !w.sources[ON_CHANNEL].revents)
            w.lookout = (struct lookout){ 0 }; /* Nobody waits for the answer to anything else. */
        if (w.sources[ON_SIGNAL].revents)
            relay_signal(b);
        if (w.sources[ON_EXITS].revents)
            mediator_collect_exits(b->mediator);
        if (w.sources[ON_CONTROL].revents)
            control_server_work(control);
        if ((w.sources[ON_CHANNEL].revents && !hear_gateway(&w, e)) ||
            (w.sources[ON_SANDBOX].revents && !hear_sandbox(&w, e)))
            return false;
    }
}
