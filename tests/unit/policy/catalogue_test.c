#include "servers.h"

#include "base/io.h"
#include "dogwood/policy.h"
#include "policy/schema.h"
#include "policy/tools/memory.h"
#include "policy/tools/screen.h"

#include <fcntl.h>

static const char *noticed(void) {
    const char *text = arena_str(&peer.arena, buf_slice(&peer.noticed));
    buf_truncate(&peer.noticed, 0);
    return text;
}

#define AFTER(event) FORBID_HTTP("r") "when temporal { formerly within 1h " event " };"

TEST(a_misspelt_rule_is_refused_at_start_although_servers_are_declared) {
    static const struct {
        const char *policy, *complaint;
    } cases[] = {
        { FORBID("r", "flies::Action::\"read\"") ";", "have the namespaces `files`, `pay_desk`" },
        { FORBID("r", "Box::Action::\"mcp:cal\"") ";", "unknown action" },
        { FORBID("r", MCP) "when { context.input.sever == \"a\" };", "no field `sever`" },
        { FORBID("r", READ) "when { context.inputs.path == \"a\" };", "no field `inputs`" },
        { FORBID("r", READ) "when { context.input.head + \"a\" > 1 };", "expected `Long`" },
        { FORBID("r", READ) "when { context.input.path == 1 }; forbid", "failed to parse" },
        { AFTER(READ "::respons{}"), "unknown kind of event" },
        { AFTER(READ "::response{ output.is_eror: true }"), "no field `output.is_eror`" },
        { AFTER(READ "::request{ input: 1 }"), "name one of its fields" },
        { AFTER("flies::Action::\"read\"::response{}"), "unknown action" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_null(fixture_try(cases[i].policy));
        assert_contains(buf_str(&box.complaints), cases[i].complaint);
    }
    fixture_start(AFTER(READ "::response{ input.fields.any: 1, input.cwd: \"/home/ann\" }") FORBID(
        "s", READ) "when { context.input.fields.any == 1 && context.input.cwd == \"/home/ann/\" && "
                   "context.input.server == \"x\" };");
    assert_string_equal(buf_str(&box.complaints), "");
}

TEST(a_rule_that_limits_nothing_gets_a_warning) {
    fixture_start(FORBID("r", MCP) "when { context.input.server == \"pay_desk\" };");
    assert_contains(buf_str(&box.complaints),
                    "no MCP server of this name; did you mean \"pay-desk");
    fixture_start("permit (principal, action == " READ ", resource) when { context.input.a };");
    assert_contains(buf_str(&box.complaints), "this condition limits nothing");
}

TEST(a_rule_that_does_not_fit_the_list_stops_that_server_alone) {
    static const struct {
        const char *rule, *complaint;
    } cases[] = {
        { FORBID("r", "files::Action::\"reed\"") ";",
          "error: policy.dw:2:39: MCP server \"files\": unknown action `files::Action::\"reed\"`; "
          "did you mean `files::Action::\"read\"`?" },
        { FORBID("r", READ) "when { context.input.pth == \"a\" };", "policy.dw:3:22: " },
        { FORBID("r", READ) "when { context.input.path > 1 };", "cannot be ordered" },
        { FORBID("r", READ) "when { context.input.head > 1 };", "`head` is optional" },
        { FORBID("r", READ) "when { context.input has haed };", "did you mean `head`?" },
        { "forbid (principal, action, resource) when { action == " READ
          " && context.input has haed };",
          "has no argument `haed`" },
        { AFTER(READ "::response{ input.pth: \"a\" }"), "no field `input.pth`" },
        { AFTER(READ "::response{ input.path: 1 }"), "expected `String`" },
        { FORBID("r", CHARGE) "when temporal { formerly within 1h " READ
                              "::response{ input.path: context.input.amount } };",
          "expected `String`" },
        { "forbid (principal, action in [" READ ", files::Action::\"write\"], resource)\n"
          "when { context.input has text && context.input.text == \"x\" };",
          NULL },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        peer_start(arena_format(&peer.arena, PERMIT_ALL "%s", cases[i].rule));
        struct link *files = broker(FILES), *pay = broker(PAY);
        assert_permitted(list(pay, PAY, PAY_TOOLS));
        assert_permitted(list(files, FILES, FILE_TOOLS));
        struct heard *heard = run(files, FILES, "write", "{'text': 'a'}");
        if (cases[i].complaint) {
            assert_contains(noticed(), cases[i].complaint);
            assert_denied(heard, "[enforcement:policy-mismatch]");
            assert_denied(heard, "this server's tools: line ");
        } else {
            assert_string_equal(noticed(), "");
            assert_permitted(heard);
        }
        assert_permitted(run(pay, PAY, "charge", "{'amount': 1}"));
    }
}

TEST(a_list_that_comes_to_fit_lifts_the_denial) {
    peer_start(PERMIT_ALL FORBID("r", READ) "when { context.input.path == \"a\" };");
    struct link *l = broker(FILES);
    assert_permitted(list(l, FILES, "{}"));
    assert_contains(noticed(), "unknown action");
    assert_permitted(list(l, FILES, "{'write': {}}"));
    assert_denied(run(l, FILES, "write", "{}"), "policy-mismatch");
    assert_permitted(list(l, FILES, FILE_TOOLS));
    assert_permitted(run(l, FILES, "write", "{}"));
    assert_denied(run(l, FILES, "read", "{'path': 'a'}"), "[policy: r]");
}

TEST(a_denied_listing_is_told_once_if_a_rule_names_a_tool_of_that_server) {
    peer_start(FORBID("r", READ) ";");
    struct channel_call listing =
        ask_call((struct request){ ACTION_MCP_CALL, .mcp = { "remote", "tools/list" } });
    assert_denied(peer_call(listing), "[default-deny]");
    assert_string_equal(noticed(), "");
    listing.request.mcp.server = "files";
    assert_denied(link_call(broker(FILES), listing), "[default-deny]");
    assert_contains(noticed(), "discovery denied tools/list for [\"files\"]");
    assert_denied(link_call(broker(FILES), listing), "[default-deny]");
    assert_string_equal(noticed(), "");
}

#define IS_READ "context.input has tool && context.input.tool == \"read\""
#define EVER "temporal { formerly within 1h " MCP "::response{} }"

TEST(only_a_tool_that_no_call_could_pass_is_hidden) {
    static const struct {
        const char *policy;
        bool read, write;
    } cases[] = {
        { PERMIT_ALL, false, false },
        { "", true, true },
        { PERMIT_ALL FORBID("r", READ) ";", true, false },
        { PERMIT_ALL FORBID("r", MCP) "when { " IS_READ " };", true, false },
        { PERMIT_ALL FORBID("r", MCP) "unless { " IS_READ " };", false, true },
        { PERMIT_ALL FORBID("r", MCP) "when { " EVER " || " IS_READ " };", true, false },
        { PERMIT_ALL FORBID("r", MCP) "when { " IS_READ " } unless { " EVER " };", false, false },
        { PERMIT_ALL FORBID("r", MCP) "when { context.input.server == \"open\" };", false, false },
        { PERMIT_ALL FORBID("r", READ) "unless { context.input has head };", false, false },
        { PERMIT_ALL FORBID("r", READ) "when { if " EVER " then true else 1 < 2 };", true, false },
        { PERMIT_ALL "forbid (principal, action, resource) when { action == " READ " };", true,
          false },
        { "permit (principal, action == " MCP ", resource) when { " IS_READ " && " EVER " };",
          false, true },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        peer_start(cases[i].policy);
        struct link *l = broker(FILES);
        for (int complete = 0; complete < 2; complete++) {
            struct channel_call call = list_call(FILES, FILE_TOOLS);
            call.catalogue.complete = complete;
            const struct channel_answer *answer = &link_call(l, call)->answer;
            if (!answer->yes || channel_hides(answer, 0) != cases[i].read ||
                channel_hides(answer, 1) != cases[i].write)
                fail_msg("%s", cases[i].policy);
        }
        if (cases[i].read)
            assert_denied(run(l, FILES, "read", "{'path': 'a'}"), "'files/read' [");
    }
}

TEST(colliding_names_are_refused_and_only_a_stdio_server_keeps_its_tools) {
    peer_start(PERMIT_ALL);
    struct link *l = broker(FILES);
    struct channel_call twice = list_call(FILES, FILE_TOOLS);
    twice.catalogue.tools = (struct tool[]){ twice.catalogue.tools[0], twice.catalogue.tools[0] };
    assert_permitted(list(l, FILES, "{'a-b': {}, 'ab': {}, 'A_b': {}}"));
    assert_denied(link_call(l, twice), "two tools are named `read`");
    assert_denied(list(l, FILES, "{'a-b': {}, 'a0': {}, 'a_b': {}}"), "differ only in punctuation");
    assert_contains(noticed(), "is not accepted");
    assert_permitted(run(l, FILES, "a-b", "{}"));

    assert_permitted(list(peer.gateway, REMOTE, FILE_TOOLS));
    assert_permitted(run(peer.gateway, REMOTE, "read", "{}"));
    assert_denied(list(peer.gateway, REMOTE, "{'a.b': {}, 'a_b': {}}"), "punctuation");
    assert_denied(run(peer.gateway, REMOTE, "read", "{}"), "catalog is not accepted");
}

TEST(a_list_is_replaced_only_so_often) {
    peer_start(PERMIT_ALL);
    struct link *l = broker(FILES);
    for (int i = 0; i <= REPLACEMENTS_MAX; i++) {
        assert_permitted(list(l, FILES, arena_format(&peer.arena, "{'a': {}, 't%d': {}}", i)));
        assert_permitted(
            list(l, FILES, arena_format(&peer.arena, "{'t%d': {'#': 'new'}, 'a': {}}", i)));
    }
    assert_denied(list(l, FILES, "{'late': {}}"), "already changed 16 times");
    assert_denied(run(l, FILES, "late", "{}"), "not in the accepted");
    assert_denied(run(l, FILES, "t15", "{}"), "not in the accepted");
    assert_permitted(run(l, FILES, "t16", "{}"));
}

static const char *changes_recorded(void) {
    SCOPED(buf_free) struct buf all = { 0 };
    json_auto_t *records = fixture_records();
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *operation, *subject, *detail;
        if (json_unpack(json_array_get(records, i), "{ss ss ss}", "strands.box.control.operation",
                        &operation, "strands.box.control.subject", &subject,
                        "strands.box.control.detail", &detail) == 0 &&
            strcmp(operation, "tool_changed") == 0)
            buf_printf(&all, "%s: %s; ", subject, detail);
    }
    return arena_str(&peer.arena, buf_slice(&all));
}

