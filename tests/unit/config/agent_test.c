/* The [agent] table and its filesystem lists. */
#include "fixture.h"

#include <sys/stat.h>

#define LISTS AGENT "[agent.filesystem]\n"

TEST(the_command_is_found_on_the_path_and_resolved) {
    make_link("@/home/notes/alias", "@/bin/agent");
    make_link("@/tools", "home/notes");
    const struct process_config *p =
        &assert_loads("name = 'a'\n[agent]\ncommand = ['alias', '$X', '']\n"
                      "env.PATH = '@/absent:@/tools'")
             ->agent;
    assert_int_equal(p->command.count, 3);
    assert_string_equal(p->command.items[0], "alias");
    assert_string_equal(p->command.items[1], "$X");
    assert_string_equal(p->launch, expand("@/home/notes/alias"));
    assert_string_equal(p->program, expand("@/bin/agent"));
    assert_string_equal(p->search_path, expand("@/absent:@/tools"));
    assert_string_equal(assert_loads(AGENT)->agent.search_path, expand("@/bin"));
    unsetenv("PATH");
    assert_string_equal(assert_loads("name = 'a'\nagent.command = ['sh']")->agent.search_path,
                        "/usr/bin:/bin");
}

TEST(a_command_that_cannot_run_is_refused) {
    static const struct refusal cases[] = {
        { "", "names no program" },
        { "''", "names no program" },
        { "'absent'", "no program `absent` on the PATH @/bin" },
        { "'agent --flag'", "a string of its own" },
        { "'../bin/agent'", "absolute" },
        { "'~/agent'", "write @/home/agent" },
        { "'@/bin'", "Is a directory" },
        { "'@/project/policy.dw'", "Permission denied" },
        { "'${X}'", "`${` is reserved" },
        { "'agent', 'a${'", "`${` is reserved" },
        { "'agent', '${OTEL_EXPORTER_OTLP_ENDPOINT}${OTEL_EXPORTER_OTLP_HEADERS}'", "is reserved" },
        { "'agent', '${OTEL_EXPORTER_OTLP_ENDPOINT'", "`${` is reserved" },
        { "'${OTEL_EXPORTER_OTLP_PROTOCOL}'", "`${` is reserved" },
    };
    assert_each_refused("name = 'a'\nagent.command = [", cases, COUNT(cases), "]");
    assert_refused("name = 'a'\n[agent]\ncommand = ['agent']\nenv.PATH = '../bin'", "no program");
}

TEST(a_search_path_that_the_agent_could_fill_draws_a_warning) {
    make_link("@/link", "project");
    assert_warns(AGENT "env.PATH = '@/link/node_modules/.bin:@/bin'", "lies in the workspace");
    assert_warns(AGENT "env.PATH = '@/bin:.'", "`.` is relative");
    assert_warns(AGENT "env.PATH = '@/bin:'", "is relative");
    assert_loads(AGENT "env.PATH = '@/bin:@/project-tools'");
}

TEST(the_workspace_and_home_are_ordinary_directories) {
    static const struct refusal cases[] = {
        { "project", "absolute" },
        { "~/notes", "write @/home/notes" },
        { "@/absent", "does not exist; create it" },
        { "@/bin/agent", "Not a directory" },
        { "/", "system path" },
        { "/usr", "system path" },
        { "/etc/", "system path" },
        { "/tmp", "system path" },
        { "/proc/self/cwd", "/proc, /sys or /dev" },
        { "/dev/shm", "/proc, /sys or /dev" },
        { "@/kernel", "/proc, /sys or /dev" },
        { "@/home/.ssh", "credential store" },
        { "@/home/.config/gh", "credential store" },
        { "@", "encloses box_dir" },
    };
    make_link("@/kernel", "/proc");
    assert_each_refused(AGENT "workspace = '", cases, COUNT(cases), "'");
    assert_each_refused(AGENT "env.HOME = '", cases, COUNT(cases), "'");

    make_link("@/link", "home/notes");
    const struct process_config *p =
        &assert_loads(AGENT "workspace = '@/link/'\nenv.HOME = '@/link/sub'")->agent;
    assert_string_equal(p->workspace, expand("@/home/notes"));
    assert_string_equal(p->home, expand("@/home/notes/sub"));
    assert_string_equal(p->env[0].value, p->home);
}

