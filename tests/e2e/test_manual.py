"""The policies and commands that the manual shows do what it says."""

import re
import shlex
import subprocess

import pytest

from harness import BOX, PATIENCE, PROJECT
from standin import Reply


def blocks(page, language):
    """Maps the first line of each fenced block in that language to its text."""
    text = page.read_text()
    return {text.count("\n", 0, found.start()) + 1: found[1]
            for found in re.finditer(rf"^ *```{language}\n(.*?)^ *```$", text, re.M | re.S)}


POLICIES = {f"{page.name}:{line}": text
            for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
            for line, text in blocks(page, "dogwood").items()}
POLICIES.update({str(file.relative_to(PROJECT)): file.read_text()
                 for file in PROJECT.glob("examples/**/*.dw")})


def example(rule):
    found, = [text for place, text in POLICIES.items()
              if place.startswith("policy.md") and f'@id("{rule}")' in text]
    return found


def test_the_examples_are_found():
    assert {"README.md", "policy.md"} <= {place.partition(":")[0] for place in POLICIES}


@pytest.mark.parametrize("place", POLICIES)
def test_a_policy_that_is_shown_validates_with_no_warning(box, place):
    result = subprocess.run([BOX, "policy", "validate", "-"], input=POLICIES[place], env=box.env,
                            capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout, result.stderr) == (
        0, "OK: validation passed with no errors or warnings.\n", "")


def test_the_rule_on_a_tool_validates_with_the_config_that_declares_its_server(box):
    rules, = blocks(PROJECT / "docs/policy.md", "dogwood servers").values()
    box.tables = '[mcp.pay-desk]\ntype = "http"\ndestinations = ["pay.test"]\n'
    box.save()

    def validate(text, *arguments):
        result = subprocess.run([BOX, "policy", "validate", "-", *arguments], input=text, text=True,
                                env=box.env, capture_output=True, timeout=PATIENCE)
        return result.returncode, result.stdout + result.stderr

    assert validate(rules, "--config", box.config) == (
        0, "OK: validation passed with no errors or warnings.\n")
    status, shown = validate(rules)
    assert status == 2 and "with --config FILE" in shown
    status, shown = validate(rules.replace("pay_desk", "paydesk"), "--config", box.config)
    assert status == 2 and "have the namespaces `pay_desk`" in shown


def upload(size):
    return f"head -c {size} /dev/zero | curl -f --data-binary @- https://a.test/200"


# Each step is a command, and whether the rule lets it through.
WORKED = {
    "no_env_files": [("cat notes", True), ("cat .env", False)],
    "read_before_delete": [("rm notes", False), ("cat notes", True), ("rm .env", False),
                           ("rm notes", True)],
    "test_before_push": [("git push", False), ("npm test", True), ("git push", True),
                         ("git add", True), ("git push", False), ("npm test", True),
                         ("git push", True)],
    "push_straight_after_test": [("git push", False), ("npm test; git push", True),
                                 ("npm test; ls; git push", False)],
    "twenty_deletes": [("touch {1..21}; rm {1..20}", True), ("rm 21", False)],
    "few_files": [("touch {1..50}", True), ("echo again > 7", True), ("touch 51", False)],
    "keys_stay": [("cat notes; echo > out", True), ("cat a.pem", False), ("cat b.key", False),
                  ("unlock; cat b.key", True)],
    "upload_budget": [(upload(6000000), True), (upload(4000001), False),
                      (upload(4000000), True), (upload(1), False)],
    "back_off": [("curl -f https://a.test/200", True), ("curl https://a.test/503", True),
                 ("curl -f https://a.test/200", False), ("curl -f https://b.test/200", True)],
}


@pytest.mark.parametrize("rule", WORKED)
def test_a_worked_example_decides_as_described(box, serve, rule):
    for host in ("a.test", "b.test"):
        serve(box, host).respond = lambda request: Reply(int(request.path[1:]))
    for name in ("notes", ".env", "a.pem", "b.key"):
        box.write(name, "text\n")
    for name in ("git", "npm", "unlock"):
        box.write(f"~/bin/{name}", "#!/bin/sh\n", 0o755)
    box.agent_env["PATH"] = f"{box.home}/bin:" + box.agent_env["PATH"]
    box.policy += example(rule)
    script = "".join(f"({step}) >/dev/null; echo $?\n" for step, _ in WORKED[rule])
    statuses, _, denials = box.output(script + 'echo; cat "$BOX_DENIALS"').partition("\n\n")
    assert [status == "0" for status in statuses.split()] == [ok for _, ok in WORKED[rule]]
    assert f"[policy: {rule}]" in denials


def test_the_replay_example_prints_what_is_shown(box):
    """In the transcript, `$ cat FILE` shows an input."""
    transcript, = blocks(PROJECT / "docs/commands.md", "console").values()
    *inputs, (command, output) = [part.split("\n", 1) for part in transcript.split("$ ")[1:]]
    for cat, text in inputs:
        box.write(cat.removeprefix("cat "), text)
    result = subprocess.run([BOX, *shlex.split(command)[1:]], cwd=box.workspace, text=True,
                            capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout, result.stderr) == (0, output, "")
