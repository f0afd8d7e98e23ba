/* [mcp.*] */
#include "fixture.h"

#include <sys/stat.h>

#define STDIO "type = 'stdio'\ncommand = ['notes']\n"
#define HTTP "type = 'http'\ndestinations = ['mcp.test/v1']\n"
#define NODE(name, script) "[mcp." name "]\ntype = 'stdio'\ncommand = ['node', '" script "']\n"

static void install(const char *path) {
    make_file(path, "");
    assert_int_equal(chmod(expand(path), 0755), 0);
}

TEST(each_kind_of_server_is_read) {
    install("@/bin/notes");
    const struct config *c = assert_loads(
        AGENT "[tool.same]\ncommand = ['agent']\n"
              "[egress.same]\ndestinations = ['a.test']\nsecret.ref = 'env://TOKEN'\n"
              "only = ['mcp.same']\n"
              "[mcp.far]\n" HTTP "secret.ref = 'env://TOKEN'\nsecret.header = 'X-Key'\n"
              "[mcp.same]\n" STDIO "filesystem.read = ['~/.ssh']\n"
              "[mcp.open]\ntype = 'http'\ndestinations = ['open.test']");
    const struct gateway_config *g = &c->gateway;
    assert_int_equal(g->server_count, 3);
    assert_null(g->servers[0].process);
    assert_string_equal(g->servers[0].destinations[0].host, "mcp.test");
    assert_int_equal(g->binding_count, 2);
    assert_string_equal(g->bindings[1].name, "mcp.far");
    assert_string_equal(g->bindings[1].header, "X-Key");
    const struct process_config *p = g->servers[1].process;
    assert_ptr_equal(p, &c->tools[1]);
    assert_string_equal(p->table, "mcp.same");
    assert_string_equal(p->program, expand("@/bin/notes"));
    assert_string_equal(p->workspace, expand("@/project"));
    assert_string_equal(p->credential_reads.items[0], "~/.ssh");
    assert_true(p->is_server && !p->shares_program && !c->tools[0].is_server);
    assert_null(g->servers[2].process);
}

