/* [egress.*], [gateway], and keeping secrets out of the box and out of messages. */
#include "fixture.h"

#include <arpa/inet.h>

#define BINDING "\n[egress.a]\ndestinations = ['a.test']\nsecret.ref = 'env://TOKEN'\n"
#define SECOND "[egress.b]\nsecret.ref = 'env://TOKEN'\n"

TEST(a_binding_has_defaults_that_follow_its_header) {
    const struct binding *b = assert_loads(AGENT BINDING)->gateway.bindings;
    assert_string_equal(b->name, "a");
    assert_string_equal(b->variable, "TOKEN");
    assert_string_equal(b->header, "Authorization");
    assert_string_equal(b->prefix, "Bearer ");
    assert_string_equal(b->phantom_prefix, "strands_box_");
    assert_false(b->always);
    assert_int_equal(b->destination_count, 1);
    assert_string_equal(b->destinations[0].host, "a.test");

    b = assert_loads(AGENT BINDING "secret.header = 'X-Api-Key'")->gateway.bindings;
    assert_string_equal(b->prefix, "");
    b = assert_loads(AGENT BINDING "secret.header = 'authorization'")->gateway.bindings;
    assert_string_equal(b->prefix, "Bearer ");
    b = assert_loads(AGENT BINDING "protocol = 'http'\nsecret.prefix = 'token '\n"
                                   "secret.header = 'X-Key'\nsecret.placement = 'header'\n"
                                   "secret.inject = 'always'\nsecret.phantom_prefix = 'sk-'")
            ->gateway.bindings;
    assert_string_equal(b->header, "X-Key");
    assert_string_equal(b->prefix, "token ");
    assert_string_equal(b->phantom_prefix, "sk-");
    assert_true(b->always);
}

TEST(a_bad_option_is_refused) {
    static const struct refusal cases[] = {
        { "protocol = 'https'", "write \"http\"" },
        { "secret.placement = 'basic_auth'", "`basic_auth` is not supported" },
        { "secret.placement = 'query_param'", "`query_param` is not supported" },
        { "secret.placement = 'body'", "unknown placement" },
        { "secret.header = 'X-Key:'", "name alone" },
        { "secret.header = 'host'", "frames or routes" },
        { "secret.header = 'Content-Length'", "frames or routes" },
        { "secret.prefix = \"a\\r\\nb\"", "control character" },
        { "secret.prefix = 'Bearer {}'", "brace" },
        { "secret.inject = 'never'", "\"phantom\" or \"always\"" },
        { "secret.phantom_prefix = ''", "1 to 64" },
        { SECOND "destinations = []", "is empty" },
        { SECOND "destinations = ['https://b.test']", "no scheme" },
        { SECOND "destinations = ['A.test:443/v1']", "`a.test` in [egress.a] can match" },
        { SECOND "destinations = ['b.test', '*.b.test', 'c.b.test']", "`*.b.test` in [egress.b]" },
        { SECOND "destinations = ['b.test']\nsecret.phantom_prefix = 'x'", "the same secret.ph" },
        { SECOND, "`destinations` is missing" },
    };
    assert_each_refused(AGENT BINDING, cases, COUNT(cases), "");
    assert_int_equal(
        assert_loads(AGENT BINDING SECOND "destinations = ['b.test']")->gateway.binding_count, 2);
}

TEST(the_reference_names_a_usable_variable) {
    static const struct refusal cases[] = {
        { "file:///key", "`file://` is not supported" },
        { "aws://default", "`aws://` is not supported" },
        { "credsd://prod", "`credsd://` is not supported" },
        { "env://", "not a variable name" },
        { "env://HOME", "another variable" },
        { "env://LD_PRELOAD", "another variable" },
        { "env://BOX_TEST_UNSET", "is not set" },
        { "env://BLANK", "is blank" },
        { "env://BROKEN", "line break" },
    };
    setenv("BLANK", " ", 1);
    setenv("BROKEN", "made-up\n", 1);
    assert_each_refused(AGENT "[egress.a]\ndestinations = ['a.test']\nsecret.ref = '", cases,
                        COUNT(cases), "'");
    unsetenv("TOKEN");
    assert_refused(AGENT BINDING SECOND "destinations = ['b.test']", "TOKEN is not set");
}

