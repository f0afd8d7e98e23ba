"""The policies and commands that the manual shows do what it says."""

import re
import shlex
import subprocess

import pytest

import starter
from harness import BOX, PATIENCE, PROJECT
from pages import PAGES, Policy, anchors, blocks, policies, prose
from standin import Reply

POLICIES = {f"{page.relative_to(PROJECT)}:{policy.line}": policy
            for page in PAGES for policy in policies(page.read_text())}
FILES = sorted(str(file.relative_to(PROJECT)) for part in ("docs", "examples", "skills")
               for file in (PROJECT / part).rglob("*.dw"))

# What a block's tags ask the config to declare.
DECLARED = {
    "fields": '[gateway.fields.amount]\ndestinations = ["pay.test"]\nfrom = "body.amount"\n'
              'type = "Long"\n',
    "servers": "".join(f'[mcp.{name}]\ntype = "http"\ndestinations = ["{name}.test"]\n'
                       for name in ("files", "billing", "pay-desk")),
}
CLEAN = "OK: validation passed with no errors or warnings.\n"
ENDINGS = {"warns": (0, "OK: validation passed (1 warning(s)).\n"),
           "refused": (2, "FAILED: 1 error(s), 0 warning(s).\n")}


def validate(box, text, *arguments):
    result = subprocess.run([BOX, "policy", "validate", "-", *arguments], input=text, text=True,
                            env=box.env, cwd=box.workspace, capture_output=True, timeout=PATIENCE)
    return result.returncode, result.stdout + result.stderr


def check(box, policy):
    """A block tagged `warns` or `refused` draws one complaint, which a comment in it quotes."""
    assert {*policy.tags} <= {*DECLARED, *ENDINGS}, "the block has an unknown tag"
    box.tables = "".join(DECLARED.get(tag, "") for tag in policy.tags)
    box.save()
    comment = re.compile(r"// (?:warning|error): (.+)")
    status, shown = validate(box, comment.sub("", policy.text),
                             *(["--config", box.config] if box.tables else []))
    meant = [ENDINGS[tag] for tag in policy.tags if tag in ENDINGS]
    if not meant:
        assert (status, shown) == (0, CLEAN)
        return
    quoted = comment.search(policy.text)
    assert quoted, "say which complaint is meant, after `// warning: ` or `// error: `"
    assert [(status, shown.splitlines(True)[-1])] == meant and quoted[1] in shown, shown


def example(rule):
    found, = [policy.text for place, policy in POLICIES.items()
              if place.startswith("docs/policy.md") and f'@id("{rule}")' in policy.text]
    return found


def test_the_examples_are_found():
    assert {"README.md", "docs/policy.md", "docs/mcp.md", "skills/boxwood-policy/SKILL.md"} <= {
        place.partition(":")[0] for place in POLICIES}
    assert "examples/on-call/policy.dw" in FILES


@pytest.mark.parametrize("place", POLICIES)
def test_a_policy_that_is_shown_draws_only_the_complaint_that_it_means_to(box, place):
    check(box, POLICIES[place])


@pytest.mark.parametrize("name", FILES)
def test_a_policy_file_validates_with_no_warning(box, name):
    config = (PROJECT / name).with_name("box.toml")
    arguments = ["--config", config] if config.exists() else []
    assert validate(box, (PROJECT / name).read_text(), *arguments) == (0, CLEAN)


SOUND = '@id("a;b")\nforbid (principal, action == Box::Action::"fs:read", resource);'


@pytest.mark.parametrize("layout", [
    "```dogwood\n{}\n```", "```Dogwood fields\n{}\n```", "~~~cedar\n{}\n~~~", "```\n{}\n```",
    "1. ````text\n   {}\n   ````", "```console\n$ cat policy.dw\n{}\n$ true\n```",
    "Text.\n\n    {}\n\nText.", "Write `{}` there.", "```dogwood\n{}\n"])
