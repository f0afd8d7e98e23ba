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
    struct channel_received got;
    SCOPED(arena_free) struct arena a = { 0 };
    channel_put_call(&out, 0, &call);
    return channel_get_call(&(struct wire){ .rest = { out.ptr, out.len - cut } }, &a, &got);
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

#define IDS "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7"

TEST(only_a_valid_trace_context_arrives) {
    static const struct {
        const char *parent, *state;
        bool has_parent, has_state;
    } cases[] = {
        { "00-" IDS "-01", "a=1", true, true },
        { "01-" IDS "-00", "a=\n", true, false },
        { "ff-" IDS "-01", "a=1", false, false },
        { "00-" IDS "-0A", "", false, false },
        { "00-" IDS "\"01", "", false, false },
        { "00-" IDS "-1", "", false, false },
        { "00-00000000000000000000000000000000-00f067aa0ba902b7-01", "", false, false },
        { "00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01", "", false, false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        SCOPED(arena_free) struct arena a = { 0 };
        struct channel_call call = { .kind = CALL_ASK,
                                     .request = HTTP("a.test", "GET", "/", 443, 0, true) };
        struct channel_received got;
        call.request.trace =
            (struct trace_context){ slice_of(cases[i].parent), slice_of(cases[i].state) };
        channel_put_call(&out, 0, &call);
        assert_true(channel_get_call(&(struct wire){ .rest = buf_slice(&out) }, &a, &got));
        assert_true(
            slice_is(got.call.request.trace.parent, cases[i].has_parent ? cases[i].parent : ""));
        assert_true(
            slice_is(got.call.request.trace.state, cases[i].has_state ? cases[i].state : ""));
    }
    assert_int_equal(trace_context_of(SLICE("00-" IDS "-01-more"), SLICE("")).parent.len, 0);
    assert_true(
        slice_is(trace_context_of(SLICE("01-" IDS "-01-more"), SLICE("")).parent, "01-" IDS "-01"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_canonical_network_requests_arrive),
        cmocka_unit_test(only_a_valid_trace_context_arrives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