static void list_and_die(void) {
    peer_serve();
    assert_permitted(list(broker(FILES), FILES, "{'a': {'#': 'one'}, 'b\\u001b': {}}"));
}

TEST(a_changed_tool_is_told_once_within_a_run_and_across_runs) {
    fixture_crash(PERMIT_ALL, list_and_die);
    peer_start(PERMIT_ALL);
    struct link *l = broker(FILES);
    list(l, FILES, "{'a': {'#': 'one'}, 'new': {}}");
    list(broker(PAY), PAY, "{'a': {'#': 'other'}}");
    assert_string_equal(noticed(), "");
    for (int i = 0; i < 2; i++)
        list(l, FILES, "{'a': {'#': 'two'}}");
    assert_string_equal(
        noticed(), "warning: MCP server \"files\" has changed the description of its tool `a`\n");

    peer_start(PERMIT_ALL);
    struct channel_call page = list_call(FILES, "{'a': {'#': 'two'}, 'b\\u001b': {'x': 'S'}}");
    page.catalogue.complete = false;
    link_call(broker(FILES), page);
    assert_contains(noticed(), "changed the schema of its tool `b\\");
    assert_string_equal(changes_recorded(), "files/a: description; files/b\x1b: schema; ");
}

TEST(damaged_digests_are_told_and_started_afresh) {
    fixture_crash(PERMIT_ALL, list_and_die);
    SCOPED(drop_fd)
    int fd = open(arena_format(&peer.arena, "%s/private/catalogs/files.digests", box.dir),
                  O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "z", 1, 18), 1);
    peer_start(PERMIT_ALL);
    assert_permitted(list(broker(FILES), FILES, "{'a': {}}"));
    assert_contains(noticed(), "cannot be read");
    assert_permitted(list(broker(FILES), FILES, "{'a': {'#': 'two'}}"));
    assert_contains(noticed(), "changed the description");
}

