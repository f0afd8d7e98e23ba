#include "cli/run/box.h"

#include "cli/run/tools.h"
#include "gateway/capture/offer.h"
#include "sandbox/aliases.h"
#include "sandbox/covers.h"
#include "sandbox/offered.h"
#include "sandbox/trust.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define DENIALS_FILE BOX_RUN_DIR "/denials.log"
#define CANNOT_CONTAIN "cannot contain the agent"

/* Signals are blocked, not ignored, so that the workload inherits the operator's dispositions. One
 * that was ignored at the start, as under nohup, stays so. */
static bool catch_signals(struct box *b, struct err *e) {
    static const int relayed[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
    static const int job_control[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH };
    static const int unwanted[] = { SIGPIPE, SIGXFSZ };
    sigset_t set;
    sigemptyset(&set);
    struct sigaction current;
    for (size_t i = 0; i < COUNT(relayed); i++)
        if (sigaction(relayed[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&set, relayed[i]);
    for (size_t i = 0; b->terminal.fd >= 0 && i < COUNT(job_control); i++)
        sigaddset(&set, job_control[i]);
    b->signals = signalfd(-1, &set, SFD_CLOEXEC);
    for (size_t i = 0; i < COUNT(unwanted); i++)
        sigaddset(&set, unwanted[i]);
    if (b->signals < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0)
        return err_set(e, "set up signals: %m");
    return true;
}

static void tell_of_miss(void *denials, struct slice text, int stream) {
    denials_tell(denials, text, stream);
}

static bool start_gateway(struct box *b, struct err *e) {
    const struct config *c = b->config;
    b->settings.denials_path = offered_path(&b->arena, c, DENIALS_FILE);
    int denials = offered_create(c, DENIALS_FILE, 0600, e);
    if (denials < 0)
        return false;
    b->denials = denials_new(denials);
    policy_cry_misses(b->policy, tell_of_miss, b->denials);
    b->private_dir = arena_format(&b->arena, "%s/" BOX_PRIVATE_DIR, c->box_dir);
    return box_start_couriers(b, e) && gateway_start(&b->gateway, c, policy_targets(b->policy), e);
}

/* Makes the files that every sandbox is shown. The trust files are empty until await_gateway. */
static bool offer_files(struct box *b, struct trust *trust, struct err *e) {
    b->settings.ca_path = trust_path(&b->arena, b->config);
    return trust_begin(trust, b->config, e) && covers_write_resolver(b->config, e);
}

static bool await_placeholders(struct box *b, struct err *e) {
    if (!gateway_await_placeholders(&b->gateway, e))
        return false;
    b->settings.placeholders = b->gateway.placeholders;
    b->settings.placeholder_count = b->gateway.placeholder_count;
    return true;
}

static bool await_gateway(struct box *b, struct trust *trust, struct err *e) {
    SCOPED(buf_free) struct buf certificate = { 0 };
    if (!gateway_await(&b->gateway, &certificate, e))
        return false;
    trust_gather(trust);
    return trust_finish(trust, buf_slice(&certificate), e);
}

static bool await_sandbox(struct box *b, struct err *e) {
    const struct routing_config *routing = &b->config->gateway.routing;
    if (!sandbox_await(&b->sandbox, e))
        return err_wrap(e, CANNOT_CONTAIN);
    b->options.isolation = b->sandbox.options.isolation;
    box_disclose_isolation(b, &b->sandbox);
    box_disclose_limits(b);
    for (size_t i = 0; i < routing->publish_count; i++)
        if (!sandbox_publish(&b->sandbox, routing->publish[i], e))
            return false;
    return true;
}

static bool order_launch(struct box *b, struct strings arguments, mode_t umask, struct err *e) {
    const struct strings *command = &b->config->agent.command;
    struct strings argv = { 0 };
    for (size_t i = 0; i < command->count; i++)
        *ARENA_PUSH(&b->arena, argv.items, argv.count) = command->items[i];
    for (size_t i = 0; i < arguments.count; i++)
        *ARENA_PUSH(&b->arena, argv.items, argv.count) = arguments.items[i];
    struct strings environment = environment_build(&b->arena, &b->sandbox, &b->settings);
    return sandbox_order_launch(&b->sandbox, argv, environment, umask, e) ||
           err_wrap(e, CANNOT_CONTAIN);
}

/* The gateway and the sandbox are built side by side, then joined. */
static bool build(struct box *b, struct strings arguments, mode_t umask, struct err *e) {
    const struct config *c = b->config;
    if (!start_gateway(b, e))
        return false;
    SCOPED(trust_close) struct trust trust;
    if (!offer_files(b, &trust, e) || !aliases_write(c, e))
        return false;
    b->settings.aliases_dir = aliases_dir(&b->arena, c);
    if (!sandbox_build(&b->sandbox, e))
        return err_wrap(e, CANNOT_CONTAIN);
    return await_gateway(b, &trust, e) && await_sandbox(b, e) && await_placeholders(b, e) &&
           order_launch(b, arguments, umask, e) &&
           entrance_offer(&b->gateway, "agent", b->sandbox.ways_out, e);
}

static void before_network_decision(void *context) {
    mediator_collect_exits(((struct box *)context)->mediator);
}

/* Most clients hide the body of a refused CONNECT, so the reason is also given here. */
static void after_network_denial(void *context, struct slice text) {
    denials_tell(((struct box *)context)->denials, text, STDERR_FILENO);
}

static void tell_operator(void *context, const char *text) {
    (void)context;
    say("%s", text);
}

/* The monitor holds a descriptor for each launched process. Workloads get the old limit. */
static void raise_descriptor_limit(struct box *b) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    b->options.limits.descriptors = limit.rlim_cur;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* Whoever is at their other end must see them close when the agent closes them. */
static bool give_up_streams(struct err *e) {
    SCOPED(drop_fd) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    return (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0) ||
           err_set(e, "hand the standard streams to the agent: %m");
}

static void open_channel(struct box *b) {
    b->channel = channel_server_new(
        b->policy,
        (struct channel_hooks){ before_network_decision, after_network_denial, tell_operator, b });
    b->gateway_peer = channel_peer_new(b->channel, b->gateway.channel, NULL);
}

bool box_begin(struct box *b, struct err *e) {
    *b = (struct box){ .sandbox = sandbox_none(), .terminal.fd = -1, .signals = -1 };
    raise_descriptor_limit(b);
    signal(SIGCHLD, SIG_DFL);
    return gateway_spawn(&b->gateway, e);
}

void box_configure(struct box *b, const struct config *c) {
    b->config = c;
    b->options.isolation = c->isolation;
    b->options.notify_exit = mediator_needs_exit_calls();
    box_set_limits(b);
}

bool box_spawn_sandbox(struct box *b, struct err *e) {
    return sandbox_spawn(&b->sandbox, b->config, &b->config->agent, &b->options, e) ||
           err_wrap(e, CANNOT_CONTAIN);
}

bool box_start_empty(struct box *b, struct err *e) {
    if (!catch_signals(b, e) || !start_gateway(b, e))
        return false;
    SCOPED(trust_close) struct trust trust;
    if (!offer_files(b, &trust, e))
        return false;
    if (!await_placeholders(b, e) || !await_gateway(b, &trust, e) ||
        !(b->brokers = broker_peers_new(e)) || !(b->tools = tools_new(b, e)) ||
        !(b->mediator = mediator_start_empty(b->config, b->policy, b->denials, e)))
        return false;
    open_channel(b);
    return true;
}

bool box_start(struct box *b, struct strings arguments, mode_t umask, struct err *e) {
    terminal_open(&b->terminal);
    if (!catch_signals(b, e) || !build(b, arguments, umask, e) || !give_up_streams(e) ||
        !(b->brokers = broker_peers_new(e)) || !(b->tools = tools_new(b, e)))
        return false;
    open_channel(b);
    if (!(b->mediator = mediator_new(b->config, &b->sandbox, b->policy, b->denials,
                                     (struct tool_host){ tools_start, b->tools }, e)))
        return false;
    if (!sandbox_await_launch(&b->sandbox, e))
        return err_wrap(e, CANNOT_CONTAIN);
    terminal_lend(&b->terminal, b->sandbox.agent);
    return mediator_serve(b->mediator, e);
}

void box_stop(struct box *b) {
    sandbox_kill(&b->sandbox);
    if (b->tools)
        tools_stop(b->tools);
    terminal_reclaim(&b->terminal);
    gateway_stop(&b->gateway);
    broker_peers_free(b->brokers);
    if (b->channel)
        channel_server_free(b->channel);
    if (b->mediator)
        mediator_stop(b->mediator);
    sandbox_close(&b->sandbox);
    tools_free(b->tools);
    meter_free(b->options.meter);
    if (b->policy)
        policy_end_obligations(b->policy);
    denials_free(b->denials);
    drop_fd(&b->terminal.fd);
    drop_fd(&b->signals);
    arena_free(&b->arena);
}
