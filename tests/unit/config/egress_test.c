/* [egress.*], [gateway], and keeping secrets out of the box and out of messages. */
#include "config/protected.h"
#include "fixture.h"

#include <arpa/inet.h>

#define BINDING "\n[egress.a]\ndestinations = ['a.test']\nsecret.ref = 'env://TOKEN'\n"
#define SECOND "[egress.b]\nsecret.ref = 'env://TOKEN'\n"
#define QUERY "secret.placement = 'query_param'\n"
#define TOOL "[tool.t]\ncommand = ['agent']\n"
#define FROM(ref) "\n[egress.a]\ndestinations = ['a.test']\nsecret.ref = '" ref "'\n"
#define FROM_FILE FROM("file://@/home/key")

TEST(a_binding_has_defaults_that_follow_its_header) {
    const struct binding *b = assert_loads(AGENT BINDING)->gateway.bindings;
    assert_string_equal(b->name, "egress.a");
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
        { "secret.placement = 'basic_auth'", "has no colon" },
        { "secret.placement = 'query_param'", "add secret.param" },
        { "secret.param = 'key'", "needs secret.placement = \"query_param\"" },
        { QUERY "secret.param = 'a&b'", "name alone" },
        { QUERY "secret.param = 'key'\nsecret.header = 'Key'", "secret.header needs" },
        { "secret.placement = 'basic_auth'\nsecret.prefix = 'x'", "secret.prefix needs" },
        { "secret.variable = 'OTHER'", "is for file://" },
        { "only = []", "`only` is empty" },
        { "only = ['agnet']", "did you mean `agent`" },
        { "only = ['tool.absent']", "no such table" },
        { "only = ['tool.t']\n" TOOL "network.contain_egress = false", "around the gateway" },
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

TEST(the_reference_names_a_usable_source) {
    static const struct refusal cases[] = {
        { "file:///key", "does not exist" },
        { "file://key", "absolute" },
        { "file://@/home", "is a directory" },
        { "file:///dev/null", "not a regular file" },
        { "aws://", "a profile's name" },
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

TEST(placements_and_only_are_read) {
    const struct binding *b =
        assert_loads(AGENT BINDING QUERY "secret.param = 'key'\nonly = ['agent', 'tool.t']\n" TOOL)
            ->gateway.bindings;
    assert_int_equal(b->placement, PLACEMENT_QUERY);
    assert_string_equal(b->param, "key");
    assert_int_equal(b->only_count, 2);
    assert_string_equal(b->only[1], "tool.t");
    setenv("TOKEN", "user:made-up", 1);
    b = assert_loads(AGENT BINDING "secret.placement = 'basic_auth'")->gateway.bindings;
    assert_int_equal(b->placement, PLACEMENT_BASIC);
}

TEST(a_file_holds_one_line) {
    static const char *const good[] = { SECRET, SECRET "\n", "\xef\xbb\xbf" SECRET "\r\n" };
    SCOPED(drop_str) char *large = xformat("%0*d", SECRET_FILE_MAX + 1, 0);
    const struct refusal bad[] = {
        { "", "is blank" },
        { " \n", "is blank" },
        { SECRET "\nmore\n", "line break" },
        { "\xff\xfe" SECRET, "UTF-16" },
        { large, "over the limit" },
    };
    for (size_t i = 0; i < COUNT(good); i++) {
        make_file("@/home/key", good[i]);
        assert_string_equal(config_secret_of(assert_loads(AGENT FROM_FILE)->gateway.bindings),
                            SECRET);
    }
    for (size_t i = 0; i < COUNT(bad); i++) {
        make_file("@/home/key", bad[i].text);
        assert_refused(AGENT FROM_FILE, bad[i].part);
        assert_null(strstr(complaints(), SECRET));
    }
}

TEST(a_file_has_a_placeholder_only_with_a_variable) {
    static const struct refusal cases[] = {
        { "secret.inject = 'phantom'", "name one with secret.variable" },
        { "secret.phantom_prefix = 'sk-'", "name one with secret.variable" },
        { "secret.variable = 'PATH'", "another variable" },
        { "secret.variable = 'KEY'\n" TOOL "env.KEY = 'x'", "sets it to a placeholder" },
    };
    make_file("@/home/key", SECRET);
    assert_each_refused(AGENT FROM_FILE, cases, COUNT(cases), "");
    const struct binding *b = assert_loads(AGENT FROM_FILE)->gateway.bindings;
    assert_null(b->variable);
    assert_true(b->always);
    b = assert_loads(AGENT FROM_FILE "secret.variable = 'KEY'")->gateway.bindings;
    assert_string_equal(b->variable, "KEY");
    assert_false(b->always);
}

TEST(a_files_secret_is_kept_out_of_the_config_and_then_erased) {
    static const struct refusal cases[] = {
        { "env.COPY = '" SECRET "'", "the value of the bound secret" },
        { "env.COPY = " SECRET, "expected a value" },
    };
    make_file("@/home/key", SECRET);
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_each_refused(AGENT, &cases[i], 1, FROM_FILE);
        assert_null(strstr(complaints(), SECRET));
    }
    const struct config *c = assert_loads(AGENT FROM_FILE);
    assert_string_equal(c->secret_files->bytes, SECRET);
    config_erase_secrets(c);
    assert_string_equal(c->secret_files->bytes, "");
    assert_string_equal(getenv("TOKEN"), ""); /* It held a copy. */
}

TEST(an_aws_binding_takes_no_options_and_protects_its_files) {
    static const struct refusal cases[] = {
        { "secret.placement = 'header'", "remove secret.placement" },
        { "secret.inject = 'always'", "remove secret.inject" },
        { "secret.variable = 'KEY'", "remove secret.variable" },
    };
    unsetenv("AWS_CONFIG_FILE");
    setenv("AWS_SHARED_CREDENTIALS_FILE", "~/notes/keys", 1);
    assert_each_refused(AGENT FROM("aws://dev"), cases, COUNT(cases), "");
    const struct config *c = assert_loads(AGENT FROM("aws://dev"));
    unsetenv("AWS_SHARED_CREDENTIALS_FILE");
    assert_string_equal(c->gateway.bindings->profile, "dev");
    assert_string_equal(c->gateway.aws_config_file, expand("@/home/.aws/config"));
    assert_true(config_protects(c, expand("@/home/.aws/sso/cache/a.json")));
    assert_false(config_exposes(c, expand("@/home/notes/keys")));
    assert_true(config_exposes(c, expand("@/home/notes/a.txt")));
    assert_false(config_exposes(c, "/usr/bin"));
    make_link("@/home/programs", "/usr/bin");
    assert_true(config_exposes(c, expand("@/home/programs")));
}

TEST(a_grant_that_could_give_nothing_is_refused) {
    make_file("@/home/notes/key", SECRET);
    assert_refused(AGENT "filesystem.read_file = ['~/notes/key']" FROM("file://@/home/notes/key"),
                   "no grant can open");
    assert_loads(AGENT "filesystem.read = ['~/notes']" FROM("file://@/home/notes/key"));
    make_dir("@/home/.aws");
    assert_refused(AGENT FROM("aws://dev") TOOL "filesystem.read = ['~/.aws']",
                   "no grant can open");
    assert_loads(AGENT BINDING TOOL "filesystem.read = ['~/.aws']");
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
        FIXTURE_TEST(the_reference_names_a_usable_source),
        FIXTURE_TEST(placements_and_only_are_read),
        FIXTURE_TEST(a_file_holds_one_line),
        FIXTURE_TEST(a_file_has_a_placeholder_only_with_a_variable),
        FIXTURE_TEST(a_files_secret_is_kept_out_of_the_config_and_then_erased),
        FIXTURE_TEST(an_aws_binding_takes_no_options_and_protects_its_files),
        FIXTURE_TEST(a_grant_that_could_give_nothing_is_refused),
        FIXTURE_TEST(a_secret_in_the_file_is_refused_and_never_shown),
        FIXTURE_TEST(two_secrets_on_a_line_do_not_show_each_other),
        FIXTURE_TEST(a_short_secret_counts_only_as_a_whole_value),
        FIXTURE_TEST(hosts_map_names_to_addresses),
        FIXTURE_TEST(ca_files_are_pem_and_relative_to_the_config),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
