#include "fixture.h"

#include "config/capture.h"

#define GATEWAY AGENT "[gateway]\n"

static const struct routing_config *routing_of(const char *text) {
    return &assert_loads(text)->gateway.routing;
}

TEST(nothing_is_opened_by_default) {
    const struct routing_config *r = routing_of(AGENT);
    assert_int_equal(r->passthrough_count + r->publish_count + r->host_count, 0);
    assert_null(r->proxy);
    assert_false(r->allow_link_local);
    assert_false(routing_of(GATEWAY "allow_link_local = false")->allow_link_local);
}

TEST(each_key_is_kept) {
    const struct routing_config *r =
        routing_of(GATEWAY "passthrough = ['Git.test:22', '*.db.test:5432', '[2001:db8::1]:25']\n"
                           "publish = [3000, 65535]\nallow_link_local = true\n"
                           "upstream_proxy = 'http://proxy.test:3128/'");
    assert_int_equal(r->passthrough_count, 3);
    assert_true(destination_matches(&r->passthrough[0], "git.test", 22, SLICE("/")));
    assert_false(destination_matches(&r->passthrough[0], "git.test", 443, SLICE("/")));
    assert_true(destination_matches(&r->passthrough[1], "eu.db.test", 5432, SLICE("/")));
    assert_false(destination_matches(&r->passthrough[1], "db.test", 5432, SLICE("/")));
    assert_int_equal(r->publish_count, 2);
    assert_int_equal(r->publish[0], 3000);
    assert_int_equal(r->publish[1], 65535);
    assert_true(r->allow_link_local);
    assert_string_equal(r->proxy, "proxy.test:3128");
    assert_string_equal(routing_of(GATEWAY "upstream_proxy = 'http://[::1]'")->proxy, "[::1]:80");
}

TEST(a_mistake_is_refused_with_its_fix) {
    static const struct refusal cases[] = {
        { "passthrough = ['git.test']", "expected a host and a port" },
        { "passthrough = ['git.test:0']", "expected a host and a port" },
        { "passthrough = ['git.test:22/']", "no scheme or path" },
        { "passthrough = ['ssh://git.test:22']", "no scheme or path" },
        { "passthrough = ['*:22']", "*.example.com:5432" },
        { "passthrough = 'git.test:22'", "write [" },
        { "publish = [0]", "from 1 to 65535" },
        { "publish = [65536]", "from 1 to 65535" },
        { "publish = [-1]", "from 1 to 65535" },
        { "publish = ['3000']", "without quotes" },
        { "publish = [3000, 3000]", "already listed" },
        { "publish = [53]", "is the gateway's" },
        { "publish = [1021]", "is the gateway's" },
        { "publish = [1022]", "is the gateway's" },
        { "upstream_proxy = ''", "expected an http:// proxy" },
        { "upstream_proxy = 'proxy.test:3128'", "expected an http:// proxy" },
        { "upstream_proxy = 'https://proxy.test'", "expected an http:// proxy" },
        { "upstream_proxy = 'http://proxy.test/pac'", "with no path" },
        { "allow_link_local = 'yes'", "true or false" },
    };
    assert_each_refused(GATEWAY, cases, COUNT(cases), "");
}

TEST(an_entry_for_the_box_itself_is_refused_since_it_could_never_apply) {
    static const struct refusal cases[] = {
        { "passthrough = ['localhost:5432']", MACHINE_HOST },
        { "passthrough = ['*.localhost:5432']", MACHINE_HOST },
        { "passthrough = ['127.0.0.2:5432']", MACHINE_HOST },
        { "passthrough = ['[::1]:5432']", MACHINE_HOST },
        { "passthrough = ['[::ffff:127.0.0.1]:5432']", MACHINE_HOST },
        { "hosts.localhost = '127.0.0.1:8080'", MACHINE_HOST },
        { "hosts.'0.0.0.0' = '127.0.0.1:8080'", MACHINE_HOST },
    };
    assert_each_refused(GATEWAY, cases, COUNT(cases), "");
    SCOPED(drop_str)
    char *own = xformat(GATEWAY "passthrough = ['%s:22']", capture_own_name().text);
    assert_refused(own, MACHINE_HOST);
    assert_loads(GATEWAY "passthrough = ['" MACHINE_HOST
                         ":5432', '127.test:1', 'localhost.test:1']");
}

TEST(published_ports_are_limited) {
    SCOPED(buf_free) struct buf ports = { 0 };
    for (int i = 0; i < PUBLISH_MAX; i++)
        buf_printf(&ports, "%d, ", 3000 + i);
    SCOPED(drop_str) char *full = xformat(GATEWAY "publish = [%s]", buf_str(&ports));
    SCOPED(drop_str) char *over = xformat(GATEWAY "publish = [%s 4000]", buf_str(&ports));
    assert_int_equal(routing_of(full)->publish_count, PUBLISH_MAX);
    assert_refused(over, "limited to 64 ports");
}

TEST(a_passthrough_cannot_hide_what_the_gateway_must_read) {
#define BOUND "\n[egress.a]\ndestinations = ['api.test']\nsecret.ref = 'env://TOKEN'\n"
#define FIELD \
    "\n[gateway.fields.a]\ndestinations = ['api.test/pay']\nfrom = 'body.a'\ntype = 'Long'"
    assert_refused(GATEWAY "passthrough = ['*.test:443']" BOUND, "[egress.a]");
    assert_refused(GATEWAY "passthrough = ['api.test:443']" FIELD, "[gateway.fields.a]");
    assert_loads(GATEWAY "passthrough = ['api.test:22']" BOUND FIELD);
}

TEST(a_proxys_password_is_refused_and_not_shown) {
    assert_null(load_text(GATEWAY "upstream_proxy = \"http://me:hunter2\\u0040proxy.test\""));
    assert_contains(complaints(), "user name or password");
    assert_null(strstr(complaints(), "hunter2"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(nothing_is_opened_by_default),
        FIXTURE_TEST(each_key_is_kept),
        FIXTURE_TEST(a_mistake_is_refused_with_its_fix),
        FIXTURE_TEST(an_entry_for_the_box_itself_is_refused_since_it_could_never_apply),
        FIXTURE_TEST(published_ports_are_limited),
        FIXTURE_TEST(a_passthrough_cannot_hide_what_the_gateway_must_read),
        FIXTURE_TEST(a_proxys_password_is_refused_and_not_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
