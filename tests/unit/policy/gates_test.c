#include "servers.h"

#include "policy/fields.h"

static struct link *start(const char *policy, int server, const char *tools) {
    peer_start(policy);
    struct link *l = broker(server);
    assert_permitted(list(l, server, tools));
    return l;
}

static struct channel_call method_call(const char *server, const char *method, const char *item) {
    return ask_call((struct request){ ACTION_MCP_CALL, .mcp = { server, method, item } });
}

static const char *last_record(const char *attribute) {
    must_tick();
    json_auto_t *records = fixture_records();
    const json_t *last = json_array_get(records, json_array_size(records) - 1);
    return arena_str(&peer.arena,
                     slice_of(json_string_value(json_object_get(last, attribute)) ?: "(none)"));
}

TEST(the_first_gate_denies_by_default_and_a_tools_permit_does_not_open_it) {
    struct link *l = start("permit (principal, action == " READ ", resource);\n"
                           "permit (principal, action == " MCP ", resource)\n"
                           "when { context.input has tool && context.input.tool == \"write\" };",
                           FILES, FILE_TOOLS);
    assert_permitted(run(l, FILES, "write", "{}"));
    struct heard *denied = run(l, FILES, "read", "{'path': 'a'}");
    assert_string_equal(denied->text, "policy denied this operation on 'files/read' "
                                      "[default-deny]: No permit policy matched this request.");
    assert_false(denied->answer.by_tool_gate);
    assert_denied(link_call(l, method_call("files", "tools/list", NULL)), "'files/tools/list'");
    assert_denied(link_call(l, method_call("files", "resources/read", "file:///a")),
                  "'files/file:///a'");
}

TEST(the_second_gate_denies_only_by_a_forbid_and_the_record_names_its_rule) {
    struct link *l = start(
        "permit (principal, action == " MCP ", resource);\n"
        "@id(\"reads\") permit (principal, action == " READ
        ", resource);\n" FORBID("secret", READ) "when { context.input.path like \"/secret/*\" };",
        FILES, FILE_TOOLS);
    assert_permitted(run(l, FILES, "write", "{'path': '/secret/a'}"));
    assert_string_equal(last_record("strands.box.policy.rule"), "policy_0");
    assert_permitted(run(l, FILES, "read", "{'path': '/a'}"));
    assert_string_equal(last_record("strands.box.policy.rule"), "reads");
    struct heard *denied = run(l, FILES, "read", "{'path': '/secret/a'}");
    assert_denied(denied, "on 'files/read' [policy: secret].");
    assert_true(denied->answer.by_tool_gate);
    assert_contains(buf_str(&peer.told), "[policy: secret]");
    assert_string_equal(last_record("strands.box.policy.action"), "mcp:call");
    assert_string_equal(last_record("strands.box.policy.resource"), "files/read");
    assert_string_equal(last_record("strands.box.policy.note"), "tool_gate");
    assert_int_equal(journal_count("response"), 2);
}

TEST(a_tool_must_be_listed_first) {
    peer_start(PERMIT_ALL FORBID("no_x", MCP) "when { context.input has tool && "
                                              "context.input.tool == \"x\" };");
    struct link *l = broker(FILES);
    assert_denied(run(l, FILES, "read", "{}"),
                  "the MCP tool catalog is not accepted; the client must list tools first");
    assert_denied(run(l, FILES, "x", "{}"), "catalog is not accepted");
    assert_denied(run(peer.gateway, REMOTE, "x", "{}"), "[policy: no_x]");
    assert_denied(run(peer.gateway, REMOTE, "y", "{}"), "catalog is not accepted");

    struct channel_call page = list_call(FILES, FILE_TOOLS);
    page.catalogue.complete = false;
    assert_permitted(link_call(l, page));
    assert_denied(run(l, FILES, "read", "{}"), "catalog is not accepted");
    assert_permitted(list(l, FILES, FILE_TOOLS));
    assert_permitted(run(broker(FILES), FILES, "read", "{}"));
    assert_denied(run(l, FILES, "Read", "{}"), "the tool is not in the accepted MCP catalog");
    assert_denied(run(broker(PAY), PAY, "read", "{}"), "catalog is not accepted");
}