TEST(the_operators_home_may_be_the_agents_but_not_its_workspace) {
    assert_string_equal(assert_loads(AGENT "env.HOME = '@/home'")->agent.home, expand("@/home"));
    assert_string_equal(assert_loads(AGENT)->agent.workspace, expand("@/project"));
    assert_refused(AGENT "workspace = '@/home/'", "is your home");
    assert_refused("box_dir = '@/home/notes'\n" AGENT "env.HOME = '@/home/notes/sub'", "box state");
    assert_int_equal(chdir(expand("@/home")), 0);
    assert_refused(AGENT, "(the current directory) is your home");
}

TEST(reserved_variables_are_refused_and_their_neighbours_kept) {
    static const struct refusal cases[] = {
        { "HTTPS_PROXY", "set by the box" },
        { "BOX_DENIALS", "set by the box" },
        { "CURL_CA_BUNDLE", "set by the box" },
        { "LD_PRELOAD", "what code" },
        { "ENV", "what code" },
        { "PYTHONPATH", "reserved" },
        { "OTEL_EXPORTER_OTLP_X", "reserved" },
        { "1A", "not a variable name" },
        { "A=B", "not a variable name" },
        { "", "not a variable name" },
        { "TMPDIR", "absolute" },
    };
    assert_each_refused(AGENT "env.'", cases, COUNT(cases), "' = 'x'");
    const struct process_config *p = &assert_loads(AGENT "env = {ENVOY='1', LDFLAGS='2'}")->agent;
    assert_int_equal(p->env_count, 2);
    assert_string_equal(p->env[1].name, "LDFLAGS");
    assert_string_equal(p->env[1].value, "2");
}

TEST(all_eight_lists_are_read) {
    static const char *const paths[GRANT_KINDS] = {
        "@/home/notes",   "@/home/notes/sub",
        "@/home/.ssh/id", "@/home/notes/a.txt",
        "@/project",      "@/bin",
        "@/bin/agent",    "@/project/absent/.env",
    };
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, LISTS);
    for (enum grant_kind kind = 0; kind < GRANT_KINDS; kind++)
        buf_printf(&text, "%s = ['%s']\n", grant_kind_name(kind), paths[kind]);
    const struct process_config *p = &assert_loads(buf_str(&text))->agent;
    assert_int_equal(p->grant_count, GRANT_KINDS);
    for (enum grant_kind kind = 0; kind < GRANT_KINDS; kind++) {
        assert_int_equal(p->grants[kind].kind, kind);
        assert_string_equal(p->grants[kind].path, expand(paths[kind]));
    }
}

TEST(an_entry_has_one_spelling_and_the_right_type) {
    static const struct refusal cases[] = {
        { "read = ['']", "absolute" },
        { "read = ['~other/notes']", "absolute" },
        { "read = ['~/notes/../notes']", "no `..`" },
        { "read = ['~/notes/*']", "no pattern" },
        { "read = [\"~/no\\ttes\"]", "control character" },
        { "read = ['~/absent']", "does not exist" },
        { "read = ['~/notes/']", "write \"@/home/notes\"" },
        { "read = ['~//notes/./sub']", "write \"@/home/notes/sub\"" },
        { "read = ['@/link']", "@/link is a symbolic link; write \"@/home/notes\"" },
        { "deny = ['@/link/absent']", "write \"@/home/notes/absent\"" },
        { "read = ['@/fifo']", "neither a file nor a directory" },
        { "read_file = ['~/notes']", "move it to `read`" },
        { "write_file = ['~/notes']", "move it to `write`" },
        { "list = ['~/notes/a.txt']", "takes directories" },
        { "metadata = ['~/notes/a.txt']", "takes directories" },
        { "exec = ['~/notes/a.txt']", "not executable" },
        { "exec = ['@/setuid']", "setuid" },
    };
    make_link("@/link", "home/notes");
    make_file("@/setuid", "");
    assert_int_equal(chmod(expand("@/setuid"), 04700), 0);
    assert_int_equal(mkfifo(expand("@/fifo"), 0600), 0);
    assert_each_refused(LISTS, cases, COUNT(cases), "");
}

