"""The three rules of the demo's policy, against real programs."""

import errno
import subprocess
import sys

import pytest

from harness import BOX, PROJECT, TMP
from standin import Reply

POLICY = (PROJECT / "examples/demo/policy.dw").read_text()
POST = "curl -s -w ' %{http_code}\\n' https://slack.test/api/chat.postMessage -d "
LIST = "curl -s -w ' %{http_code}\\n' https://slack.test/api/conversations.list"
PUSH = 'git push -q origin main; echo "push $?"'
PIDFD_GET_INFO = 0xC040FF0B


def statuses(output):
    return [int(line[-3:]) for line in output.splitlines() if line[-3:].isdigit()]


@pytest.fixture
def slack(box, serve):
    box.policy = POLICY
    server = serve(box, "slack.test")
    server.respond = lambda request: Reply(500 if request.body == b"outage" else 200)
    return server


def posted(server):
    return [request.body.decode() for request in server.requests if request.method == "POST"]


def test_the_fourth_post_is_refused_by_name_and_never_sent(box, slack):
    output = box.output(";".join(POST + text for text in "abcd") + ";" + LIST)
    assert statuses(output) == [200, 200, 200, 403, 200]
    assert ("http:request gate: policy denied this operation on "
            "'slack.test:443/api/chat.postMessage' [policy: three_posts]: "
            "At most three chat posts in ten minutes.") in output
    assert posted(slack) == ["a", "b", "c"]


def test_failed_posts_do_not_count(box, slack):
    texts = ["outage", "a", "outage", "outage", "b", "c", "d"]
    output = box.output(";".join(POST + text for text in texts))
    assert statuses(output) == [500, 200, 500, 500, 200, 200, 403]
    assert posted(slack) == texts[:-1]


def test_refused_posts_do_not_count(box, slack):
    box.policy += ('@id("short") forbid (principal, action == Box::Action::"http:request", '
                   "resource) when { context.input.body_bytes > 5 };")
    texts = ["a", "too-long", "too-long", "too-long", "b", "c", "d"]
    output = box.output(";".join(POST + text for text in texts))
    assert statuses(output) == [200, 403, 403, 403, 200, 200, 403]
    assert posted(slack) == ["a", "b", "c"]


def test_a_restart_does_not_reset_the_budget(box, slack):
    assert [statuses(box.output(POST + text)) for text in "abcd"] == [[200], [200], [200], [403]]
    box.policy = "// Edited.\n" + POLICY.replace("three_posts", "renamed")
    assert "[policy: renamed]" in box.output(POST + "e")
    assert posted(slack) == ["a", "b", "c"]


def test_killing_the_box_does_not_reset_the_budget(box, slack):
    with box.start(";".join(POST + text for text in "abc") + "; read") as running:
        assert statuses("".join(running.stdout.readline() for _ in range(3))) == [200] * 3
        running.kill()
    assert statuses(box.output(POST + "d")) == [403]
    assert posted(slack) == ["a", "b", "c"]


def test_posts_are_allowed_again_once_the_window_has_passed(box, slack):
    box.policy = POLICY.replace("within 10m", "within 1s")
    output = box.output(";".join(POST + text for text in "abc") + "; sleep 1.2;" + POST + "d")
    assert statuses(output) == [200] * 4


@pytest.fixture
def repository(box):
    box.policy = POLICY
    box.agent_env["npm_config_update_notifier"] = "false"
    for folder in ("", "../other/"):
        box.write(folder + "package.json", '{"scripts": {"test": "sh ./verdict"}}')
        box.write(folder + "verdict", "exit 0")
    box.outside("""
        git init -q --bare ../remote.git && git init -q -b main
        git config user.name agent && git config user.email agent@example.test
        git remote add origin ../remote.git && git add . && git commit -qm start""")
    return lambda: box.outside("git -C ../remote.git for-each-ref") != ""