TEST(a_name_becomes_a_namespace_that_a_rule_can_spell) {
    static const char *const cases[][2] = {
        { "9-notes", "_9_notes" }, { "a.b-c", "a_b_c" },      { "like", "like_" },
        { "box", "box" },          { "--cedar", "__cedar_" }, { "__cedar", "__cedar_" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(drop_str) char *text = xformat(AGENT "[mcp.'%s']\n" HTTP, cases[i][0]);
        assert_string_equal(assert_loads(text)->gateway.servers[0].space, cases[i][1]);
    }
}

TEST(a_mistake_in_a_server_is_refused) {
    install("@/bin/notes");
    install("@/bin/node");
    static const struct refusal cases[] = {
        { "[mcp.a]\ncommand = ['notes']", "`type` is missing in [mcp.a]" },
        { "[mcp.a]\ntype = 'sse'", "unknown type" },
        { "[mcp.a]\ntype = 'stdio'", "`command` is missing in [mcp.a]" },
        { "[mcp.a]\ntype = 'http'", "`destinations` is missing in [mcp.a]" },
        { "[mcp.a]\n" STDIO "secret.ref = 'env://TOKEN'", "is for a server of type \"http\"" },
        { "[mcp.a]\n" HTTP "env.A = 'a'", "is for a server of type \"stdio\"" },
        { "[mcp.a]\n" STDIO "filesystem.exec = []", "it belongs in [agent.filesystem]" },
        { "[mcp.a]\n" STDIO "filesystem.write = ['@/bin']", "which is on your PATH" },
        { "filesystem.write = ['@/bin']\n[mcp.a]\n" STDIO, "which is on your PATH" },
        { "[mcp.a]\n" STDIO "env.A = '" SECRET "'\n[mcp.b]\n" HTTP "secret.ref = 'env://TOKEN'",
          "the value of the bound secret TOKEN" },
        { "[mcp.a]\n" HTTP "secret.ref = '" SECRET "'", "never the secret itself" },
        { "[mcp.a]\n" HTTP "only = ['agent']", "add secret.ref" },
        { "[mcp.a]\n" HTTP "secret.ref = 'env://TOKEN'\nonly = ['mcp.a']", "runs elsewhere" },
        { "[mcp.a]\ntype = 'http'\ndestinations = []", "is empty" },
        { "[mcp.a]\ntype = 'http'\ndestinations = ['https://a.test']", "has no scheme" },
        { "[mcp.a]\ntype = 'stdio'\ncommand = []", "names no program" },
        { "[mcp.a]\ntype = 'stdio'\ncommand = ['absent']", "there is no program `absent`" },
        { "[mcp.a]\ntype = 'stdio'\ncommand = ['@/bin/notes']", "is a bare name" },
        { "[mcp.a]\ntype = 'stdio'\ncommand = ['python3', 'a.py']", "cannot be a server's" },
        { "[mcp.a]\ntype = 'stdio'\ncommand = ['node']", "add the server's" },
        { "[mcp.a]\n" STDIO "[mcp.b]\ntype = 'stdio'\ncommand = ['notes', 'b']", "also runs" },
        { NODE("a", "x") NODE("b", "x"), "[mcp.a] also runs `node` with these arguments" },
        { "[tool.t]\ncommand = ['node', 'x']\n" NODE("b", "x"), "[tool.t] also runs" },
        { "[mcp.'a b']\n" HTTP, "cannot be a name" },
        { "[mcp.Box]\n" HTTP, "the box's own actions" },
        { "[mcp.a-b]\n" HTTP "[mcp.a_b]\n" STDIO, "as a_b::Action" },
    };
    assert_each_refused(AGENT, cases, COUNT(cases), "\n");
    assert_warns(AGENT "filesystem.write = ['~/notes']\n[mcp.a]\n" STDIO
                       "env.PATH = '@/home/notes/sub:@/bin'",
                 "could replace that server");
}

TEST(the_host_of_a_server_is_its_alone) {
    static const struct refusal cases[] = {
        { "[mcp.a]\ntype = 'http'\ndestinations = ['mcp.test:8443']", "[mcp.a] also names" },
        { "[egress.a]\nsecret.ref = 'env://TOKEN'\ndestinations = ['*.test/other']",
          "[egress.a] also names" },
        { "[gateway]\npassthrough = ['mcp.test:22']", "[gateway] passthrough also names" },
        { "[gateway.fields.a]\nfrom = 'body.a'\ntype = 'Long'\ndestinations = ['mcp.test']",
          "[gateway.fields.a] also names" },
    };
    assert_each_refused(AGENT, cases, COUNT(cases), "\n[mcp.b]\n" HTTP);
    assert_loads(AGENT "[gateway]\npassthrough = ['*.mcp.test:22']\n"
                       "hosts.'mcp.test' = '127.0.0.1'\n[mcp.b]\n" HTTP);
}

TEST(a_program_with_other_uses_is_shared) {
    install("@/bin/node");
    install("@/bin/notes");
    const struct config *c = assert_loads(AGENT NODE("a", "x") NODE("b", "y"));
    assert_true(c->tools[0].shares_program && c->tools[1].shares_program);
    static const char *const uses[] = { "filesystem.exec = ['@/bin/notes']",
                                        "[tool.t]\ncommand = ['notes']", "" };
    for (size_t i = 0; i < COUNT(uses); i++) {
        SCOPED(drop_str)
        char *text =
            xformat(AGENT "%s\n[mcp.a]\ntype = 'stdio'\ncommand = ['notes', 'a']", uses[i]);
        assert_int_equal(assert_loads(text)->gateway.servers[0].process->shares_program,
                         *uses[i] != '\0');
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_kind_of_server_is_read),
        FIXTURE_TEST(a_name_becomes_a_namespace_that_a_rule_can_spell),
        FIXTURE_TEST(a_mistake_in_a_server_is_refused),
        FIXTURE_TEST(the_host_of_a_server_is_its_alone),
        FIXTURE_TEST(a_program_with_other_uses_is_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
