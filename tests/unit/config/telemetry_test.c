#include "fixture.h"

#define FILE_TARGET "[telemetry.t]\nkind = 'file'\ndestination = "
#define OTLP_TARGET "[telemetry.t]\nkind = 'otlp'\ndestination = "
#define COLLECTOR OTLP_TARGET "'https://otlp.test'\n"

static const struct target_config *first(const char *text) {
    return &assert_loads(text)->telemetry.targets[0];
}

TEST(each_kind_of_target_is_read) {
    const struct target_config *t = first(AGENT FILE_TARGET "'~/new/r.jsonl'\ninclude = ['deny']");
    assert_string_equal(t->path, expand("@/home/new/r.jsonl"));
    assert_true(t->takes[TOPIC_DENY] && t->takes[TOPIC_LOGS] && t->takes[TOPIC_METRICS]);
    assert_false(t->takes[TOPIC_PERMIT] || t->takes[TOPIC_TRACE]);

    t = first(AGENT OTLP_TARGET "'https://OTLP.test/a/b/'\nsecret.ref = 'secret://TOKEN'");
    assert_true(t->tls && t->port == 443 && t->takes[TOPIC_PERMIT] && !t->path);
    assert_string_equal(t->host.text, "otlp.test");
    assert_string_equal(t->base_path, "/a/b");
    assert_string_equal(t->secret.prefix, "Bearer ");
    assert_string_equal(config_secret_of(&t->secret), SECRET);

    t = first(AGENT OTLP_TARGET
              "'http://[::1]:4318'\nsecret = { ref = 'env://TOKEN', header = 'K' }");
    assert_true(!t->tls && t->port == 4318 && !*t->base_path && !*t->secret.prefix);
}

TEST(a_mistake_in_a_target_is_refused) {
    static const struct refusal cases[] = {
        { "[telemetry]\nkind = 'file'", "needs a label" },
        { "[telemetry.t]\nkind = 'file'", "`destination` is missing" },
        { "[telemetry.t]\nkind = 'grpc'\ndestination = 'x'", "unknown kind" },
        { COLLECTOR "include = []", "`include` is empty" },
        { COLLECTOR "include = ['deny', 'deny']", "already listed" },
        { COLLECTOR "include = ['denied']", "unknown kind of record" },
        { COLLECTOR "secret.ref = 'env://UNSET'", "UNSET is not set" },
        { COLLECTOR "secret.ref = 'secret://PATH'", "use another variable" },
        { COLLECTOR "secret.ref = 'aws://default'", "sent as it is" },
        { COLLECTOR "secret = { ref = 'env://TOKEN', header = 'Host' }", "cannot carry a secret" },
        { COLLECTOR "secret = { ref = 'env://TOKEN', header = 'content-type' }", "box sets" },
        { COLLECTOR "secret = { ref = 'env://TOKEN', prefix = '' }", "unknown key `prefix`" },
        { OTLP_TARGET "'http://otlp.test'\nsecret.ref = 'env://TOKEN'", "in the clear" },
        { OTLP_TARGET "'http://127.test'\nsecret.ref = 'env://TOKEN'", "in the clear" },
        { OTLP_TARGET "'localhost:4318'", "base URL" },
        { OTLP_TARGET "'https://'", "base URL" },
        { OTLP_TARGET "\"https://me\\u0040otlp.test\"", "base URL" },
        { OTLP_TARGET "'https://otlp.test/a?b'", "base URL" },
        { OTLP_TARGET "'https://otlp.test/a b'", "base URL" },
        { OTLP_TARGET "'https://otlp.test/v1/traces'", "box adds `/v1/traces` itself" },
        { FILE_TARGET "'~/r'\nsecret.ref = 'env://TOKEN'", "a file needs no secret" },
        { FILE_TARGET "'r.jsonl'", "absolute" },
        { FILE_TARGET "'~/notes/../r'", "`..`" },
        { FILE_TARGET "'~'", "not a regular file" },
        { FILE_TARGET "'/dev/stdout'", "not a regular file" },
        { FILE_TARGET "'~/.ssh/r'", "credential store" },
        { FILE_TARGET "'~/link'", "is a symbolic link" },
        { FILE_TARGET "'@/project/box.toml'", "another use" },
        { FILE_TARGET "'@/state/r'", "not below its private/" },
        { FILE_TARGET "'@/state/private/journal/r'", "the box's own state" },
        { FILE_TARGET "'~/r'\n[telemetry.u]\nkind = 'file'\ndestination = '~/r'", "[telemetry.t]" },
        { FILE_TARGET "'~/r.1'\n[telemetry.u]\nkind = 'file'\ndestination = '~/r'", "another use" },
        { FILE_TARGET "'~/notes/a.txt'\n[agent.filesystem]\nread_file = ['~/notes/a.txt']",
          "holds the box's records" },
    };
    make_link("@/home/link", "@/home/elsewhere");
    assert_each_refused("box_dir = '@/state'\n" AGENT, cases, COUNT(cases), "\n");
}

TEST(the_secret_is_screened_from_the_config_and_erased) {
    static const struct refusal cases[] = {
        { COLLECTOR "secret.ref = '" SECRET "'", "never the secret itself" },
        { COLLECTOR "secret.ref = 'secret://TOKEN' # " SECRET, "bound secret TOKEN" },
        { COLLECTOR "secret.ref = 'secret://TOKEN'\nx = " SECRET, "expected a value" },
        { "env.A = '" SECRET "'\n" COLLECTOR "secret.ref = 'env://TOKEN'", "bound secret TOKEN" },
        { "env.TOKEN = 'x'\n" COLLECTOR "secret.ref = 'env://TOKEN'", "no sandbox may have it" },
        { "[egress.a]\ndestinations = ['a.test']\nsecret.ref = 'secret://TOKEN'", "env://NAME" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_each_refused(AGENT, &cases[i], 1, "\n");
        assert_null(strstr(complaints(), SECRET));
        assert_null(strstr(complaints(), "placeholder"));
    }
    const struct config *c = assert_loads(AGENT COLLECTOR "secret.ref = 'secret://TOKEN'");
    const char *value = getenv("TOKEN");
    assert_string_equal(config_secret_in(c, SLICE("--key=" SECRET)), "TOKEN");
    assert_false(config_has_placeholder(c, "TOKEN"));
    config_erase_secrets(c);
    assert_true(!*value && !getenv("TOKEN"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_kind_of_target_is_read),
        FIXTURE_TEST(a_mistake_in_a_target_is_refused),
        FIXTURE_TEST(the_secret_is_screened_from_the_config_and_erased),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
