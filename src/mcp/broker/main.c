/* The broker process: its start, its one loop, and its end. When it loses the monitor it exits in
 * silence, since the monitor is the one to say what went wrong. */
#include "mcp/broker/broker.h"

#include "base/clock.h"
#include "base/lookout.h"
#include "base/text.h"
#include "confine/confine.h"
#include "mcp/broker/traffic.h"
#include "mcp/lister.h"

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { TICK_MS = 100, GARBAGE_SHOWN = 2048 };

/* A server that ends at once is kept up with until the first request, which can carry the news. */
enum { FIRST_REQUEST_MS = 1000 };

enum { ON_CHANNEL, ON_FROM_SERVER, ON_FROM_CLIENT, ON_TO_SERVER, ON_TO_CLIENT, SOURCES };

struct broker {
    struct traffic traffic;
    struct inlet from_client, from_server;
    struct lister *lister; /* In a survey, this stands in for the client. */
    struct pollfd sources[SOURCES];
    struct lookout lookout;
    bool client_hung_up; /* What it wrote before that may be unread. */
    bool told_of_garbage;
    size_t replies_seen;
    int64_t progress_ms; /* When the server last had a reason to be still there. */
    int64_t ended_ms, tick_ms;
};

static void note(enum broker_note kind, const char *text) {
    SCOPED(drop_str) char *packet = xformat(" %s", text);
    size_t len = strlen(packet);
    packet[0] = (char)kind;
    if (send(BROKER_CONTROL_FD, packet, len, 0) < 0)
        _exit(1);
}

static void log_garbage(struct broker *b, const struct frame_fault *fault) {
    SCOPED(buf_free) struct buf shown = { 0 };
    text_add_inert(&shown, buf_slice(&b->from_server.line), GARBAGE_SHOWN);
    say("a line of standard output %s: %s", fault->why.msg, buf_str(&shown));
    if (!b->told_of_garbage)
        note(BROKER_GARBAGE, "");
    b->told_of_garbage = true;
}

static void end(struct broker *b, const char *how) {
    traffic_end(&b->traffic, how);
    b->ended_ms = monotonic_ms();
    b->traffic.to_server.broken = true;
    b->traffic.to_server.full = false;
    drop_fd(&b->traffic.to_server.fd);
}

static void hear_server(struct broker *b) {
    struct inlet *in = &b->from_server;
    struct frame_fault fault;
    for (struct slice bytes = inlet_read(in); inlet_take(in, &bytes); inlet_clear(in))
        if (!traffic_from_server(&b->traffic, in, &fault))
            log_garbage(b, &fault);
    if (in->ended)
        end(b, "ended before it answered");
}

static void hear_client(struct broker *b, struct slice bytes) {
    for (struct inlet *in = &b->from_client; inlet_take(in, &bytes); inlet_clear(in))
        traffic_from_client(&b->traffic, in);
}

static void speak_for_lister(struct broker *b, struct buf *line) {
    buf_add_char(line, '\n');
    hear_client(b, buf_slice(line));
    buf_free(line);
}

static void run_lister(struct broker *b) {
    struct outlet *out = &b->traffic.to_client;
    for (struct buf said = { 0 };;) {
        SCOPED(buf_free) struct buf heard = { 0 };
        if (lister_next(b->lister, &said))
            speak_for_lister(b, &said);
        else if (!out->bytes.len)
            break;
        buf_pour(&heard, &out->bytes);
        SCOPED(inlet_clear) struct inlet in = { 0 };
        for (struct slice bytes = buf_slice(&heard); inlet_take(&in, &bytes); inlet_clear(&in)) {
            SCOPED(frame_free) struct frame f = { 0 };
            struct frame_fault fault;
            if (inlet_parse(&in, FROM_SERVER, &f, &fault))
                lister_take(b->lister, &f, &said);
            speak_for_lister(b, &said);
        }
    }
    b->from_client.ended = lister_is_over(b->lister);
    if (b->lister->stage == LISTER_FAILED) {
        note(BROKER_FAILED, b->lister->why.msg);
        _exit(1);
    }
}

static bool is_parting(const struct broker *b) {
    return b->client_hung_up || b->from_client.ended || b->traffic.to_client.broken ||
           b->traffic.to_server.broken;
}

/* Passes the end of the client's stream on, and gives up on a server that then does nothing. */
static void watch_parting(struct broker *b, bool server_read, int64_t now) {
    struct traffic *t = &b->traffic;
    if (b->from_client.ended && !t->waiting_count && !outlet_backlog(&t->to_server))
        drop_fd(&t->to_server.fd);
    t->to_server.broken |= t->to_server.fd < 0;
    if (!b->progress_ms || server_read || t->replies != b->replies_seen || t->waiting_count ||
        !traffic_hears_server(t))
        b->progress_ms = now;
    b->replies_seen = t->replies;
    if (now - b->progress_ms < (TAILQ_EMPTY(&t->sent) ? BROKER_GRACE_MS : BROKER_BUSY_GRACE_MS))
        return;
    note(BROKER_GAVE_UP, "");
    end(b, "was ended, because it neither answered nor exited once its input was closed");
}