static struct channel_call longest_list(int round) {
    struct channel_call call = list_call(FILES, FILE_TOOLS);
    struct tool *tools = arena_alloc(&peer.arena, CATALOGUE_TOOLS_MAX, sizeof *tools);
    for (int i = 0; i < CATALOGUE_TOOLS_MAX; i++) {
        tools[i] = call.catalogue.tools[0];
        tools[i].name = arena_format(&peer.arena, "%d-%d", round, i);
    }
    call.catalogue.tools = tools;
    call.catalogue.tool_count = CATALOGUE_TOOLS_MAX;
    return call;
}

TEST(the_longest_lists_arrive_and_what_is_remembered_stays_bounded) {
    peer_start(PERMIT_ALL FORBID("r", "files::Action::\"2-4095\"") ";");
    struct link *l = broker(FILES);
    assert_permitted(link_call(l, longest_list(0)));
    assert_permitted(link_call(l, longest_list(1)));
    const struct channel_answer *answer = &link_call(l, longest_list(2))->answer;
    assert_true(channel_hides(answer, 4095) && !channel_hides(answer, 4094));
    assert_permitted(run(l, FILES, "2-4094", "{}"));
    struct memory m = { .arena = &peer.arena };
    SCOPED(drop_fd)
    int fd = open(arena_format(&peer.arena, "%s/private", box.dir), O_RDONLY | O_CLOEXEC);
    assert_true(memory_load(&m, fd, "files"));
    assert_int_equal(m.count, MEMORY_TOOLS_MAX);
    assert_string_equal(m.tools[m.count - 1].name, "1-4095");
}

