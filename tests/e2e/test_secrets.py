"""A bound secret reaches its server and nothing else."""

import re
from pathlib import Path

import pytest

from harness import descendants, not_under

TOKEN = "xoxb-made-up-4f1c9a7be2d05583"
CALL = 'curl -sSf -H "Authorization: Bearer $SLACK_TOKEN" https://slack.test/api/auth.test'


@pytest.fixture
def slack(box, serve):
    box.bind("SLACK_TOKEN", TOKEN, "slack.test")
    return serve(box, "slack.test")


def test_the_server_gets_the_token_and_the_box_only_a_placeholder(box, slack):
    result = box.run(f"""{CALL}; env; cat "$BOX_DENIALS" "$SSL_CERT_FILE"
                         cat /proc/*/environ /proc/*/cmdline /proc/*/task/*/environ""")
    assert [request.headers["authorization"] for request in slack.requests] == [f"Bearer {TOKEN}"]
    placeholder, = set(re.findall(r"SLACK_TOKEN=(strands_box_[0-9a-f]{64})\b", result.stdout))
    assert result.stdout.count(placeholder) > 1  # So /proc was really read.
    assert TOKEN not in result.stdout + result.stderr
    files = [path for path in box.home.rglob("*") if path.is_file()]
    assert box.dir / "private/telemetry/records.jsonl" in files
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
    assert placeholder not in box.output("echo $SLACK_TOKEN")


def readable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(edge, 16) for edge in span.split("-"))
            if rights.startswith("rw") and end - start < 1 << 28:
                memory.seek(start)
                try:
                    yield memory.read(end - start)
                except OSError:  # Excused only if the process has since unmapped it.
                    assert line not in Path(f"/proc/{pid}/maps").read_text().splitlines()


@pytest.mark.parametrize("source", ["env", "file"])
@not_under("asan tsan", "the runtime copies the environment, and maps terabytes")
def test_the_monitor_and_the_sandbox_keep_no_copy(box, slack, source):
    if source == "file":
        key = box.write("~/key", box.env.pop("SLACK_TOKEN"))
        box.tables = box.tables.replace('"env://', f'"file://{key}"\nsecret.variable = "')
    box.env["SAME_VALUE"] = TOKEN
    box.env["BYSTANDER"] = "left-where-it-was"
    with box.start(f"{CALL}; echo; read") as running:
        running.stdout.readline()
        environment = Path(f"/proc/{running.pid}/environ").read_text()
        assert "left-where-it-was" in environment and TOKEN not in environment
        below = {name: pid for pid, name in descendants(running.pid).items()}
        for pid in (running.pid, below["box-init"], below["bash"]):
            try:
                memory = b"".join(readable_memory(pid))
            except PermissionError:
                assert pid == below["box-init"]
                continue
            assert str(box.workspace).encode() in memory and TOKEN.encode() not in memory
        with pytest.raises(PermissionError):
            next(readable_memory(below["box-gateway"]))


def test_nothing_else_of_the_operators_environment_is_inherited(box, slack):
    box.env["OTHER_SECRET"] = "also-made-up"
    box.agent_env["CHOSEN"] = "yes"
    seen = dict(line.split("=", 1) for line in box.output("env").splitlines())
    assert seen["CHOSEN"] == "yes" and seen["HOME"] == str(box.home)
    assert "OTHER_SECRET" not in seen


def test_a_secret_among_the_arguments_is_refused(box, slack):
    result = box.run('touch ran', f"--key={TOKEN}")
    assert result.returncode == 1 and "SLACK_TOKEN" in result.stderr
    assert TOKEN not in result.stderr and not (box.workspace / "ran").exists()
    box.output('touch ran', "--key=other")
    assert (box.workspace / "ran").exists()
