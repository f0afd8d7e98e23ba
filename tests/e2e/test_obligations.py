"""`expect ... after ...`, against real programs."""

import subprocess

import pytest

import journal
from approver import reload
from harness import BOX, PATIENCE, PERMIT_ALL

TESTED = """
@id("tested")
@description("Tests must pass after source changes.")
expect within 10m Box::Action::"shell:spawn"::response{ input.program: "check", output.status: 0 }
after Box::Action::"fs:write"::response{ input.path like "~/my-project/src/*" };
"""
NO_POSTS_UNTESTED = """
@id("untested") forbid (principal, action == Box::Action::"http:request", resource)
when temporal {
  formerly within 1h Box::Action::"obligation:missed"::response{ input.id: "tested" }
};
"""
NAMED = " [policy: tested]: Tests must pass after source changes.\n"
AT_END = "missed an obligation that was open when the run ended" + NAMED
OVERDUE = "missed an obligation that was due within 1s" + NAMED
INHERITED = "missed an obligation that was open when the previous run was cut short" + NAMED
GOOD, BAD = "echo good > src/main", "echo bad > src/main"
POST = "curl -s -o /dev/null -w '%{http_code}\\n' https://chat.test/ -d x"


@pytest.fixture(autouse=True)
def project(box):
    box.write("src/main", "good\n")
    check = box.write("~/bin/check", "#!/bin/sh\ngrep -q good src/main\n", 0o755)
    box.agent_env["PATH"] += f":{check.parent}"
    box.policy = PERMIT_ALL + TESTED


def misses(box):
    return [entry["input"]["id"] for entry in journal.entries(box.dir)
            if entry.get("action") == "obligation:missed"]


@pytest.mark.parametrize("script, status, missed", [
    (GOOD, 3, True),
    (f"{GOOD}; check; true", 0, False),
    (f"{GOOD}; exec check", 0, False),
    (f"{BAD}; check; true", 3, True),
    (f"{BAD}; check; {GOOD}; check", 0, False),
    (f"check; {GOOD}", 3, True),
    ("echo good > new; mv new src/main", 3, True),
    ("echo notes > README; cat src/main", 0, False),
    (f"{GOOD}; exit 7", 7, True),
    ("for i in {1..500}; do echo good > src/main; done", 3, True),
])
def test_tests_must_pass_after_source_changes(box, script, status, missed):
    result = box.run(script)
    assert (result.returncode, result.stderr) == (status, "box: " + AT_END if missed else "")
    assert misses(box) == ["tested"] * missed


def test_a_deadline_is_told_while_the_agent_waits_and_a_rule_can_act_on_it(box, serve):
    chat = serve(box, "chat.test")
    box.policy = box.policy.replace("10m", "1s") + NO_POSTS_UNTESTED
    result = box.run(f"""{POST}; {GOOD}
        until [ -s "$BOX_DENIALS" ]; do :; done; cat "$BOX_DENIALS"; check; {POST}""")
    assert (result.returncode, result.stdout) == (3, f"200\n{OVERDUE}403\n")
    assert len(chat.requests) == 1
    assert result.stderr.startswith("box: " + OVERDUE)
    assert result.stderr.endswith("box: obligations that were overdue during this run: tested\n")
    assert misses(box) == ["tested"]
    assert (box.dir / "private/telemetry/records.jsonl").read_text().count("obligation_missed") == 1


def test_the_next_run_records_what_a_killed_one_left_open(box):
    with box.start(f"{GOOD}; echo ready; read") as running:
        assert running.stdout.readline() == "ready\n"
        running.kill()
    assert misses(box) == []
    result = box.run('cat "$BOX_DENIALS"')
    assert (result.returncode, result.stdout, result.stderr) == (0, INHERITED, "box: " + INHERITED)
    assert box.run("true").stderr == ""
    assert misses(box) == ["tested"]


@pytest.mark.parametrize("before, after, then, status", [
    (TESTED, TESTED + NO_POSTS_UNTESTED, "true", 3),
    (TESTED, TESTED + NO_POSTS_UNTESTED, "check", 0),
    ("", TESTED, "true", 3),
    (TESTED, "", "true", 0),
], ids=["kept", "kept-and-met", "added", "removed"])
def test_a_reload_applies_to_what_this_run_has_changed(box, before, after, then, status):
    box.policy = PERMIT_ALL + before
    with box.start(f"{GOOD}; echo ready; read; {then}") as running:
        assert running.stdout.readline() == "ready\n"
        reload(box, PERMIT_ALL + after)
        _, errors = running.communicate("\n", timeout=PATIENCE)
    assert (running.returncode, AT_END in errors) == (status, status == 3)
    assert len(misses(box)) == (status == 3)


def test_plain_dogwood_checks_an_obligation_and_gives_the_same_verdicts(box):
    schema = box.write("schema", 'entity U; action "go" appliesTo '
                       "{ principal: U, resource: U, context: { input: { n: Long } } };")
    trace = box.write("trace", '@1 scope(principal: U::"a", resource: U::"a") '
                      'Action::"go"::request(input: { n: 1 })\n')
    duty = ('expect within 1m Action::"go"::response{ input.n: 1 } '
            'after Action::"go"::request{};\n')

    def policy(command, text, *more):
        return subprocess.run([BOX, "policy", command, box.write("plain.dw", text),
                               "--policy-schema", schema, *more], env=box.env, text=True,
                              capture_output=True, timeout=PATIENCE)

    assert policy("validate", duty + PERMIT_ALL).returncode == 0
    assert policy("validate", duty.replace("input.n", "input.m") + PERMIT_ALL).returncode == 2
    for text in PERMIT_ALL, duty + PERMIT_ALL:
        result = policy("replay", text, "--trace", trace)
        assert (result.returncode, result.stdout) == (0, "@1 (time point 0): ALLOW  [rules: 0]\n")


def test_an_exit_is_in_the_history_before_the_write_that_follows_it(box):
    """Otherwise a test that passed before an edit would count for it."""
    box.run(f"for i in {{1..200}}; do check; {GOOD}; done")
    assert [entry["action"] for entry in journal.entries(box.dir) if entry["kind"] == "response"
            and entry["action"] in ("shell:spawn", "fs:write")] == ["shell:spawn", "fs:write"] * 200