TEST(an_entry_that_another_makes_pointless_is_refused) {
    static const struct refusal cases[] = {
        { "read = ['~/notes', '@/home/notes']", ":5:20: @/home/notes is already covered" },
        { "write = ['~/notes/sub', '~/notes']", ":5:10: @/home/notes/sub is already covered" },
        { "read = ['~/notes']\nread_file = ['~/notes/a.txt']", "already covered" },
        { "read = ['~/notes/sub']\ndeny = ['~/notes']", "withheld by the `deny` entry" },
        { "list = ['~/notes']\ndeny = ['~/notes']", "withheld" },
        { "deny = ['~/x', '~/x']", "already covered" },
    };
    assert_each_refused(LISTS, cases, COUNT(cases), "");
    assert_loads(LISTS "read = ['~/notes']\nwrite = ['~/notes']\ndeny = ['~/notes/sub']");
    assert_warns(LISTS "write = ['@/bin']\nexec = ['@/bin/agent']", "overlaps the `write` entry");
}

TEST(no_grant_sweeps_in_the_system_credentials_or_box_state) {
    static const struct refusal cases[] = {
        { "read = ['/']", "system path" },
        { "read = ['/etc']", "system path" },
        { "read_file = ['/etc/shadow']", "system path" },
        { "read = ['/etc/sudoers.d/x']", "sudo" },
        { "write = ['/usr/lib']", "system path" },
        { "read = ['/proc/self']", "/proc, /sys or /dev" },
        { "write = ['/dev/shm']", "/proc, /sys or /dev" },
        { "deny = ['/dev/null']", "/proc, /sys or /dev" },
        { "read = ['~']", "encloses the credential store" },
        { "list = ['~/.config']", "encloses the credential store @/home/.config/gh" },
        { "read = ['@/dotfiles']", "encloses the credential store @/dotfiles/aws" },
        { "read = ['~/notes']", "encloses box_dir" },
        { "metadata = ['~/notes/sub']", "box state" },
        { "read = ['~/.local/state/boxwood/other']", "box state" },
    };
#define STATE_IN_NOTES "box_dir = '@/home/notes/sub'\n" LISTS
    make_dir("@/dotfiles");
    make_link("@/home/.aws", "../dotfiles/aws");
    assert_each_refused(STATE_IN_NOTES, cases, COUNT(cases), "");
    assert_loads(STATE_IN_NOTES "read = ['~/.ssh', '~/.config/gh', '/usr/lib']\n"
                                "metadata = ['~/notes']\ndeny = ['/etc']");
}

TEST(harmless_devices_are_accepted_and_dropped) {
    assert_int_equal(
        assert_loads(LISTS "read = ['/dev/urandom']\nwrite_file = ['/dev/null', '/dev/tty']")
            ->agent.grant_count,
        0);
}

TEST(a_writable_grant_may_enclose_the_policy_but_not_name_it) {
#define WITH_POLICY "policy = 'policy.dw'\n" LISTS
    assert_int_equal(link("policy.dw", "twin"), 0);
    assert_refused(WITH_POLICY "write = ['@/project/policy.dw']", "this box's policy");
    assert_refused(WITH_POLICY "write_file = ['@/project/twin']", "this box's policy");
    assert_refused(WITH_POLICY "write_file = ['@/project/box.toml']", "this box's config");
    assert_loads(WITH_POLICY "write = ['@/project']\nread_file = ['@/project/policy.dw']");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_command_is_found_on_the_path_and_resolved),
        FIXTURE_TEST(a_command_that_cannot_run_is_refused),
        FIXTURE_TEST(a_search_path_that_the_agent_could_fill_draws_a_warning),
        FIXTURE_TEST(the_workspace_and_home_are_ordinary_directories),
        FIXTURE_TEST(the_operators_home_may_be_the_agents_but_not_its_workspace),
        FIXTURE_TEST(reserved_variables_are_refused_and_their_neighbours_kept),
        FIXTURE_TEST(all_eight_lists_are_read),
        FIXTURE_TEST(an_entry_has_one_spelling_and_the_right_type),
        FIXTURE_TEST(an_entry_that_another_makes_pointless_is_refused),
        FIXTURE_TEST(no_grant_sweeps_in_the_system_credentials_or_box_state),
        FIXTURE_TEST(harmless_devices_are_accepted_and_dropped),
        FIXTURE_TEST(a_writable_grant_may_enclose_the_policy_but_not_name_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
