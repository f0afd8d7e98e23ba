/* The top level of box.toml, its shape, and the files that it names. */
#include "fixture.h"

#include <sys/stat.h>

TEST(a_minimal_config_gets_defaults_and_creates_nothing) {
    const struct config *c = assert_loads(AGENT);
    assert_string_equal(c->name, "test");
    assert_string_equal(c->operator_home, expand("@/home"));
    assert_string_equal(c->file.path, expand("@/project/box.toml"));
    assert_string_equal(c->file.source.text.ptr, AGENT);
    assert_null(c->policy);
    assert_true(c->box_dir_is_default);
    assert_contains(c->box_dir, expand("@/home/.local/state/boxwood/test-"));
    assert_int_equal(access(expand("@/home/.local"), F_OK), -1);
}

TEST(the_default_box_dir_follows_the_real_path_of_the_config) {
    SCOPED(drop_str) char *first = xstrdup(assert_loads(AGENT)->box_dir);
    make_link("@/alias.toml", "project/box.toml");
    assert_string_equal(load_path("@/alias.toml")->box_dir, first);
    make_file("@/project/other.toml", AGENT);
    assert_string_not_equal(load_path("other.toml")->box_dir, first);
}

TEST(box_dir_is_canonical_and_apart_from_everything_else) {
    static const struct refusal cases[] = {
        { "state", "must be an absolute path" },
        { "~/state", "`~` is not expanded in box_dir; write @/home/state" },
        { "@/no/state", "the parent of box_dir" },
        { "@/link", "is a symbolic link" },
        { "@/link/", "is a symbolic link" },
        { "@/bin/agent", "is a file" },
        { "@/project", "holds box.toml" },
        { "@/home", "holds your home" },
        { "@/project/state", "encloses box_dir" },
    };
    make_link("@/link", "home/notes");
    assert_each_refused("box_dir = '", cases, COUNT(cases), "'\n" AGENT);
    assert_refused("box_dir = '@/bin'\npolicy = '@/bin/agent'\n" AGENT, "holds @/bin/agent");
    const struct config *c = assert_loads("box_dir = '@/link/state/'\n" AGENT);
    assert_string_equal(c->box_dir, expand("@/home/notes/state"));
    assert_false(c->box_dir_is_default);
}

TEST(the_policy_is_found_beside_the_config_with_its_identity_and_links) {
    struct stat st;
    assert_int_equal(stat("policy.dw", &st), 0);
    make_link("@/project/rules", "../project");
    make_link("@/project/current.dw", "@/project/policy.dw");
    assert_string_equal(assert_loads("policy = 'policy.dw'\n" AGENT)->policy->source.name,
                        "policy.dw");
    assert_int_equal(chdir(expand("@/home/notes")), 0);
    const struct authority *p = assert_loads("policy = 'rules/current.dw'\n" AGENT)->policy;
    assert_string_equal(p->path, expand("@/project/policy.dw"));
    assert_string_equal(p->source.text.ptr, "// rules\n");
    assert_int_equal(p->inode, st.st_ino);
    assert_int_equal(p->device, st.st_dev);
    assert_int_equal(p->links.count, 2);
    assert_string_equal(p->links.items[0], expand("@/project/rules"));
    assert_string_equal(p->links.items[1], expand("@/project/current.dw"));
}

TEST(only_a_regular_file_of_bounded_size_is_read) {
    static const struct refusal cases[] = {
        { "absent.dw", "No such file" }, { "fifo", "not a regular file" },
        { "..", "is a directory" },      { "loop", "symbolic links" },
        { "huge", "over the limit" },
    };
    assert_int_equal(mkfifo("fifo", 0600), 0);
    make_link("@/project/loop", "loop");
    make_file("@/project/huge", "");
    assert_int_equal(truncate("huge", (4 << 20) + 1), 0);
    assert_each_refused("policy = '", cases, COUNT(cases), "'\n" AGENT);
    assert_contains(complaints(), "box.toml:1:10: cannot read the policy file huge");
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_null(load_path(cases[i].text));
        assert_contains(complaints(), cases[i].part);
    }
}

