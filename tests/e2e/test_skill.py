"""The guide to writing policies loads as an Agent Skill, and its recipes do what it says."""

import re

import pytest
import yaml

from approver import answer
from harness import BOX, PROJECT, TMP
from mcp_rig import Clerk, denial, done, tool, wire_agent
from pages import blocks, policies

GUIDE = PROJECT / "skills/boxwood-policy/SKILL.md"


def recipe(rule):
    found, = [policy.text for policy in policies(GUIDE.read_text())
              if f'@id("{rule}")' in policy.text]
    return found


def test_it_has_the_form_of_a_skill_and_needs_no_other_file():
    before, head, body = GUIDE.read_text().split("---\n", 2)
    fields = yaml.safe_load(head)
    assert before == "" and fields.keys() == {"name", "description", "license"}
    assert fields["name"] == GUIDE.parent.name and len(fields["name"]) <= 64
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024
    assert body.count("\n") < 500 and "](" not in body


@pytest.fixture
def api(box, serve):
    """The box has the guide's permits, and stand-ins for git and npm."""
    box.policy = recipe("project")
    for name in ("notes", ".env", ".env.local", "customers/list", "src/code"):
        box.write(name, "text\n")
    box.write("bin/git", '#!/bin/sh\necho "$@"\n', 0o755)
    box.write("bin/npm", "#!/bin/sh\n[ -e passing ]\n", 0o755)
    box.agent_env["PATH"] = f"{box.workspace}/bin:" + box.agent_env["PATH"]
    return serve(box, "api.example.com")


def call(path, options=""):
    return f"curl -sf -o /dev/null {options} https://api.example.com/{path}"


def charge(amount):
    return call("v1/charges", f"-d amount={amount}")


# The steps, each with whether it succeeds; what they print; the paths that the server sees.
WORKED = {
    "no_env_files": ([("cat notes", True), ("cat .env", False), ("echo > .env.local", False),
                      ("mv .env x", False), ("rm -f .env", False), ("wc -l < notes", True)],
                     "text\n1\n", []),
    "three_posts": ([*[(call(n, "-d x"), n < 3) for n in range(4)], (call("get"), True)],
                    "", ["/0", "/1", "/2", "/get"]),
    "test_before_push": ([("npm test", False), ("git push 1", False),
                          ("touch passing; npm test", True), ("git push 2", True),
                          ("echo > src/code", True), ("git -C . push 3", False)], "push 2\n", []),
    "customer_data_stays": ([(call("before"), True), ("cat customers/list", True),
                             (call("after"), False)], "text\n", ["/before"]),
    "daily_budget": ([(charge(6000), True), (charge(-1), False), (charge(4001), False),
                      (charge(4000), True)], "", ["/v1/charges"] * 2),
}


@pytest.mark.parametrize("rule", WORKED)
def test_a_limit_decides_as_described(box, api, rule):
    steps, printed, paths = WORKED[rule]
    box.tables, = blocks(GUIDE, "toml").values()
    box.policy += recipe(rule)
    result = box.run("".join(f"({step}); echo -n ' '$? >> {TMP}/statuses\n" for step, _ in steps)
                     + f"echo statuses; cat {TMP}/statuses")
    output, _, statuses = result.stdout.partition("statuses\n")
    assert [status == "0" for status in statuses.split()] == [ok for _, ok in steps], result
    assert (output, [request.path for request in api.requests]) == (printed, paths)
    assert {record["rule"] for record in box.decisions(verdict="deny")} == {rule}
    assert {file.read_text() for file in box.workspace.glob(".env*")} == {"text\n"}


def test_the_mcp_recipe_decides_as_described(box, serve):
    billing = Clerk(box, serve, "http", "billing",
                    [tool("refund", ["amount"], amount="integer"), tool("search"), tool("wipe")])
    box.policy = (recipe("project").replace("api.example.com", billing.where)
                  + recipe("small_refunds"))
    with wire_agent(box) as agent:
        link = agent.link(billing)
        assert done(link.call("refund", amount=500)) and "default-deny" in denial(link.call("wipe"))
        assert all("small_refunds" in denial(link.call("refund", amount=n)) for n in (501, -1))
    assert billing.calls() == [("refund", {"amount": 500})]


@pytest.mark.parametrize("script, status", [("true", 0), ("echo > src/code", 3),
                                            ("echo > src/code; touch passing; npm test", 0)])
def test_the_obligation_sets_the_exit_status(box, api, script, status):
    box.policy += recipe("tested")
    assert box.run(script).returncode == status


def test_a_delete_happens_only_if_it_is_approved(box, api):
    box.policy += recipe("ask_before_delete")
    script = "; ".join([call("get"), call("first", "-X DELETE"), call("second", "-X DELETE")])
    with box.start(script):
        assert answer(box, "deny")["input"]["path"] == "/first"
        answer(box, "approve")
    assert [request.path for request in api.requests] == ["/get", "/second"]


def test_the_loop_turns_a_refusal_into_a_permit_while_the_box_runs(box, api):
    steps = [" && ".join(re.findall("`(.*?)`", cell))
             for cell in re.findall(r"^\| \d \| (.*?) \|", GUIDE.read_text(), re.M)]

    def do(step):
        return box.outside(f'cd {box.config_dir}; box() {{ {BOX} "$@"; }}\n'
                           + step.replace("DRAFT", "~/draft.dw"))

    log, suggest, validate, replay, apply = steps
    box.write("~/reference", "text\n")
    with box.start("while read; do cat ~/reference || echo refused; done") as running:
        running.stdin.write("\n")
        assert running.stdout.readline() == "refused\n"
        assert "~/reference  [default-deny]" in do(log)
        box.write("~/draft.dw", box.policy + do(suggest))
        assert "no errors or warnings" in do(validate)
        assert "deny -> permit" in do(replay)
        do(apply)
        running.stdin.write("\n")
        assert running.stdout.readline() == "text\n"
