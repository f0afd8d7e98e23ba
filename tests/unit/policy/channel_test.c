#include "policy/channel_client.h"
#include "policy/channel_server.h"
#include "unit.h"

#include <sys/socket.h>

#define HTTP(...) \
    { \
        .action = ACTION_HTTP_REQUEST, .http = { __VA_ARGS__ } \
    }
#define NET(...) \
    { \
        .action = ACTION_NET_CONNECT, .net = { __VA_ARGS__ } \
    }

static bool arrives(struct request r, size_t cut) {
    SCOPED(buf_free) struct buf out = { 0 };
    struct channel_call call = { .kind = CALL_ASK, .request = r };
    uint8_t id;
    buf_add_char(&out, 0);
    channel_put_call(&out, &call);
    return channel_get_call((struct slice){ out.ptr, out.len - cut }, &id, &call);
}

TEST(only_whole_canonical_network_requests_arrive) {
    static const struct request good[] = {
        NET("a.test", "192.0.2.1", 443),
        HTTP("a.test", "GET", "/x", 443, -1, true),
    };
    static const struct request bad[] = {
        { .action = ACTION_FS_READ },
        NET("A.test", NULL, 443),
        NET("a.test", "b.test", 443),
        NET("a.test", NULL, 0),
        HTTP("a.test", "get", "/x", 443, 0, true),
        HTTP("a.test", "GET", "/y/../x", 443, 0, true),
        HTTP("a.test", "GET", "/x", 443, -2, true),
    };
    for (size_t i = 0; i < COUNT(good); i++)
        assert_true(arrives(good[i], 0) && !arrives(good[i], 1));
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(arrives(bad[i], 0));
}

TEST(a_client_keeps_to_its_window_and_a_report_needs_a_permit) {
    int pair[2];
    struct err e;
    bool full;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    struct channel_client *c = channel_client_new(pair[0]);
    struct channel_server *s = channel_server_new(NULL, pair[1], (struct channel_hooks){ 0 });
    assert_int_equal(channel_server_step(s, &e), CHANNEL_OPEN);
    for (size_t i = 0; i < 1000; i++)
        channel_client_call(c, &(struct channel_call){ .kind = CALL_REPORT }, NULL, NULL);
    assert_true(channel_client_send(c, &full, &e));
    assert_int_equal(channel_server_step(s, &e), CHANNEL_BROKEN);
    assert_contains(e.msg, "no permit");
    size_t sent = 1;
    for (char byte; recv(pair[1], &byte, 1, MSG_DONTWAIT) > 0;)
        sent++;
    assert_int_equal(sent, CHANNEL_WINDOW);
    close(pair[0]);
    assert_int_equal(channel_server_step(s, &e), CHANNEL_CLOSED);
    close(pair[1]);
    channel_client_free(c);
    channel_server_free(s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_canonical_network_requests_arrive),
        cmocka_unit_test(a_client_keeps_to_its_window_and_a_report_needs_a_permit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
