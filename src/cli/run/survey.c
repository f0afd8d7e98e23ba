/* The monitor's main thread in a box with no agent, while its servers list their tools. */
#include "cli/run/box.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/run/tools.h"
#include "gateway/settings.h"

#include <fcntl.h>

enum { TICK_MS = 100 };

enum { ON_SIGNAL, ON_CHANNEL, ON_AWAITED, SOURCES };

/* Serves the gateway and the brokers until `awaited` is readable. */
static bool serve_until(struct box *b, int awaited, struct err *e) {
    for (;;) {
        const struct pollfd own[SOURCES] = {
            [ON_SIGNAL] = { b->signals, POLLIN, 0 },
            [ON_CHANNEL] = { b->gateway.channel, channel_peer_events(b->gateway_peer), 0 },
            [ON_AWAITED] = { awaited, POLLIN, 0 },
        };
        size_t count;
        struct pollfd *all = broker_peers_watch(b->brokers, own, SOURCES, &count);
        if (TEMP_FAILURE_RETRY(poll(all, count, TICK_MS)) < 0)
            return err_set(e, "wait for the servers: %m");
        if (all[ON_SIGNAL].revents)
            return err_set(e, "interrupted");
        broker_peers_serve(b->brokers, b->channel);
        if (all[ON_CHANNEL].revents && channel_peer_step(b->gateway_peer, e) != CHANNEL_OPEN)
            return err_set(e, "the gateway ended unexpectedly");
        if (b->options.meter && !box_within_usage(b, e))
            return false;
        if (all[ON_AWAITED].revents)
            return true;
    }
}

/* As if a harness had run it. Gives the socket that a relay would have had, or -1. */
static int launch(struct box *b, const struct process_config *server, mode_t umask, struct err *e) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        err_format(e, "make a socket: %m");
        return -1;
    }
    struct tool_launch *l = xcalloc(1, sizeof *l);
    *l = (struct tool_launch){
        .tool = server,
        .argv = server->command,
        .cwd = server->workspace,
        .umask = umask,
        .streams = { open("/dev/null", O_RDONLY | O_CLOEXEC),
                     open("/dev/null", O_WRONLY | O_CLOEXEC),
                     fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) },
        .relay = pair[0],
    };
    const struct request request = {
        ACTION_SHELL_SPAWN,
        .launch = { server->command.items[0], server->program, server->workspace },
    };
    SCOPED(buf_free) struct buf why = { 0 };
    if ((l->permit = policy_ask(b->policy, &request, &why))) {
        tools_start(b->tools, l);
        return pair[1];
    }
    err_format(e, "%s", buf_str(&why));
    tool_launch_free(l);
    close(pair[1]);
    return -1;
}

/* Each is false if the box failed, and counts a server that did. */
static bool survey_local(struct box *b, const struct process_config *server, mode_t umask,
                         size_t *failed, struct err *e) {
    SCOPED(drop_fd) int relay = launch(b, server, umask, e);
    int status;
    if (relay < 0 || !serve_until(b, relay, e))
        return false;
    if (message_receive(relay, &status, sizeof status, NULL) != sizeof status || status) {
        say("error: cannot list the tools of [%s]", server->table);
        ++*failed;
    }
    return true;
}

static bool hear_of_remote(struct box *b, size_t *failed, struct err *e) {
    char note[CONTROL_REPLY_MAX];
    if (!serve_until(b, b->gateway.control, e))
        return false;
    ssize_t len = message_receive(b->gateway.control, note, sizeof note, NULL);
    if (len <= 0)
        return err_set(e, "the gateway ended unexpectedly");
    if (note[0] != CONTROL_READY) {
        SCOPED(buf_free) struct buf why = { 0 };
        text_add_inert(&why, (struct slice){ note + 1, (size_t)len - 1 }, sizeof note);
        say("error: %s", buf_str(&why));
        ++*failed;
    }
    return true;
}

bool box_survey(struct box *b, mode_t umask, size_t *failed, struct err *e) {
    const struct gateway_config *g = &b->config->gateway;
    for (const struct mcp_config *s = g->servers; s < g->servers + g->server_count; s++)
        if (!(s->process ? survey_local(b, s->process, umask, failed, e)
                         : hear_of_remote(b, failed, e)))
            return false;
    return true;
}
