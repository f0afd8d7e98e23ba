/* [tool.*], [limits], and the lists that are not grants. */
#include "fixture.h"

#include <sys/stat.h>
#include <sys/un.h>

#define TOOL AGENT "[tool.t]\ncommand = ['agent', 'sub']\n"

static void assert_paths(struct strings got, const char *joined) {
    SCOPED(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < got.count; i++)
        buf_printf(&text, "%s%s", i ? " " : "", got.items[i]);
    assert_string_equal(buf_str(&text), expand(joined));
}

static void test_a_tool_has_its_own_settings_and_none_of_the_agents(void **state) {
    (void)state;
    const struct config *c = assert_loads(
        AGENT "env.A = 'a'\nfilesystem.read = ['~/notes']\n"
              "[tool.bare]\ncommand = ['agent']\n"
              "[tool.full]\ncommand = ['agent', 'push']\nworkspace = '@/home/notes'\nenv.B = 'b'\n"
              "network.contain_egress = false\nunwatched = ['~/.ssh']\n"
              "filesystem = { read = ['~/.ssh'], write_file = ['~/.ssh/id'], "
              "list = ['~/.config/gh'], deny = ['~/.aws'] }");
    assert_null(c->agent.tool);
    assert_int_equal(c->tool_count, 2);
    const struct process_config *bare = &c->tools[0], *full = &c->tools[1];
    assert_string_equal(bare->tool, "bare");
    assert_null(bare->workspace);
    assert_false(bare->direct_network);
    assert_int_equal(bare->env_count + bare->grant_count + bare->credential_reads.count, 0);
    assert_string_equal(full->workspace, expand("@/home/notes"));
    assert_string_equal(full->env[0].name, "B");
    assert_true(full->direct_network);
    assert_paths(full->credential_reads, "~/.ssh ~/.config/gh");
    assert_paths(full->unwatched, "@/home/.ssh");
    assert_false(assert_loads(TOOL "network.contain_egress = true")->tools[0].direct_network);
}

static void test_a_mistake_in_a_tool_is_refused(void **state) {
    (void)state;
    static const struct refusal cases[] = {
        { "filesystem.exec = []", "it belongs in [agent.filesystem]" },
        { "filesystem.metadata = []", "it belongs in [agent.filesystem]" },
        { "filesystem.reach = []", "it belongs in [agent.filesystem]" },
        { "sockets = []", "it belongs in [agent]" },
        { "network.contain_egress = 'no'", "write true or false" },
        { "filesystem.read = ['~']", "encloses the credential store" },
        { "env.LD_PRELOAD = 'x'", "changes what code" },
        { "workspace = '@/home'", "is your home" },
        { "[tool.u]\ncommand = ['@/bin/alias', 'sub']", "[tool.t] also runs" },
        { "[tool.u]", "`command` is missing in [tool.u]" },
        { "env.TOKEN = 'x'\n[egress.e]\ndestinations = ['a.test']\nsecret.ref = 'env://TOKEN'",
          "is a bound secret" },
    };
    make_link("@/bin/alias", "agent");
    assert_each_refused(TOOL, cases, COUNT(cases), "");
    assert_refused(AGENT "network.contain_egress = true", "it belongs in [tool.NAME]");
    assert_loads(TOOL "[tool.u]\ncommand = ['@/bin/alias', 'other']");
}

static void make_script(const char *path, const char *text) {
    make_file(path, text);
    assert_int_equal(chmod(expand(path), 0755), 0);
}

static void test_what_starts_a_command_is_found(void **state) {
    (void)state;
    make_script("@/bin/env", "");
    make_script("@/bin/real", "#! @/bin/env -S A=b alias -x\n");
    make_script("@/bin/loop", "#!@/bin/loop\n");
    make_link("@/bin/alias", "env");
    make_link("@/bin/script", "real");
    const struct process_config *t = assert_loads(AGENT "[tool.t]\ncommand = ['script']")->tools;
    assert_string_equal(t->program, expand("@/bin/real"));
    assert_paths(t->interpreters, "@/bin/env @/bin/env");
    assert_paths(t->links, "@/bin/script @/bin/alias");
    assert_loads(AGENT "[tool.t]\ncommand = ['loop']");
}

static void test_limits_are_read_in_their_units(void **state) {
    (void)state;
    struct limits_config got =
        assert_loads(AGENT "[limits]\nmemory = '4G'\nprocesses = 512\ntime = '2h'")->limits;
    assert_int_equal(got.memory_bytes, UINT64_C(4) << 30);
    assert_int_equal(got.processes, 512);
    assert_int_equal(got.seconds, 7200);
    got = assert_loads(AGENT "[limits]")->limits;
    assert_int_equal(got.memory_bytes + got.processes + got.seconds, 0);
    static const struct refusal cases[] = {
        { "memory = '4'", "expected a size" },     { "memory = '0G'", "expected a size" },
        { "memory = '1.5G'", "expected a size" },  { "memory = 'G'", "expected a size" },
        { "memory = '1025T'", "expected a size" }, { "memory = 4", "expected a string" },
        { "time = '1h30m'", "expected a time" },   { "time = '-1s'", "expected a time" },
        { "processes = 0", "from 1 to" },          { "processes = '9'", "a whole number" },
    };
    assert_each_refused(AGENT "[limits]\n", cases, COUNT(cases), "");
}

static void test_reach_unwatched_and_sockets_are_checked(void **state) {
    (void)state;
    SCOPED(drop_fd) int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = { AF_UNIX, "service" };
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    const struct process_config *agent =
        &assert_loads(AGENT "sockets = ['@/project/service']\nunwatched = ['~/notes/sub']\n"
                            "[agent.filesystem]\nread = ['~/notes']\nreach = ['@']\n"
                            "unwatched = ['~/notes/a.txt']")
             ->agent;
    assert_paths(agent->sockets, "@/project/service");
    assert_paths(agent->reach, "@");
    assert_paths(agent->unwatched, "@/home/notes/a.txt @/home/notes/sub");

    make_link("@/home/link", "notes");
    static const struct refusal cases[] = {
        { "filesystem.reach = ['/']", "is a system path" },
        { "filesystem.reach = ['/proc/1']", "which the box provides itself" },
        { "filesystem.reach = ['~/.ssh']", "part of the credential store" },
        { "filesystem.reach = ['~/link']", "is a symbolic link" },
        { "filesystem.reach = ['~/notes/a.txt']", "`reach` takes directories" },
        { "filesystem.reach = ['~/notes', '~/notes']", "listed twice" },
        { "filesystem = { reach = ['~/notes/sub'], deny = ['~/notes'] }", "already withheld" },
        { "unwatched = ['~/notes']", "no grant of this table covers" },
        { "filesystem = { read = ['~/notes/sub'], unwatched = ['~/notes'] }", "no grant" },
        { "filesystem = { metadata = ['~/notes'], unwatched = ['~/notes'] }", "no grant" },
        { "sockets = ['~/notes/a.txt']", "is not a Unix socket" },
        { "sockets = ['~/missing']", "does not exist" },
        { "sockets = ['abstract']", "expected an absolute path" },
    };
    assert_each_refused(AGENT, cases, COUNT(cases), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_tool_has_its_own_settings_and_none_of_the_agents),
        FIXTURE_TEST(test_a_mistake_in_a_tool_is_refused),
        FIXTURE_TEST(test_what_starts_a_command_is_found),
        FIXTURE_TEST(test_limits_are_read_in_their_units),
        FIXTURE_TEST(test_reach_unwatched_and_sockets_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
