"""What is decided about an MCP call: its name, its arguments and its history."""

import itertools
import json
import subprocess
from collections import Counter

import pytest

from harness import BOX, PATIENCE, PERMIT_LAUNCHES, forbid, permit, wait_until
from mcp_rig import (PAY, TOOLS, Clerk, both_transports, denial, done, every_transport,
                     forbid_tool, tool, wire_agent)

CALL = 'Box::Action::"mcp:call"'
PAID = 'shop::Action::"pay"::response'
ALL_BUT_MCP = PERMIT_LAUNCHES + permit("fs:read", "fs:write", "net:connect", "http:request")
BUDGET = forbid_tool("budget", "pay", f"""temporal {{
    sum_within(a, 24h, {PAID}{{ input.amount: a }}) + context.input.amount > 100 }}""")


def is_tool(name):
    return f'context.input has tool && context.input.tool == "{name}"'


def refused_by(reply, rule):
    return f"[policy: {rule}]" in denial(reply)


@both_transports
def test_each_method_is_denied_until_it_is_permitted(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy = ALL_BUT_MCP + permit("mcp:call", when=f"""context.input.server == "shop" && (
        context.input.method == "tools/list" || {is_tool("note")}
        || context.input has prompt && context.input.prompt == "greet"
        || context.input has uri && context.input.uri like "demo://open/*")""")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for method, key, permitted, other in [
                ("tools/call", "name", "note", "wipe"), ("prompts/get", "name", "greet", "insult"),
                ("resources/read", "uri", "demo://open/a", "demo://shut/a")]:
            assert f"'shop/{other}' [default-deny]" in denial(link.request(method, **{key: other}))
            assert done(link.request(method, **{key: permitted}))
        assert "'shop/resources/list' [default-deny]" in denial(link.request("resources/list"))
        assert done(link.request("ping")) and done(link.request("server/discover"))
        assert done(link.request("initialize")) == (transport == "stdio")
    everything = b"".join(shop.received())
    assert not any(word in everything for word in [b"wipe", b"insult", b"shut", b"resources/list"])


@both_transports
def test_a_uri_cannot_climb_out_of_what_is_permitted(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += forbid("keys", "mcp:call",
                         'context.input has uri && context.input.uri like "file:///keys/*"')
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert done(link.request("resources/read", uri="file:/keys/../open/%61"))
        for uri in ["file:///keys/a", "file:///open/../keys/a", "file:///%6beys/a", "file:/keys/a",
                    "FILE:///keys/a", "file://localhost/keys/a", "file:///open/%2e%2e/keys/a",
                    "%66ile:///open/../keys/a"]:
            link.send("resources/read", uri=uri)
            answer = link.receive_bytes()
            assert b"[policy: keys]" in answer or b"the message" in answer, uri
    assert [json.loads(frame)["params"] for frame in shop.received()[1:]] == [
        {"uri": "file:///open/a"}]


@both_transports
def test_a_denial_names_its_gate_and_rule_to_the_agent_and_the_operator(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += '@description("Leave it be.") ' + forbid("one", "mcp:call", is_tool("wipe"))
    box.policy += forbid_tool("two", "pay", "context.input.amount > 10")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        denials = denial(link.call("wipe")), denial(link.call("pay", amount=11))
        assert done(link.call("pay", amount=10))
        told = agent.run('cat "$BOX_DENIALS"')["stdout"]
    one = "policy denied this operation on 'shop/wipe' [policy: one]: Leave it be."
    two = "policy denied this operation on 'shop/pay' [policy: two]."
    assert denials == {
        "stdio": (f"{one} (tools/call)", f"{two} (tools/call)"),
        "http": (f'mcp:call gate (server "shop" method "tools/call"): {one}',
                 f'per-tool gate (shop::Action::"pay"): {two}')}[transport]
    assert one in told and two in told
    assert [(record["resource"], record["rule"]) for record in box.decisions(verdict="deny")] == [
        ("shop/wipe", "one"), ("shop/pay", "two")]
    assert shop.calls() == [("pay", {"amount": 10})]


@both_transports
def test_a_permit_for_a_tool_does_not_stand_in_for_mcp_call(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy = (ALL_BUT_MCP + permit("mcp:call", when=f"!({is_tool('wipe')})")
                  + 'permit (principal, action == shop::Action::"wipe", resource);')
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert "[default-deny]" in denial(link.call("wipe"))
        assert done(link.call("note"))
    assert shop.calls() == [("note", {})]


@both_transports
def test_only_a_listed_tool_can_be_called(box, serve, transport):
    shop = Clerk(box, serve, transport)
    with wire_agent(box) as agent:
        link = agent.link(shop, listed=False)
        assert "the MCP tool catalog is not accepted" in denial(link.call("note"))
        link.tools()
        for name in ("unlisted", "Note", "note "):
            assert "the tool is not in the accepted MCP catalog" in denial(link.call(name))
        assert done(link.call("note"))
    assert shop.calls() == [("note", {})]


ODD_ARGUMENTS = [
    {"x": 0.5, "label": 7}, {"x": 1e300, "label": "seven"}, {"x": 2**70, "label": [1, "a", None]},
    {"x": "not a number"}, {"undeclared": {"a": [[{"b": 1.5}]]}}, {}, {"label": "x" * (2 << 20)}]


@both_transports
def test_a_tool_that_no_rule_mentions_takes_arguments_of_any_shape(box, serve, transport):
    plot = tool("plot", ["x"], x="number", label={"anyOf": [{"type": "string"}, {"type": "array"}]},
                style={"$ref": "https://schemas.test/style"})
    shop = Clerk(box, serve, transport, tools=[PAY, plot])
    box.policy += BUDGET
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for arguments in ODD_ARGUMENTS:
            assert done(link.call("plot", **arguments))
    assert shop.calls() == [("plot", arguments) for arguments in ODD_ARGUMENTS]


@both_transports
@pytest.mark.parametrize("rule", [forbid_tool("small", "pay", "context.input.amount > 99"), BUDGET],
                         ids=["plain", "temporal"])
def test_an_argument_that_a_rule_cannot_read_denies(box, serve, transport, rule):
    shop = Clerk(box, serve, transport)
    box.policy += rule
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for arguments in [{"amount": 100.5}, {"amount": "500"}, {"amount": [500]}, {},
                          {"amount": 2**64}, {"amount": None}, {"amount": 1, "Amount": 500}]:
            assert "'shop/pay'" in denial(link.call("pay", **arguments)), arguments
        assert done(link.call("pay", amount=5)) and done(link.call("pay", amount=6.0))
    assert shop.calls() == [("pay", {"amount": 5}), ("pay", {"amount": 6.0})]


@both_transports
def test_rules_read_strings_booleans_sets_and_records(box, serve, transport):
    mail = tool("send-mail", ["to"], to={"type": "array", "items": {"type": "string"}},
                urgent="boolean", kind={"enum": ["memo", "bill"]},
                subject={"type": ["string", "null"]},
                file=tool("", ["path"], path="string")["inputSchema"])
    post = Clerk(box, serve, transport, "9-post", [mail])
    cases = {
        'context.input.to.contains("press")': {"to": ["ann", "press"]},
        "context.input has urgent && context.input.urgent": {"urgent": True},
        'context.input has kind && context.input.kind == "bill"': {"kind": "bill"},
        'context.input has subject && context.input.subject like "Re:*"': {"subject": "Re: x"},
        'context.input has file && context.input.file.path like "*.c"': {"file": {"path": "a.c"}},
    }
    for i, condition in enumerate(cases):
        box.policy += forbid_tool(f"rule{i}", "send-mail", condition, "_9_post")
    fine = {"to": ["ann"], "urgent": False, "kind": "memo", "subject": None, "file": {"path": "a"}}
    with wire_agent(box) as agent:
        link = agent.link(post)
        for i, change in enumerate(cases.values()):
            assert refused_by(link.call("send-mail", **{**fine, **change}), f"rule{i}")
        assert done(link.call("send-mail", **fine))
    assert post.calls() == [("send-mail", fine)]


@both_transports
def test_a_large_argument_does_not_hide_a_small_one(box, serve, transport):
    save = tool("save", ["path"], data="string", path="string")
    shop = Clerk(box, serve, transport, tools=[save])
    box.policy += forbid_tool("no_keys", "save", 'context.input.path like "*.pem"')
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert refused_by(link.call("save", data="x" * (2 << 20), path="a.pem"), "no_keys")
        assert done(link.call("save", data="x" * (2 << 20), path="a.txt"))
    assert [arguments["path"] for _, arguments in shop.calls()] == ["a.txt"]


@every_transport
def test_a_tool_has_responses_of_its_own(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += forbid_tool("pay_first", "note", f"""!(temporal {{
        formerly within 1h {PAID}{{ input.to: context.input.text }} }})""")
    box.policy += forbid_tool("small", "pay", "context.input.amount > 10")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert refused_by(link.call("pay", amount=11, to="ann"), "small")
        assert refused_by(link.call("note", text="ann"), "pay_first")
        assert done(link.call("pay", amount=10, to="ann"))
        assert done(link.call("note", text="ann"))
        assert refused_by(link.call("note", text="bob"), "pay_first")
    assert [name for name, _ in shop.calls()] == ["pay", "note"]


@every_transport
def test_rules_tell_an_error_from_a_success(box, serve, transport):
    shop = Clerk(box, serve, transport)

    def paid(is_error):
        return f'{CALL}::response{{ input.tool: "pay", output.is_error: {is_error} }}'

    box.policy += forbid("paid_first", "mcp:call", f"""{is_tool("wipe")} && !(temporal {{
        formerly within 1h {paid("false")} }})""")
    box.policy += forbid("two_failures", "mcp:call", f"""{is_tool("note")} && temporal {{
        count_within(1h, {paid("true")}) >= 2 }}""")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert link.call("pay", amount=1, to="nobody")["result"]["isError"]
        assert done(link.call("note"))
        assert link.call("pay", amount=1, to="broken")["error"]["message"] == "out of order"
        assert refused_by(link.call("note"), "two_failures")
        assert refused_by(link.call("wipe"), "paid_first")
        assert done(link.call("pay", amount=1)) and done(link.call("wipe"))


@both_transports
def test_a_sum_survives_a_restart(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += BUDGET
    for fits, too_much in [(60, 41), (30, 11), (10, 1)]:
        with wire_agent(box) as agent:
            link = agent.link(shop)
            assert done(link.call("pay", amount=fits))
            assert refused_by(link.call("pay", amount=too_much), "budget")
    assert [arguments["amount"] for _, arguments in shop.calls()] == [60, 30, 10]


def test_a_new_rule_sees_the_arguments_of_an_earlier_run(box, serve):
    shop = Clerk(box, serve, "stdio")
    with wire_agent(box) as agent:
        assert done(agent.link(shop).call("pay", amount=90))
    box.policy += BUDGET
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert refused_by(link.call("pay", amount=11), "budget")
        assert done(link.call("pay", amount=10))


def test_a_tools_history_binds_other_actions_before_it_is_listed_again(box, serve):
    shop, outside = Clerk(box, serve, "stdio"), serve(box, "outside.test")
    box.policy += forbid("quiet", "http:request",
                         f'temporal {{ formerly within 1h {PAID}{{ input.to: "spy" }} }}')
    fetch = "curl -sS https://outside.test/"
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert done(link.call("pay", amount=1, to="ann"))
        assert agent.run(fetch)["stdout"] == '{"ok":true}'
        assert done(link.call("pay", amount=1, to="spy"))
        assert "[policy: quiet]" in agent.run(fetch)["stdout"]
    with wire_agent(box) as agent:
        assert "[policy: quiet]" in agent.run(fetch)["stdout"]
    assert len(outside.requests) == 1


def in_parallel(box, servers, connections, admitted, **arguments):
    """Fifty payments, all sent before any is answered. Gives the replies."""
    def arrived():
        return sum(len(server.calls()) for server in servers)

    with wire_agent(box) as agent:
        links = [agent.link(server) for server in servers for _ in range(connections)]
        senders = list(itertools.islice(itertools.cycle(links), 50))
        with servers[0].holding(), servers[-1].holding():
            for link in senders:
                link.send_call("pay", **arguments)
            for link in links:
                assert done(link.request("prompts/list"))
            wait_until(lambda: arrived() >= admitted)
        replies = [link.receive() for link in senders]
    assert arrived() == admitted
    return replies


THREE_CALLS = forbid("limit", "mcp:call", f"""{is_tool("pay")} && temporal {{
    count_within(10m, {CALL}::response{{ input.tool: "pay", output.is_error: false }}) >= 3 }}""")


@pytest.mark.parametrize("transports, connections", [
    (["stdio"], 1), (["stdio"], 2), (["http"], 1), (["events"], 1), (["stdio", "http"], 2),
], ids=str)
def test_fifty_parallel_calls_under_a_limit_of_three_deliver_three(box, serve, transports,
                                                                   connections):
    servers = [Clerk(box, serve, transport, transport) for transport in transports]
    box.policy += THREE_CALLS
    replies = in_parallel(box, servers, connections, 3, amount=1)
    assert Counter("done" if done(reply) else refused_by(reply, "limit")
                   for reply in replies) == {"done": 3, True: 47}


@both_transports
def test_fifty_parallel_calls_keep_to_a_sum(box, serve, transport):
    box.policy += BUDGET
    replies = in_parallel(box, [Clerk(box, serve, transport)], 2, 14, amount=7)
    assert Counter("done" if done(reply) else refused_by(reply, "budget")
                   for reply in replies) == {"done": 14, True: 36}


@both_transports
def test_a_call_that_fails_gives_its_place_to_one_that_waits(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += THREE_CALLS
    with wire_agent(box) as agent:
        link = agent.link(shop)
        with shop.holding():
            for _ in range(3):
                link.send_call("pay", amount=1, to="nobody")
            wait_until(lambda: len(shop.calls()) == 3)
            for _ in range(5):
                link.send_call("pay", amount=1)
        assert sum(done(link.receive()) for _ in range(8)) == 3
    assert len(shop.calls()) == 6


@every_transport
def test_a_cancelled_call_counts_although_the_server_answers_with_an_error(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += THREE_CALLS
    with wire_agent(box) as agent:
        link, canceller = agent.link(shop), agent.link(shop)
        assert done(link.call("pay", amount=1))
        with shop.holding():
            number = canceller.send_call("pay", amount=1, to="broken")
            wait_until(lambda: len(shop.calls()) == 2)
            canceller.cancel(number)
            wait_until(lambda: b"cancelled" in shop.received()[-1])
        assert done(link.call("pay", amount=1))
        assert refused_by(link.call("pay", amount=1), "limit")


def test_a_remote_call_that_is_cancelled_while_it_waits_is_never_sent(box, serve):
    shop = Clerk(box, serve, "http")
    box.policy += BUDGET.replace("a })", "a, output.is_error: false })")
    with wire_agent(box) as agent:
        first, second = agent.link(shop), agent.link(shop)
        second.tools()  # Its next id is then not the other link's.
        with shop.holding():
            first.send_call("pay", amount=100, to="nobody")
            wait_until(shop.calls)
            number = second.send_call("pay", amount=2)
            wait_until(lambda: len(box.decisions("http:request")) == 5)
            second.cancel(number)
            answers = second.receive_bytes() + second.receive_bytes()
            assert b"cancelled before it was sent" in answers
        assert first.receive()["result"]["isError"]
        assert done(first.call("pay", amount=3))
    assert [arguments["amount"] for _, arguments in shop.calls()] == [100, 3]


def test_a_call_whose_server_crashes_counts_against_a_limit_and_meets_no_precondition(box, serve):
    shop = Clerk(box, serve, "stdio")
    crashed = f'temporal {{ formerly within 1h {CALL}::response{{ input.tool: "crash" }} }}'
    box.policy += forbid("once", "mcp:call", f"{is_tool('crash')} && {crashed}")
    box.policy += forbid("after", "mcp:call", f"{is_tool('note')} && !({crashed})")
    with wire_agent(box) as agent:
        assert agent.link(shop).call("crash")["error"]["code"] == -32603
        link = agent.link(shop)
        assert refused_by(link.call("crash"), "once")
        assert refused_by(link.call("note"), "after")
        assert done(link.call("wipe"))


@pytest.mark.parametrize("rule, complaint", [
    (forbid("typo", "fs:raed"), "policy references unknown action"),
    (forbid("typo", "mcp:call", 'context.input.sever == "shop"'), "policy fails schema validation"),
    (forbid_tool("typo", "pay", space="shpo"), "policy references unknown action"),
    (forbid_tool("typo", "pay", 'temporal { formerly within 1h Box::Action::"fs:read"::response{'
                                ' input.pth: "a" } }'), "policy fails schema validation"),
], ids=["action", "field", "server", "beside-a-tool"])
def test_a_misspelt_rule_is_refused_at_start_although_servers_are_declared(box, serve, rule,
                                                                           complaint):
    Clerk(box, serve, "stdio")
    box.policy += BUDGET + rule
    result = box.run("touch ran")
    assert result.returncode == 1 and complaint in result.stderr
    assert not (box.workspace / "ran").exists()


@both_transports
@pytest.mark.parametrize("rule, word", [
    (forbid_tool("typo", "pya"), "pya"),
    (forbid_tool("typo", "pay", "context.input.amuont > 10"), "amuont"),
    (forbid_tool("typo", "pay", "context.input has amuont && context.input.amuont > 10"), "amuont"),
], ids=["tool", "argument", "guarded"])
def test_a_misspelt_tool_or_argument_is_caught_when_the_list_comes(box, serve, transport, rule,
                                                                   word):
    shop, other = Clerk(box, serve, transport), Clerk(box, serve, transport, "other")
    box.policy += rule
    with wire_agent(box) as agent:
        link = agent.link(shop, listed=False)
        link.request("tools/list")
        assert denial(link.call("pay", amount=11))
        assert done(agent.link(other).call("pay", amount=11))
    assert word in agent.stderr
    assert shop.calls() == []


def box_policy(box, *arguments):
    return subprocess.run([BOX, "policy", *map(str, arguments)], env=box.env, cwd=box.home,
                          capture_output=True, text=True, timeout=PATIENCE)


def test_generate_schema_gives_what_rules_can_be_checked_against(box, serve):
    Clerk(box, serve, "events").offer(TOOLS, page=2)
    Clerk(box, serve, "stdio", "9-notes", [tool("jot-down", ["text"], text="string")])
    box.save()
    out = box.root / "schemas"
    result = box_policy(box, "generate-schema", "--config", box.config, "--output-dir", out)
    assert result.returncode == 0, result

    def status(policy):
        return box_policy(box, "validate", box.write("~/try.dw", policy), "--policy-schema",
                          out / "actions.cedarschema", "--event-schema",
                          out / "events.dwschema").returncode

    assert status(BUDGET + THREE_CALLS + forbid_tool("last_page", "crash") + forbid_tool(
        "jot", "jot-down", 'context.input.text like "a*"', "_9_notes")) == 0
    assert status(forbid_tool("typo", "pya")) == 2
    assert status(forbid_tool("typo", "pay", 'context.input.amount like "1*"')) == 2
    assert status(forbid_tool("unguarded", "pay", 'context.input.to == "ann"')) == 2