def test_no_layout_hides_a_policy_from_the_check(box, layout):
    sound, = policies(layout.format(SOUND))
    check(box, sound)
    unsound, = policies(layout.format(SOUND.replace("fs:read", "fs:reed")))
    with pytest.raises(AssertionError):
        check(box, unsound)


def test_a_warning_passes_only_where_it_is_meant(box):
    rule = ('forbid (principal, action == Box::Action::"shell:exec", resource)'
            ' when { context.input.program == "cd" };\n')
    check(box, Policy(1, "// warning: built-in\n" + rule, ("warns",)))
    for text, tags in [(rule, ()), (rule, ("warns",)), ("// warning: other\n" + rule, ("warns",)),
                       ("// warning: built-in\n" + rule * 2, ("warns",)),
                       ("// error: built-in\n" + rule, ("refused",)), (SOUND, ("skip",))]:
        with pytest.raises(AssertionError):
            check(box, Policy(1, text, tags))


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, target, anchor) for page in PAGES for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page.read_text()))]
    assert len(links) > 100

    def sound(page, target, anchor):
        file = page.parent / target if target else page
        return file.exists() and (not anchor or anchor in anchors(file))

    assert [link for link in links if not sound(*link)] == []


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in PROJECT.glob("docs/*.md")
            if f"](docs/{page.name}) |" not in readme] == []


def test_the_rule_on_a_tool_validates_only_with_the_config_that_declares_its_server(box):
    rules = example("daily_charges")
    box.tables = DECLARED["servers"]
    box.save()
    status, shown = validate(box, rules)
    assert status == 2 and "with --config FILE" in shown
    status, shown = validate(box, rules.replace("pay_desk", "paydesk"), "--config", box.config)
    assert status == 2 and "have the namespaces" in shown and "`pay_desk`" in shown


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
    transcript, = [text for page in PAGES for text in blocks(page, "console").values()
                   if "--policy-schema" in text]
    *inputs, (command, output) = [part.split("\n", 1) for part in transcript.split("$ ")[1:]]
    for cat, text in inputs:
        box.write(cat.removeprefix("cat "), text)
    result = subprocess.run([BOX, *shlex.split(command)[1:]], cwd=box.workspace, text=True,
                            capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout, result.stderr) == (0, output, "")


def test_the_readme_goes_from_nothing_to_a_governed_agent(box, serve):
    """The harness is a script. Building and installing are left out."""
    readme = PROJECT / "README.md"
    start = min(blocks(readme, "sh").items())[1].partition("\n\n")[2]
    rule, = blocks(readme, "dogwood").values()
    refusal, = blocks(readme, "text").values()
    harness = box.write("~/.local/bin/claude", """#!/bin/sh
        echo "$ANTHROPIC_API_KEY" > key; cat .env; echo > .git/hooks/pre-commit; true""", 0o755)
    box.write(".env", "hidden")
    box.outside("git init -q")
    assert box.outside(f'box() {{ {BOX} "$@"; }}\n' + start.replace("...", "made-up-key-91c3")
                       ).endswith("`box run`.\n")
    assert (box.workspace / "key").read_text().startswith("strands_box_")
    assert not (box.workspace / ".git/hooks/pre-commit").exists()
    assert "[policy: no_env]" in starter.command(box, "log", "--denied").stdout

    registry = serve(box, "registry.npmjs.org")
    box.env["ANTHROPIC_API_KEY"] = "made-up-key-91c3"
    starter.map_hosts(box)
    box.write("policy.dw", (box.workspace / "policy.dw").read_text() + rule)
    box.write("customers/list", "")
    harness.write_text("""#!/bin/sh
        curl -s https://registry.npmjs.org/before; cat customers/list
        curl -s https://registry.npmjs.org/after""")
    assert refusal in starter.run(box).stderr
    assert [request.path for request in registry.requests] == ["/before"]