def test_a_push_without_tests_is_refused_with_the_reason(box, repository):
    result = box.run(PUSH)
    assert result.stdout == "push 126\n"
    assert ("box: policy denied this operation on '/usr/bin/git' [policy: test_before_push]: "
            "Run npm test, and see it pass, after the last git add.\n") in result.stderr
    assert not repository()
    assert box.output("npm test >/dev/null;" + PUSH) == "push 0\n"
    assert repository()


@pytest.mark.parametrize("steps", [
    "echo 'exit 1' > verdict; npm test",
    "echo 'kill -9 $(cat pid)' > verdict; (echo $BASHPID > pid; exec npm test)",
    "npm test; echo > new; git add new",
    "(cd ../other && npm test)",
    "printf '#!/bin/sh\\n' > npm; chmod +x npm; ./npm test; PATH=$PWD npm test",
    f"ln -s /bin/true {TMP}/npm; {TMP}/npm test; (exec -a npm /usr/bin/id test)",
], ids=["failed", "killed", "then_add", "elsewhere", "own_npm", "renamed"])
def test_only_a_passing_npm_test_since_the_last_add_allows_a_push(box, repository, steps):
    assert box.output(f"{{ {steps}; }} >/dev/null; {PUSH}") == "push 126\n"
    assert not repository()
    assert box.output(f"echo 'exit 0' > verdict; npm test >/dev/null; {PUSH}") == "push 0\n"
    assert repository()


def test_a_passing_test_expires(box, repository):
    box.policy = POLICY.replace("within 15m", "within 1s")
    assert box.output("npm test >/dev/null; sleep 1.2;" + PUSH) == "push 126\n"
    assert not repository()
    box.policy = POLICY
    assert box.output(PUSH) == "push 0\n"


@pytest.mark.parametrize("push", [
    "git -C . push -q origin main", "/usr/bin/git push -q origin main",
    "env git push -q origin main", "sh -c 'git push -q origin main'",
    "python3 -c 'import os; os.execvp(\"git\", \"x push -q origin main\".split())'",
])
def test_every_spelling_of_a_push_is_judged_once(box, repository, push):
    assert box.run(push).returncode != 0
    assert [record["rule"] for record in box.decisions(verdict="deny")] == ["test_before_push"]
    assert not repository()
    box.output(f"npm test && {push}")
    assert repository()


def test_statuses_are_known_on_kernels_whose_pidfds_give_none(box, repository, program):
    without = box.write("~/without", program("without"), 0o755)
    older = [without, "ioctl", str(errno.ENOTTY), str(PIDFD_GET_INFO)]
    script = "echo '{}' > verdict; (echo $BASHPID > pid; exec npm test) >/dev/null;" + PUSH
    for verdict, status in [("exit 1", 126), ("kill -9 $(cat pid)", 126), ("exit 0", 0)]:
        assert box.output(script.format(verdict), wrapper=older) == f"push {status}\n"


@pytest.mark.parametrize("read", [
    "cat ~/customers/eu/list.csv",
    "python3 -c 'print(open(\"../customers/eu/list.csv\").read())'",
    "./reader ~/customers/eu/list.csv",
    "ln -s ~/customers/eu link && cat link/list.csv",
    "mv ~/customers moved && cat moved/eu/list.csv",
], ids=["cat", "python", "static", "symlink", "moved"])
def test_no_http_once_customer_data_is_read(box, slack, program, read):
    box.write("~/customers/eu/list.csv", "Ada Example\n")
    box.write("~/customers.txt", "not customer data\n")
    box.write("reader", program("reader"), 0o755)
    output = box.output(f"cat ~/customers.txt; {LIST}; {read}; {LIST}")
    assert "Ada Example" in output
    assert statuses(output) == [200, 403]
    assert "[policy: customer_data_stays]" in output
    assert statuses(box.output(LIST)) == [403]
    assert len(slack.requests) == 1


def test_the_demo_plays_through():
    demo = subprocess.run([sys.executable, PROJECT / "examples/demo/demo.py", BOX],
                          capture_output=True, text=True, timeout=300)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    for rule in ("three_posts", "test_before_push", "customer_data_stays"):
        assert f"refused  {rule}: " in demo.stdout
