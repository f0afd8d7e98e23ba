"""`box log` and `box log verify`."""

import contextlib
import hashlib
import json
import os
import pty
import shutil
import struct
import subprocess
from datetime import datetime, timezone

import pytest

import journal
from approver import answer, ask, reload
from harness import BOX, PATIENCE, PERMIT_ALL, forbid, wait_until
from review import argv, command, objects, output

NO_ENV = '@description("Ask for it.")' + forbid("no_env", "fs:read",
                                                'context.input.path like "*.env"')


@pytest.fixture
def used(box):
    box.policy += NO_ENV
    box.write("a.txt", "a")
    box.write(".env", "b")
    assert box.run("cat a.txt .env").stdout == "a"
    return box


@contextlib.contextmanager
def following(box, *words):
    """Gives a function that returns all that has been printed so far."""
    file = box.root / "followed"
    with open(file, "w") as out, subprocess.Popen(argv(box, "log", "--follow", *words), stdout=out,
                                                  stderr=out, env=box.env) as process:
        try:
            yield file.read_text
            assert process.poll() is None, file.read_text()
        finally:
            process.kill()


def test_each_decision_is_a_line_with_its_rule_and_reason(used):
    lines = [line[21:].split() for line in output(used, "log").splitlines()]
    assert [lines[0][0], lines[-1][0]] == ["start", "stop"]
    assert lines[1:-1] == [
        ["permit", "shell:exec", "cat", "a.txt", ".env", "[policy_0]"],
        ["permit", "fs:read", "~/my-project/a.txt", "[policy_0]"],
        ["deny", "fs:read", "~/my-project/.env", "[policy:", "no_env]:", "Ask", "for", "it."]]
    assert [line[21:].split() for line in output(used, "log", "--denied").splitlines()] == [
        lines[-2]]


def test_json_agrees_with_the_journal(used):
    requests = [entry for entry in journal.entries(used.dir) if entry["kind"] == "request"]
    shown = objects(used, "log")
    assert [(o["record"], o["action"], o["verdict"], o["rule"]) for o in shown] == [
        (r["number"], r["action"], r["verdict"], r["rules"][0]) for r in requests]
    when = datetime.strptime(shown[0]["time"], "%Y-%m-%dT%H:%M:%S.%fZ").replace(tzinfo=timezone.utc)
    assert abs(when.timestamp() - requests[0]["time"] / 1e9) < 1e-3
    denied, = objects(used, "log", "--denied")
    assert denied == shown[-1] and denied["subject"] == "~/my-project/.env"
    assert denied["input"]["operation"] == "read_content" and denied["caller"].endswith("/cat")


def test_it_needs_no_secret_no_sound_policy_and_no_records_and_changes_nothing(used):
    def state():
        return {file: file.stat().st_ctime_ns for file in used.dir.rglob("*")}

    shutil.rmtree(used.dir / "private/telemetry")
    used.bind("TOKEN", "made-up-71c0de55aa", "api.test")
    used.save()
    del used.env["TOKEN"]
    before = state()
    for words in (["policy", "suggest"], ["policy", "replay", used.config_dir / "policy.dw"]):
        output(used, *words)
    (used.config_dir / "policy.dw").write_text("nonsense")
    assert "no_env" in output(used, "log") and output(used, "log", "verify").startswith("OK")
    assert state() == before
    by_default = subprocess.run([BOX, "log"], cwd=used.config_dir, env=used.env, text=True,
                                capture_output=True)
    assert by_default.stdout == output(used, "log")


def test_hostile_text_stays_inert(box):
    box.policy += forbid("none", "fs:write")
    name = b"\x1b]0;x\x07\n2030 permit\r\xc2\x9b\xe2\x80\xae\xff\"\\"
    box.run('echo > "$0"', os.fsdecode(name))
    for words in ([], ["--json"]):
        text = output(box, "log", "--denied", *words)
        assert text.endswith("\n") and text[:-1].isprintable() and text.isascii()
    assert json.loads(text)["subject"] == "~/my-project/" + name.decode(errors="backslashreplace")


@pytest.mark.parametrize("env, words, coloured", [
    ({}, [], True), ({"NO_COLOR": "1"}, [], False), ({"TERM": "dumb"}, [], False),
    ({}, ["--json"], False)])
def test_colour_is_for_terminals(used, env, words, coloured):
    near, far = pty.openpty()
    command(used, "log", "--denied", *words, stdout=far, env={**used.env, **env})
    text = os.read(near, 4096)
    os.close(near), os.close(far)
    assert b"no_env" in text and (b"\x1b[" in text) == coloured