TEST(one_mistake_gives_one_message_with_its_place_and_fix) {
    static const struct refusal cases[] = {
        { "name = 'a'\n[agent]\ncomand = ['agent']",
          "box.toml:3:1: unknown key `comand` in [agent]; did you mean `command`?" },
        { "name = 'a'\n[agent]\nrun = ['agent']",
          "the keys there are `command`, `workspace`, `env`, `filesystem`" },
        { "name = 'a'\n[agnet]\ncommand = ['agent']", "did you mean `agent`?" },
        { "[agent]\nname = 'a'\ncommand = ['agent']", "belongs at the top level" },
        { AGENT "read = []", "it belongs in [agent.filesystem]" },
        { AGENT "[filesystem]", "write [agent.filesystem]" },
        { AGENT "[egress.a]\nsecret = 'env://KEY'", "write secret.ref = " },
        { "[agent]\ncommand = ['agent']", "box.toml:1:1: `name` is missing" },
        { "name = 'a'", "`agent` is missing" },
        { "name = 'a'\n[agent]", "box.toml:2:2: `command` is missing in [agent]; add command =" },
        { "name = 'a'\nagent.command = 'agent'", "box.toml:2:17: expected an array" },
        { "name = 'a'\nagent.command = ['agent', 1]", "box.toml:2:27: expected a string" },
        { "name = 'a'\n[[agent]]", "expected a table" },
        { "name = a", "box.toml:1:8: expected a value" },
        { "name = 'a/b'\nagent.command = ['agent']", "cannot be a name" },
        { "name = '..'\nagent.command = ['agent']", "cannot be a name" },
        { "name = '123456789012345678901234567890123'\nagent.command = ['agent']", "1 to 32" },
        { AGENT "workspace = \"@/project\\u0000x\"", "NUL" },
        { AGENT "env = { \"A\\u0000\" = 'x' }", "NUL" },
        { AGENT "workspace = '<HOME>/a'\nenv.TMPDIR = '<HOME>/b'", "replace it with @/home" },
        { AGENT "[egress]\ndestinations = ['a.test']\nsecret.ref = 'env://TOKEN'",
          "needs a label" },
        { AGENT "[egress.'a b']", "cannot be a name" },
        { AGENT "[gateway.hosts]\nslack.test = '127.0.0.1'", "a dot needs \"quotes\"" },
    };
    assert_each_refused("", cases, COUNT(cases), "\n");
}

TEST(a_key_that_is_not_built_is_refused_by_name) {
    static const struct refusal cases[] = {
        { "isolation = 'auto'", "`agent.isolation` is not supported" },
    };
    assert_each_refused(AGENT, cases, COUNT(cases), "\n");
}

TEST(a_list_past_its_limit_is_refused) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, "name = 'a'\nagent.command = [");
    for (int i = 0; i < 1024; i++)
        buf_add_str(&text, "'agent',");
    buf_add_char(&text, ']');
    assert_int_equal(assert_loads(buf_str(&text))->agent.command.count, 1024);
    buf_truncate(&text, text.len - 1);
    buf_add_str(&text, "'more']");
    assert_refused(buf_str(&text), "limit of 1024");
}

TEST(the_operators_home_is_canonical_and_not_the_system) {
    static const char *const bad[] = { "", "home", "/", "/usr", "@/absent", "@/bin/agent" };
    make_link("@/link", "home");
    setenv("HOME", expand("@/link/"), 1);
    assert_string_equal(assert_loads(AGENT)->operator_home, expand("@/home"));
    for (size_t i = 0; i < COUNT(bad); i++) {
        setenv("HOME", expand(bad[i]), 1);
        assert_null(load_text(AGENT));
        assert_contains(complaints(), "$HOME");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_minimal_config_gets_defaults_and_creates_nothing),
        FIXTURE_TEST(the_default_box_dir_follows_the_real_path_of_the_config),
        FIXTURE_TEST(box_dir_is_canonical_and_apart_from_everything_else),
        FIXTURE_TEST(the_policy_is_found_beside_the_config_with_its_identity_and_links),
        FIXTURE_TEST(only_a_regular_file_of_bounded_size_is_read),
        FIXTURE_TEST(one_mistake_gives_one_message_with_its_place_and_fix),
        FIXTURE_TEST(a_key_that_is_not_built_is_refused_by_name),
        FIXTURE_TEST(a_list_past_its_limit_is_refused),
        FIXTURE_TEST(the_operators_home_is_canonical_and_not_the_system),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