TEST(the_generated_schema_checks_a_policy_by_itself) {
    peer_start(PERMIT_ALL);
    list(broker(FILES), FILES, "{'a\\\\\\n\\u00e9': {'if': ['L'], 'o?': {'u': 'O'}}}");
    assert_true(policy_has_catalogue(box.policy, &box.config.gateway.servers[FILES]));
    assert_false(policy_has_catalogue(box.policy, &box.config.gateway.servers[PAY]));
    SCOPED(buf_free) struct buf text = { 0 };
    policy_add_action_schema(box.policy, &text);
    for (int sound = 0; sound < 2; sound++) {
        SCOPED(diags_free) struct diags d = { 0 };
        const char *rule = arena_format(
            &peer.arena,
            FORBID("r",
                   "files::Action::\"a\\\\\\n\\u{e9}\"") "when { "
                                                         "context.input[\"if\"].contains(%s) };",
            sound ? "1" : "true");
        const struct source source = { "policy.dw", slice_of(rule) };
        const struct dw_sources sources = { &source, schema_source(&peer.arena, &text),
                                            &box_event_schema, NULL };
        struct dw_policy *p = dw_policy_load(&sources, &d);
        assert_non_null(p);
        assert_int_equal(dw_policy_validate(p, &d), sound);
        dw_policy_free(p);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MCP_CASE(a_misspelt_rule_is_refused_at_start_although_servers_are_declared),
        MCP_CASE(a_rule_that_limits_nothing_gets_a_warning),
        MCP_CASE(a_rule_that_does_not_fit_the_list_stops_that_server_alone),
        MCP_CASE(a_list_that_comes_to_fit_lifts_the_denial),
        MCP_CASE(a_denied_listing_is_told_once_if_a_rule_names_a_tool_of_that_server),
        MCP_CASE(only_a_tool_that_no_call_could_pass_is_hidden),
        MCP_CASE(colliding_names_are_refused_and_only_a_stdio_server_keeps_its_tools),
        MCP_CASE(a_list_is_replaced_only_so_often),
        MCP_CASE(a_changed_tool_is_told_once_within_a_run_and_across_runs),
        MCP_CASE(damaged_digests_are_told_and_started_afresh),
        MCP_CASE(the_longest_lists_arrive_and_what_is_remembered_stays_bounded),
        MCP_CASE(the_generated_schema_checks_a_policy_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