TEST(only_a_method_with_an_item_takes_a_permit_and_has_an_outcome) {
    struct link *l = start(PERMIT_ALL, FILES, FILE_TOOLS);
    struct heard *listing = link_call(l, method_call("files", "prompts/list", NULL));
    reply(l, link_call(l, method_call("files", "prompts/get", "hello")), true);
    assert_contains(link_break(l, report_call(listing, 0)), "a report has no permit");
    peer_stop();
    assert_int_equal(journal_count("response"), 1);
    assert_int_equal(journal_count("is_error"), 1);
}

TEST(both_responses_say_whether_the_reply_was_an_error) {
    static const char *const actions[] = { MCP, READ };
    for (size_t i = 0; i < COUNT(actions); i++) {
        const char *policy = arena_format(
            &peer.arena,
            PERMIT_ALL FORBID_HTTP("failed") "when temporal { formerly within 1m "
                                             "%s::response{ output.is_error: true } };",
            actions[i]);
        struct link *l = start(policy, FILES, FILE_TOOLS);
        peer_pass(61);
        assert_permitted(run(l, FILES, "read", "{}"));
        struct heard *upload = ask(post_request("/"));
        finish(upload, 200);
        reply(l, call(l, FILES, "read", "{}"), true);
        assert_denied(recheck(upload), "[policy: failed]");
        assert_denied(ask(post_request("/")), "[policy: failed]");
    }
}

TEST(a_tool_that_no_rule_mentions_takes_any_arguments) {
    struct link *l = start(PERMIT_ALL FORBID("big", CHARGE) "when { context.input.amount > 9 };",
                           PAY, PAY_TOOLS);
    assert_permitted(run(l, PAY, "refund", "{'amount': 1.5, 'Amount': [null, 2.5], 'x': null}"));
    assert_permitted(run(l, PAY, "refund", "{}"));
    struct channel_call opaque = tool_call(PAY, "refund", "{}");
    opaque.request.mcp.arguments = &(struct dw_value){ .kind = ARGUMENT_OPAQUE };
    assert_permitted(link_call(l, opaque));
    opaque.request.mcp.item = "charge";
    assert_denied(link_call(l, opaque), "there are too many of them");
}

TEST(each_argument_that_a_rule_reads_must_conform) {
    static const struct {
        const char *arguments, *denial;
    } cases[] = {
        { "{'n': 1}", NULL },
        { "{'n': 1, 'unread': 1.5, 'other': 2.5, 'o': null, 'tags': null}", NULL },
        { "{'n': 1, 'o': {'deep': false, 'more': 1.5}, 'tags': ['a'], 'to': {'id': 2}}", NULL },
        { "{'n': 1, 'N_': 50}", NULL },
        { "{'n': 10}", "[policy: r]" },
        { "{'n': 1, 'o': {'deep': true}}", "[policy: r]" },
        { "{'n': 1, 'tags': ['a', 'x']}", "[policy: r]" },
        { "{'n': 1, 'to': {'id': 1}}", "[policy: r]" },
        { "{'n': 1, 'force': 0.5}", "[policy: r]" },
        { "{}", "could not be evaluated. The argument `n` is required" },
        { "{'n': null}", "`n` is required" },
        { "{'n': 10.5}", "`n` is read by a rule, so it must be a whole number" },
        { "{'n': '10'}", "must be a whole number" },
        { "{'n': 1, 'N': 10}", "`N` could be taken for `n`" },
        { "{'n': 1, 'Force': true}", "`Force` could be taken for `force`" },
        { "{'n': 1, 'o': 'deep'}", "`o` is read by a rule, so it must be an object" },
        { "{'n': 1, 'o': {}}", "`o.deep` is required" },
        { "{'n': 1, 'o': {'deep': false, 'DEEP': true}}", "`o.DEEP` could be taken" },
        { "{'n': 1, 'tags': ['a', ['x']]}", "must be a string in each element" },
        { "{'n': 1, 'to': {'id': 1, 'extra': 0}}", "`to.extra` is not in the tool's schema" },
    };
    struct link *l =
        start(PERMIT_ALL FORBID(
                  "r", READ) "when { context.input.n > 9 || context.input has force ||\n"
                             "  (context.input has o && context.input.o.deep) ||\n"
                             "  (context.input has tags && context.input.tags.contains(\"x\")) ||\n"
                             "  (context.input has to && context.input.to == { id: 1 }) };",
              FILES,
              "{'read': {'n': 'L', 'N_?': 'L', 'unread': 'L', 'force?': 'O', 'tags?': ['S'],"
              " 'o?': {'deep': 'B', 'more': 'L'}, 'to?': {'id': 'L'}}}");
    assert_string_equal(buf_str(&peer.noticed), "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct heard *heard = run(l, FILES, "read", cases[i].arguments);
        if (cases[i].denial)
            assert_denied(heard, cases[i].denial);
        else
            assert_string_equal(heard->text, "");
    }
}

