#include "peer.h"

#include "clocks.h"

#include <poll.h>
#include <sys/socket.h>

struct peer peer;

static void on_deciding(void *context) {
    (void)context;
    if (peer.deciding)
        peer.deciding();
}

static void on_denied(void *context, struct slice text) {
    (void)context;
    buf_printf(&peer.told, "%.*s\n", SLICE_ARG(text));
}

static void on_notice(void *context, const char *text) {
    (void)context;
    buf_printf(&peer.noticed, "%s\n", text);
}

struct link *link_open(const struct mcp_config *brokered) {
    struct link *l = arena_alloc(&peer.arena, 1, sizeof *l);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, l->sockets), 0);
    l->client = channel_client_new(l->sockets[0]);
    l->served = channel_peer_new(peer.server, l->sockets[1], brokered);
    l->next = peer.links;
    return peer.links = l;
}

void link_close(struct link *l) {
    channel_peer_free(l->served);
    l->served = NULL;
}

void peer_start(const char *policy_text) {
    peer_stop();
    fixture_start(policy_text);
    peer_serve();
}

void peer_serve(void) {
    peer.server = channel_server_new(
        box.policy, (struct channel_hooks){ on_deciding, on_denied, on_notice, NULL });
    peer.gateway = link_open(NULL);
}

void peer_stop(void) {
    channel_server_free(peer.server);
    for (struct link *l = peer.links; l; l = l->next) {
        channel_client_free(l->client);
        drop_fd(&l->sockets[0]);
        drop_fd(&l->sockets[1]);
    }
    buf_free(&peer.told);
    buf_free(&peer.noticed);
    peer = (struct peer){ .arena = peer.arena };
    fixture_stop();
}

int peer_tear_down(void **state) {
    peer_stop();
    arena_free(&peer.arena);
    return fixture_tear_down(state);
}

static void on_answer(void *context, const struct channel_answer *answer) {
    struct heard *heard = context;
    assert_false(heard->answered);
    *heard = (struct heard){ true, *answer, arena_str(&peer.arena, answer->text) };
    heard->answer.hidden = arena_copy(&peer.arena, answer->hidden);
}

struct heard *link_queue(struct link *l, struct channel_call call) {
    struct heard *heard = arena_alloc(&peer.arena, 1, sizeof *heard);
    channel_client_call(l->client, &call, on_answer, heard);
    return heard;
}

struct heard *peer_queue(struct channel_call call) {
    return link_queue(peer.gateway, call);
}

/* False if neither end had anything to do. */
static bool pump_once(struct link *l) {
    struct err e;
    bool full;
    assert_true(channel_client_send(l->client, &full, &e));
    struct pollfd ends[] = { { l->sockets[0], POLLIN, 0 },
                             { l->sockets[1], channel_peer_events(l->served), 0 } };
    if (poll(ends, COUNT(ends), 0) == 0)
        return false;
    if (ends[1].revents && channel_peer_step(l->served, &e) != CHANNEL_OPEN)
        fail_msg("%s", e.msg);
    assert_true(channel_client_receive(l->client, &e));
    return true;
}

void peer_pump(void) {
    for (bool busy = true; busy;) {
        busy = channel_server_work(peer.server);
        for (struct link *l = peer.links; l; l = l->next)
            busy |= l->served && pump_once(l);
    }
}

void peer_pass(int seconds) {
    elapsed += seconds;
    must_tick();
    channel_server_tick(peer.server);
    peer_pump();
}

struct heard *link_call(struct link *l, struct channel_call call) {
    struct heard *heard = link_queue(l, call);
    peer_pump();
    return heard;
}

struct heard *peer_call(struct channel_call call) {
    return link_call(peer.gateway, call);
}

struct channel_call ask_call(struct request r) {
    return (struct channel_call){ .kind = CALL_ASK, .request = r };
}

struct channel_call report_call(const struct heard *permitted, int status) {
    assert_permitted(permitted);
    return (struct channel_call){ .kind = CALL_REPORT,
                                  .permit = permitted->answer.permit,
                                  .outcome = { OUTCOME_COMPLETED, status, 0 },
                                  .keep = true };
}

struct heard *ask(struct request r) {
    return peer_call(ask_call(r));
}

struct heard *recheck(const struct heard *permitted) {
    assert_permitted(permitted);
    return peer_call((struct channel_call){
        .kind = CALL_RECHECK, .relies_on = { permitted->answer.permit }, .relies_count = 1 });
}

void finish(const struct heard *permitted, int status) {
    assert_permitted(peer_call(report_call(permitted, status)));
}

const char *link_break(struct link *l, struct channel_call call) {
    struct err e;
    bool full = true;
    enum channel_state state = CHANNEL_OPEN;
    link_queue(l, call);
    for (int steps = 0; state == CHANNEL_OPEN && steps < 1000; steps++) {
        assert_true(channel_client_send(l->client, &full, &e));
        state = channel_peer_step(l->served, &e);
    }
    assert_int_equal(state, CHANNEL_BROKEN);
    return arena_str(&peer.arena, slice_of(e.msg));
}

const char *peer_break(struct channel_call call) {
    return link_break(peer.gateway, call);
}

void assert_denied(const struct heard *heard, const char *part) {
    assert_true(heard->answered && !heard->answer.yes);
    assert_contains(heard->text, part);
}
