"""`box policy replay` on a box's own history."""

import json

from approver import answer, ask
from harness import PATIENCE, PERMIT_ALL, PERMIT_LAUNCHES, forbid, permit
from mcp_rig import Clerk, forbid_tool, wire_agent
from review import command, objects, output


def changes(box, policy):
    found = objects(box, "policy", "replay", box.write("~/candidate.dw", policy))
    return [(o["subject"], o["was"], o["verdict"] + "?" * ("doubt" in o), o["rule"]) for o in found]


def cap(action, most):
    count = f'count_within(1h, Box::Action::"{action}"::response{{}})'
    return forbid("cap", action, f"temporal {{ {count} >= {most} }}")


def test_the_policy_in_force_changes_nothing(box, serve):
    serve(box, "api.test")
    box.filesystem = {"read": [box.write("~/granted/a", "").parent]}
    box.write("~/.ssh/id", "")
    box.write("~/other", "")
    box.policy = (
        permit("shell:exec", "net:connect", "http:request")
        + permit("shell:spawn", when='context.input.program == "make"')
        + permit("fs:read", "fs:write", "fs:move", when='context.input.path like "~/my-project*"')
        + cap("http:request", 3) + forbid("no_env", "fs:read", 'context.input.path like "*.env"')
        + forbid("overflow", "shell:exec", "9223372036854775805 + context.input.arg_count < 0"))
    box.write("Makefile", "all:\n\tid\n")
    box.run("make; id; cat ~/granted/a; cat ~/other ~/.ssh/id; echo > .env; cat .env; mv .env b;"
            "echo > c; mv c d; rm d; ls 1 2 3; curl https://api.test/[1-2]")
    with box.start("echo; exec sleep 60") as run:  # Its launch is left without an outcome.
        run.stdout.readline()
        run.kill()
    box.run("curl -Z https://api.test/[3-6]")
    logged = objects(box, "log")
    assert {o["cause"] for o in logged} == {
        "permitted", "no_match", "forbidden", "enforcement", "internal_fault"}
    assert {"<grant>", "cap"} <= {o["rule"] for o in logged}
    assert changes(box, box.policy) == []
    assert output(box, "policy", "replay", box.config_dir / "policy.dw") == (
        f"0 of {len(logged)} recorded verdicts would change.\n")
    opened = changes(box, PERMIT_ALL)
    assert len(opened) == len([o for o in logged
                               if o["cause"] not in ("permitted", "enforcement")])
    assert "~/.ssh/id" not in str(opened) and "~/granted/a" not in str(changes(box, ""))


def test_a_new_limit_sees_the_recorded_past_across_runs(box):
    box.output("echo > 1; echo > 2")
    box.output("echo > 3; echo > 4")
    assert changes(box, PERMIT_ALL + cap("fs:write", 3)) == [
        ("~/my-project/4", "permit", "deny", "cap")]
    result = command(box, "policy", "replay", box.home / "candidate.dw")
    assert [line.split()[2:] for line in result.stdout.splitlines()[:-1]] == [
        ["permit", "->", "deny", "fs:write", "~/my-project/4", "[policy_0", "->", "cap]"]]
    assert result.stdout.endswith("1 of 4 recorded verdicts would change: 1 to deny.\n")
    assert "as it was recorded" in result.stderr


def test_a_grant_stands_in_for_a_permit_and_a_forbid_still_wins(box):
    box.filesystem = {"read": [box.write("~/granted/a", "").parent]}
    box.output("cat ~/granted/a")
    assert changes(box, PERMIT_LAUNCHES) == []
    assert changes(box, PERMIT_LAUNCHES + forbid("no", "fs:read")) == [
        ("~/granted/a", "permit", "deny", "no")]


def test_both_gates_of_a_tool_are_replayed(box, serve):
    shop = Clerk(box, serve, "http")
    first_gate = forbid("no_notes", "mcp:call",
                        'context.input has tool && context.input.tool == "note"')
    box.policy += first_gate + forbid_tool("large", "pay", "context.input.amount > 100")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for amount in (5, 50, 500, "many"):
            link.call("pay", amount=amount, to="ann")
        link.call("note", text="a")
        link.call("unlisted")
    assert len(shop.calls()) == 2 and changes(box, box.policy) == []
    assert changes(box, PERMIT_ALL + first_gate + forbid_tool(
        "small", "pay", "context.input.amount < 10")) == [
        ("shop/pay", "permit", "deny", "small"), ("shop/pay", "deny", "permit", "policy_0")]

    without = box.policy.replace(first_gate, "")
    assert changes(box, without) == [("shop/note", "deny", "permit", "policy_0")]
    assert changes(box, without + forbid_tool("never", "note")) == []
    assert changes(box, without + forbid_tool("x", "note", 'context.input.text == "a"')) == [
        ("shop/note", "deny", "permit?", "policy_0")]
    anywhere = ('@id("any") forbid (principal, action, resource) when { context.input has to && '
                'context.input.to == "ann" };')
    assert changes(box, box.policy + anywhere) == [("shop/pay", "permit", "deny?", "any")] * 2


def test_a_rejected_policy_exits_2(box):
    box.output("true")
    bad = box.write("~/bad.dw", forbid("a", "fs:reed"))
    result = command(box, "policy", "replay", bad)
    assert (result.returncode, result.stdout) == (2, "") and "unknown action" in result.stderr
    assert json.loads(command(box, "policy", "replay", bad, "--json").stdout)["line"] == 1


def test_an_operation_that_was_held_counts_as_asked_whatever_the_answer(box, serve):
    serve(box, "api.test")
    asks = ask("ask_files", "fs:write") + ask("ask_hosts", "net:connect", "!(context.input has ip)")
    box.policy += asks
    with box.start("echo > yes; echo > no; curl -s https://api.test; cat yes") as run:
        for verb in ("approve", "deny", "approve"):
            answer(box, verb)
        assert run.wait(PATIENCE) == 0
    assert changes(box, box.policy) == []
    files = [(f"~/my-project/{name}", "ask") for name in ("yes", "no")]
    for policy, now in [
            (PERMIT_ALL, ("permit", "policy_0")), (asks, ("deny", "<default-deny>")),
            (box.policy + forbid("never", "fs:write"), ("deny", "ask_files"))]:
        assert [c for c in changes(box, policy) if c[:2] in files] == [f + now for f in files]
    assert changes(box, box.policy + ask("reads", "fs:read")) == [
        ("~/my-project/yes", "permit", "ask", "reads")]


def test_a_held_call_of_a_tool_is_tried_once_with_its_arguments(box, serve):
    def above(amount):
        when = f"context.input.amount > {amount}"
        return PERMIT_ALL + "@ask " + forbid_tool("large", "pay", when)

    shop = Clerk(box, serve, "http")
    box.policy = above(100)
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for amount, verb in ((200, "deny"), (500, "approve")):
            link.send_call("pay", amount=amount)
            answer(box, verb)
            link.receive()
    assert changes(box, above(100)) == []
    assert changes(box, above(300)) == [("shop/pay", "ask", "permit", "policy_0")]
    assert changes(box, PERMIT_ALL) == [("shop/pay", "ask", "permit", "policy_0")] * 2