static bool is_done(const struct broker *b, int64_t now) {
    const struct traffic *t = &b->traffic;
    return t->ended && channel_client_is_idle(t->server.channel) &&
           !outlet_backlog(&t->to_client) &&
           (b->from_client.ended || (!b->sources[ON_FROM_CLIENT].revents &&
                                     (t->requests || now - b->ended_ms >= FIRST_REQUEST_MS)));
}

static void choose_sources(struct broker *b, bool channel_full) {
    struct traffic *t = &b->traffic;
    bool hears = traffic_hears_client(t);
    bool watches = !b->from_client.ended && (hears || !b->client_hung_up);
    const struct pollfd sources[SOURCES] = {
        [ON_CHANNEL] = { BROKER_CHANNEL_FD, POLLIN | (channel_full ? POLLOUT : 0), 0 },
        [ON_FROM_SERVER] = { !t->ended && traffic_hears_server(t) ? b->from_server.fd : -1, POLLIN,
                             0 },
        [ON_FROM_CLIENT] = { watches ? b->from_client.fd : -1, hears ? POLLIN : POLLRDHUP, 0 },
        [ON_TO_SERVER] = { t->to_server.full ? t->to_server.fd : -1, POLLOUT, 0 },
        [ON_TO_CLIENT] = { t->to_client.full ? t->to_client.fd : -1, POLLOUT, 0 },
    };
    memcpy(b->sources, sources, sizeof sources);
}

static void hear_all(struct broker *b) {
    struct traffic *t = &b->traffic;
    const struct pollfd *client = &b->sources[ON_FROM_CLIENT];
    struct err e;
    if (b->sources[ON_CHANNEL].revents && !channel_client_receive(t->server.channel, &e))
        _exit(1);
    if (b->sources[ON_FROM_SERVER].revents)
        hear_server(b);
    if (client->revents && client->events & POLLIN)
        hear_client(b, inlet_read(&b->from_client));
    else if (client->revents)
        b->client_hung_up = true;
    t->to_server.full &= !b->sources[ON_TO_SERVER].revents;
    t->to_client.full &= !b->sources[ON_TO_CLIENT].revents;
}

static void serve(struct broker *b) {
    struct traffic *t = &b->traffic;
    for (;; hear_all(b)) {
        int64_t now = monotonic_ms();
        if (t->timed_count && now >= b->tick_ms) {
            traffic_expire(t, now);
            b->tick_ms = now + TICK_MS;
        }
        if (b->lister)
            run_lister(b);
        bool server_read = outlet_flush(&t->to_server), channel_full;
        if (!t->ended && is_parting(b))
            watch_parting(b, server_read, now);
        struct err e;
        if (!channel_client_send(t->server.channel, &channel_full, &e))
            _exit(1);
        outlet_flush(&t->to_client);
        if (is_done(b, now))
            return;
        choose_sources(b, channel_full);
        if (lookout_poll(&b->lookout, b->sources, SOURCES,
                         t->timed_count || is_parting(b) ? TICK_MS : -1) < 0)
            die("broker: wait: %m");
    }
}

static bool is_disturbed(const struct traffic *t) {
    char byte;
    return t->to_server.fd < 0 || recv(BROKER_CONTROL_FD, &byte, 1, MSG_DONTWAIT) == 0;
}

static int allow_streams(scmp_filter_ctx filter) {
    static const int calls[] = { SCMP_SYS(preadv2), SCMP_SYS(pwritev2) };
    return confine_allow(filter, calls, COUNT(calls));
}

int broker_main(int argc, char **argv) {
    static struct broker b;
    struct err e;
    if (argc < 3 || !confine_attach(BROKER_CONTROL_FD, &e))
        die("%s is started by `box run`", BROKER_PROCESS_NAME);
    prctl(PR_SET_NAME, BROKER_PROCESS_NAME, 0L, 0L, 0L);
    signal(SIGPIPE, SIG_IGN);
    /* Buffers come and go with each call, and must not take the heap's end with them. */
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    json_object_seed(0);
    /* A peer that wakes us may have more to write, and what comes together is decided together. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });

    b.traffic = (struct traffic){
        .server = { channel_client_new(BROKER_CHANNEL_FD), .name = argv[1] },
        .log = argv[2],
        .to_client = outlet_of(BROKER_TO_CLIENT_FD),
        .to_server = outlet_of(BROKER_TO_SERVER_FD),
        .is_disturbed = is_disturbed,
    };
    traffic_begin(&b.traffic);
    b.from_client = inlet_of(BROKER_FROM_CLIENT_FD);
    b.from_server = inlet_of(BROKER_FROM_SERVER_FD);
    if (argc > 3 && strcmp(argv[3], BROKER_SURVEY) == 0) {
        b.lister = xcalloc(1, sizeof *b.lister);
        b.from_client.fd = -1;
    }
    bool ready = (dup2(BROKER_LOG_FD, STDERR_FILENO) >= 0 || err_set(&e, "take the log: %m")) &&
                 confine_process(&(struct confinement){ .allow = allow_streams }, &e);
    if (ready)
        serve(&b);
    note(ready ? BROKER_DONE : BROKER_FAILED, ready ? "" : e.msg);
    _exit(!ready);
}