TEST(an_argument_that_only_history_reads_must_conform_too) {
    struct link *l =
        start(PERMIT_ALL FORBID_HTTP("leak") "when temporal { formerly within 1h " READ
                                             "::response{ input.path like \"/customers/*\" } };",
              FILES, FILE_TOOLS);
    assert_denied(run(l, FILES, "read", "{'path': ['/customers/a']}"), "must be a string");
    assert_permitted(run(l, FILES, "read", "{'path': '/a', 'head': 1.5}"));
    finish(ask(post_request("/")), 200);
    assert_permitted(run(l, FILES, "read", "{'path': '/customers/a'}"));
    assert_denied(ask(post_request("/")), "[policy: leak]");
}

TEST(a_forbid_for_every_action_sees_the_arguments_whose_types_it_fits) {
    struct link *l = start(
        PERMIT_ALL
        "permit (principal, action, resource)\n"
        "when { context.input has port && context.input.port > 1 };\n"
        "@id(\"env\") forbid (principal, action, resource)\n"
        "when { context.input has path && context.input.path like \"*.env\" };\n"
        "@id(\"one\") forbid (principal, action, resource)\n"
        "when { action == " READ " && context.input has head && context.input.head > 9 };\n" FORBID(
            "many", "files::Action::\"many\"") "when { context.input.path.contains(\"x\") };",
        FILES,
        "{'read': {'path': 'S', 'head?': 'L'}, 'many': {'path': ['S']}, 'union': {'path': 'O'},"
        " 'dial': {'port': 'L', 'head': 'L'}}");
    assert_contains(buf_str(&peer.noticed),
                    "warning: policy.dw:4:12: MCP server \"files\": this rule does not see the "
                    "arguments of the tool `many` and 1 more");
    assert_permitted(run(l, FILES, "read", "{'path': 'a'}"));
    assert_denied(run(l, FILES, "read", "{'path': 'a.env'}"), "[policy: env]");
    assert_denied(run(l, FILES, "read", "{'path': ['a.env']}"), "must be a string");
    assert_denied(run(l, FILES, "read", "{'path': 'a', 'head': 10}"), "[policy: one]");
    assert_permitted(run(l, FILES, "many", "{'path': ['a']}"));
    assert_denied(run(l, FILES, "many", "{'path': ['x']}"), "[policy: many]");
    assert_permitted(run(l, FILES, "union", "{'path': 1.5}"));
    assert_permitted(run(l, FILES, "dial", "{'port': 1.5, 'head': 10.5, 'path': 3}"));
}

TEST(a_rule_that_fails_at_the_second_gate_denies) {
    struct link *l = start(PERMIT_ALL FORBID("r", CHARGE) "when { context.input.amount * 4 > 9 };",
                           PAY, PAY_TOOLS);
    assert_permitted(run(l, PAY, "charge", "{'amount': 1}"));
    assert_denied(run(l, PAY, "charge", "{'amount': 9223372036854775807}"), "not be evaluated.");
}

static const char *filler(size_t size) {
    return memset(arena_alloc(&peer.arena, size + 1, 1), 'x', size);
}

TEST(a_long_argument_arrives_whole_and_is_kept_only_if_a_rule_reads_it) {
    struct link *l =
        start(PERMIT_ALL FORBID("tail", READ) "when { context.input.path like \"*!\" };", FILES,
              FILE_TOOLS);
    const char *text = filler(ARGUMENTS_MAX - 100);
    assert_permitted(
        run(l, FILES, "write", arena_format(&peer.arena, "{'path': 'kept', 'text': '%s'}", text)));
    assert_true(journal_file_size("0000000001.seg") < 2048);
    assert_int_equal(journal_count("kept"), 2);
    assert_permitted(run(l, FILES, "read", arena_format(&peer.arena, "{'path': '%s'}", text)));
    assert_denied(run(l, FILES, "read", arena_format(&peer.arena, "{'path': '%s!'}", text)),
                  "[policy: tail]");
    assert_true(journal_file_size("0000000001.seg") > ARGUMENTS_MAX);
    const char *heavy = arena_format(&peer.arena, "{'path': '%s'}", filler(ARGUMENTS_MAX));
    assert_contains(link_break(l, tool_call(FILES, "read", heavy)), "malformed");
}