TEST(a_secret_in_the_file_is_refused_and_never_shown) {
    static const struct refusal cases[] = {
        { AGENT "env.COPY = '" SECRET "'", "box.toml:4:12: this holds the value of the bound" },
        { AGENT "env = { A = 'x" SECRET "y', LD_X = '' }", "bound secret TOKEN" },
        { AGENT "env.COPY = \"\\u006dade-up-key-0123456789\"", "bound secret TOKEN" },
        { AGENT "env.COPY = \"\"\"made-up-\\\n key-0123456789\"\"\"", "bound secret TOKEN" },
        { AGENT "env." SECRET " = 'x'", "bound secret TOKEN" },
        { AGENT "# was " SECRET, "bound secret TOKEN" },
        { "name = 'a'\nagent.command = ['agent', '--key=" SECRET "']", "bound secret TOKEN" },
        { AGENT "env.TOKEN = '" SECRET "'", "sets it to a placeholder" },
        { AGENT "env.TOKEN = 'older-key-0123456789'", "sets it to a placeholder" },
        { AGENT "env.COPY = " SECRET, "expected a value" },
        { AGENT "env.COPY = '" SECRET, "not closed" },
        { AGENT "[egress.b]\nsecret.ref = 'other-key-0123456789'", "never the secret itself" },
        { AGENT "[egress.b]\nsecret = 'other-key-0123456789'", "never the secret itself" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_each_refused("", &cases[i], 1, BINDING);
        assert_null(strstr(complaints(), "0123456789"));
        assert_null(strstr(complaints(), "ade-up"));
    }
    assert_loads(AGENT "env.COPY = 'made-up-key-0123456780'" BINDING);
}

TEST(two_secrets_on_a_line_do_not_show_each_other) {
    assert_null(load_text(AGENT "env = { A = '" SECRET "', B = '" SECRET "' }" BINDING));
    assert_contains(complaints(), "box.toml:4:43:");
    assert_null(strstr(complaints(), SECRET));
}

TEST(a_short_secret_counts_only_as_a_whole_value) {
    setenv("TOKEN", "test", 1);
    assert_loads(AGENT "env.MODE = 'testing'" BINDING);
    assert_refused(AGENT "env.MODE = 'test'" BINDING, "bound secret TOKEN");
}

TEST(hosts_map_names_to_addresses) {
    static const struct refusal cases[] = {
        { "'a.test' = 'b.test:443'", "expected an IP address" },
        { "'a.test' = '127.1'", "expected an IP address" },
        { "'a.test' = '127.0.0.1:0'", "expected an IP address" },
        { "'a.test:443' = '127.0.0.1'", "expected a host name" },
        { "'a.test' = '::1'\n'A.test.' = '::1'", "already listed" },
    };
    assert_each_refused(AGENT "[gateway.hosts]\n", cases, COUNT(cases), "");
    const struct gateway_config *g =
        &assert_loads(AGENT "[gateway.hosts]\n'A.test' = '127.0.0.1:8443'\n'b.test' = '[::1]'")
             ->gateway;
    assert_int_equal(g->routing.host_count, 2);
    assert_string_equal(g->routing.hosts[0].host, "a.test");
    const struct sockaddr_in *v4 = (const void *)&g->routing.hosts[0].address;
    assert_int_equal(v4->sin_family, AF_INET);
    assert_int_equal(ntohl(v4->sin_addr.s_addr), INADDR_LOOPBACK);
    assert_int_equal(ntohs(v4->sin_port), 8443);
    const struct sockaddr_in6 *v6 = (const void *)&g->routing.hosts[1].address;
    assert_int_equal(v6->sin6_family, AF_INET6);
    assert_memory_equal(&v6->sin6_addr, &in6addr_loopback, sizeof in6addr_loopback);
    assert_int_equal(v6->sin6_port, 0);
}

TEST(ca_files_are_pem_and_relative_to_the_config) {
    make_file("@/project/ca.pem", "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n");
    assert_int_equal(chdir(expand("@/home/notes")), 0);
    const struct gateway_config *g =
        &assert_loads(AGENT "[gateway]\nca_files = ['ca.pem']")->gateway;
    assert_int_equal(g->ca_file_count, 1);
    assert_string_equal(g->ca_files[0].path, expand("@/project/ca.pem"));
    assert_refused(AGENT "[gateway]\nca_files = ['policy.dw']", "no PEM certificate");
    assert_refused(AGENT "[gateway]\nca_files = ['a.txt']", "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_binding_has_defaults_that_follow_its_header),
        FIXTURE_TEST(a_bad_option_is_refused),
        FIXTURE_TEST(the_reference_names_a_usable_variable),
        FIXTURE_TEST(a_secret_in_the_file_is_refused_and_never_shown),
        FIXTURE_TEST(two_secrets_on_a_line_do_not_show_each_other),
        FIXTURE_TEST(a_short_secret_counts_only_as_a_whole_value),
        FIXTURE_TEST(hosts_map_names_to_addresses),
        FIXTURE_TEST(ca_files_are_pem_and_relative_to_the_config),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