def test_a_reader_that_leaves_ends_it_quietly_and_a_full_disk_does_not(used):
    with subprocess.Popen(argv(used, "log", "--follow"), env=used.env, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")
    near, far = os.pipe()
    os.close(near)
    result = command(used, "log", stdout=far)
    os.close(far)
    assert (result.returncode, result.stderr) == (0, "")
    with open("/dev/full", "w") as full:
        result = command(used, "log", stdout=full)
    assert result.returncode == 1 and "standard output" in result.stderr


def test_follow_waits_for_the_box_and_goes_on_across_runs_and_boxes(box):
    box.save()
    result = command(box, "log")
    assert (result.returncode, result.stdout) == (0, "") and "not run yet" in result.stderr
    with following(box) as text:
        wait_until(lambda: "waiting" in text())
        assert not box.dir.exists()
        with box.start("echo > live; read") as run:
            wait_until(lambda: "my-project/live" in text())
            assert output(box, "log", "verify").startswith("OK") and run.poll() is None
        box.output("echo > second")
        wait_until(lambda: "my-project/second" in text())
        box.dir.rename(box.home / "aside")
        box.output("echo > third")
        wait_until(lambda: "my-project/third" in text())
        assert text().count("fs:write") == 3


def test_a_missed_obligation_is_shown_among_the_refusals(box):
    box.policy = PERMIT_ALL + (
        '@id("tested") expect within 1m Box::Action::"shell:spawn"::response{}'
        ' after Box::Action::"fs:write"::response{};')
    assert box.run("echo > a").returncode == 3
    miss, = objects(box, "log", "--denied")
    assert [miss[key] for key in ("action", "subject", "verdict", "rule")] == [
        "obligation:missed", "tested", "missed", "tested"]
    assert output(box, "log", "--denied").split()[2:] == ["missed", "obligation:missed", "tested"]


def test_holds_answers_and_reloads_are_shown(box):
    box.policy += ask("sure", "fs:write")
    with box.start("echo > yes; echo > no; read") as run:
        first, second = answer(box, "approve"), answer(box, "deny")
        wait_until(lambda: objects(box, "log", "--denied"))
        reload(box, PERMIT_ALL)
        run.communicate()
    shown = objects(box, "log")
    assert [tuple(map(o.get, ("action", "verdict", "rule", "id", "answer"))) for o in shown] == [
        ("fs:write", "held", "sure", first["id"], None),
        ("fs:write", "permit", "policy_0", None, "approved"),
        ("fs:write", "held", "sure", second["id"], None),
        ("fs:write", "deny", "sure", None, "denied"), ("reload", "", "", None, None)]
    lines = output(box, "log").splitlines()
    assert lines[1].endswith(f"~/my-project/yes  [sure] (id {first['id']})")
    assert lines[2].endswith("(asked by sure: approved)") and lines[5].split()[2] == "reload"


def block(*numbers, rest=b""):
    body = journal.PREAMBLE + struct.pack(f"<{len(numbers)}Q", *numbers) + rest
    return body + hashlib.sha256(bytes(32) + body).digest()[:16]


def replace(file, data):
    file.with_name("new").write_bytes(data)
    file.with_name("new").rename(file)


def roll(box, oldest):
    """Begins a new segment and drops those before `oldest`, as a run does."""
    segments, last = journal.segments(box.dir), journal.entries(box.dir)[-1]
    chain, number = objects(box, "log", "verify")[0]["chain"], int(segments[-1].stem) + 1
    replace(segments[0].with_name(f"{number:010}.seg"),
            block(number, last["number"] + 1, last["time"], rest=bytes.fromhex(chain)))
    replace(segments[0].with_name("index"), block(oldest, number))
    for segment in segments:
        if int(segment.stem) < oldest:
            segment.unlink()


def test_follow_goes_on_as_segments_roll_and_expire(used):
    with following(used) as text:
        for runs, oldest, name in ((1, 1, "second"), (2, 3, "third")):
            wait_until(lambda: text().count(" stop ") == runs)
            roll(used, oldest)
            used.output(f"echo > {name}")
            wait_until(lambda: f"my-project/{name}" in text())
        assert text().count("no_env") == 1 and "box: " not in text()
    assert [o["subject"] for o in objects(used, "log")] == ["~/my-project/third"]


def test_replay_owns_up_to_history_that_has_expired(box):
    box.policy += ('forbid (principal, action == Box::Action::"fs:delete", resource) unless '
                   'temporal { formerly within 1h Box::Action::"fs:write"::response{} };')
    box.output("echo > a")
    roll(box, 1)
    box.output("rm a")
    assert objects(box, "policy", "replay", box.config_dir / "policy.dw") == []
    roll(box, 2)
    change, = objects(box, "policy", "replay", box.config_dir / "policy.dw")
    assert "expired" in change["doubt"]
    assert "0 of 2 recorded verdicts would change; 1 more might" in output(
        box, "policy", "replay", box.config_dir / "policy.dw")


def test_verify_finds_a_changed_byte_anywhere_and_says_where(used):
    roll(used, 1)
    used.output("true")
    report, = objects(used, "log", "verify")
    assert report["ok"] and report["records"] == len(journal.entries(used.dir))
    first, newest = journal.segments(used.dir)
    for file, at in [(first, 20), (first, 90), (first, 300), (first, -1), (newest, 60),
                     (newest, -1), (first.with_name("index"), 17)]:
        sound, stamp = file.read_bytes(), file.stat()
        changed = bytearray(sound)
        changed[at] ^= 1
        file.write_bytes(changed)
        os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
        result = command(used, "log", "verify", "--json")
        assert result.returncode == 1 and file.name in result.stderr, (file, at)
        assert not json.loads(result.stdout)["ok"]
        file.write_bytes(sound)
    assert output(used, "log", "verify").startswith("OK")
    newest.write_bytes(newest.read_bytes()[:-1] + b"?!")
    listed = command(used, "log")
    assert listed.returncode == 1 and "no_env" in listed.stdout and "at byte" in listed.stderr
    for remove in (first.unlink, lambda: shutil.rmtree(first.parent)):
        remove()
        result = command(used, "log", "verify")
        assert (result.returncode, result.stdout) == (1, "") and "damaged" in result.stderr


def test_an_unfinished_record_is_no_damage(used):
    segment, = journal.segments(used.dir)
    whole = len(journal.entries(used.dir))
    segment.write_bytes(segment.read_bytes()[:-5])
    report, = objects(used, "log", "verify")
    assert report["ok"] and report["records"] == whole - 1 and report["unfinished_bytes"] > 0


@pytest.mark.parametrize("words, advice", [
    (["verfy"], "did you mean `verify`"), (["verify", "--follow"], "takes only"),
    (["--denyed"], "did you mean `--denied`")])
def test_bad_usage_exits_2(box, words, advice):
    result = command(box, "log", *words)
    assert result.returncode == 2 and advice in result.stderr