TEST(what_one_peer_holds_open_is_bounded) {
    struct link *l = start(PERMIT_ALL, FILES, FILE_TOOLS);
    struct channel_call heavy = tool_call(
        FILES, "write", arena_format(&peer.arena, "{'text': '%s'}", filler(ARGUMENTS_MAX - 100)));
    struct heard *last = NULL;
    for (int i = 0; i < 256; i++)
        assert_permitted(last = link_call(l, heavy));
    assert_denied(link_call(l, heavy), "[enforcement:open-permits]");
    assert_permitted(link_call(broker(FILES), heavy));
    reply(l, last, false);
    assert_permitted(link_call(l, heavy));

    const char *endless = arena_format(&peer.arena, "{'text': '%s'}", filler(CHANNEL_CALL_MAX));
    assert_contains(link_break(l, tool_call(FILES, "write", endless)), "a call is longer than");
}

TEST(a_peer_speaks_only_of_its_own_servers_and_breaks_alone) {
    struct link *l = start(PERMIT_ALL, FILES, FILE_TOOLS);
    struct channel_call twice = tool_call(FILES, "read", "{}");
    const struct dw_field same[] = { { SLICE("a"), value_long(1) }, { SLICE("a"), value_long(2) } };
    struct dw_value repeated = value_record(same, 2);
    twice.request.mcp.arguments = &repeated;
    const struct {
        int server;
        struct channel_call call;
        const char *complaint;
    } cases[] = {
        { PAY, tool_call(FILES, "read", "{}"), "not this process's" },
        { PAY, tool_call(REMOTE, "read", "{}"), "not this process's" },
        { PAY, list_call(FILES, "{}"), "not this process's" },
        { PAY, ask_call(post_request("/")), "not about MCP" },
        { REMOTE, tool_call(FILES, "read", "{}"), "not this process's" },
        { REMOTE, list_call(FILES, "{}"), "not this process's" },
        { REMOTE, method_call("nobody", "ping", NULL), "not this process's" },
        { FILES, method_call("files", "tools/call", "read"), "malformed" },
        { FILES, method_call("files", "\xff", NULL), "malformed" },
        { FILES, twice, "malformed" },
        { FILES, list_call(FILES, "{'read': {'a': 'S', 'a?': 'L'}}"), "malformed" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct link *bad = cases[i].server == REMOTE ? link_open(NULL) : broker(cases[i].server);
        assert_contains(link_break(bad, cases[i].call), cases[i].complaint);
        link_close(bad);
        assert_permitted(run(l, FILES, "read", "{}"));
    }
}

TEST(a_malformed_frame_is_recorded) {
    struct link *l = start(PERMIT_ALL, FILES, FILE_TOOLS);
    struct channel_call refusal = method_call("files", "", NULL);
    refusal.kind = CALL_REFUSE;
    refusal.refusal = REFUSAL_FRAME;
    assert_denied(link_call(l, refusal), "on 'files' [enforcement:frame]");
    assert_string_equal(last_record("strands.box.policy.rule"), "enforcement:frame");
    assert_permitted(link_call(l, (struct channel_call){ .kind = CALL_RECHECK }));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MCP_CASE(the_first_gate_denies_by_default_and_a_tools_permit_does_not_open_it),
        MCP_CASE(the_second_gate_denies_only_by_a_forbid_and_the_record_names_its_rule),
        MCP_CASE(a_tool_must_be_listed_first),
        MCP_CASE(only_a_method_with_an_item_takes_a_permit_and_has_an_outcome),
        MCP_CASE(both_responses_say_whether_the_reply_was_an_error),
        MCP_CASE(a_tool_that_no_rule_mentions_takes_any_arguments),
        MCP_CASE(each_argument_that_a_rule_reads_must_conform),
        MCP_CASE(an_argument_that_only_history_reads_must_conform_too),
        MCP_CASE(a_forbid_for_every_action_sees_the_arguments_whose_types_it_fits),
        MCP_CASE(a_rule_that_fails_at_the_second_gate_denies),
        MCP_CASE(a_long_argument_arrives_whole_and_is_kept_only_if_a_rule_reads_it),
        MCP_CASE(what_one_peer_holds_open_is_bounded),
        MCP_CASE(a_peer_speaks_only_of_its_own_servers_and_breaks_alone),
        MCP_CASE(a_malformed_frame_is_recorded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
