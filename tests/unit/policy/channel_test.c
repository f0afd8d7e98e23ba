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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_canonical_network_requests_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
