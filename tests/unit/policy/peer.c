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

void peer_start(const char *policy_text) {
    peer_stop();
    fixture_start(policy_text);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, peer.sockets), 0);
    peer.client = channel_client_new(peer.sockets[0]);
    peer.server = channel_server_new(
        box.policy, (struct channel_hooks){ on_deciding, on_denied, on_notice, NULL });
    peer.served = channel_peer_new(peer.server, peer.sockets[1], NULL);
}

void peer_stop(void) {
    if (peer.client) {
        channel_server_free(peer.server);
        channel_client_free(peer.client);
        drop_fd(&peer.sockets[0]);
        drop_fd(&peer.sockets[1]);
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
}

struct heard *peer_queue(struct channel_call call) {
    struct heard *heard = arena_alloc(&peer.arena, 1, sizeof *heard);
    channel_client_call(peer.client, &call, on_answer, heard);
    return heard;
}

void peer_pump(void) {
    for (;;) {
        struct err e;
        bool full;
        assert_true(channel_client_send(peer.client, &full, &e));
        bool busy = channel_server_work(peer.server);
        struct pollfd ends[] = { { peer.sockets[0], POLLIN, 0 },
                                 { peer.sockets[1], channel_peer_events(peer.served), 0 } };
        if (poll(ends, COUNT(ends), 0) == 0 && !busy)
            return;
        if (ends[1].revents && channel_peer_step(peer.served, &e) != CHANNEL_OPEN)
            fail_msg("%s", e.msg);
        assert_true(channel_client_receive(peer.client, &e));
    }
}

void peer_pass(int seconds) {
    elapsed += seconds;
    must_tick();
    channel_server_tick(peer.server);
    peer_pump();
}

struct heard *peer_call(struct channel_call call) {
    struct heard *heard = peer_queue(call);
    peer_pump();
    return heard;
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

const char *peer_break(struct channel_call call) {
    struct err e;
    bool full;
    peer_queue(call);
    assert_true(channel_client_send(peer.client, &full, &e));
    assert_int_equal(channel_peer_step(peer.served, &e), CHANNEL_BROKEN);
    return arena_str(&peer.arena, slice_of(e.msg));
}

void assert_denied(const struct heard *heard, const char *part) {
    assert_true(heard->answered && !heard->answer.yes);
    assert_contains(heard->text, part);
}
