"""Which launches are events, what rules call them, and that what was judged is what runs."""

import errno
import json
import os

import pytest

import journal
from harness import PERMIT_ALL, forbid, permit


def launches(box):
    return [f"{record['action'].removeprefix('shell:')} {record['process.command']}"
            for record in box.decisions() if record["action"].startswith("shell:")]


@pytest.mark.parametrize("script, events", [
    ("cd /; echo; sh -c 'bash -c :'", []),
    ("cat /dev/null; /bin/cat /dev/null", ["exec cat", "exec cat"]),
    ("env python3 -c pass", ["exec env", "exec python3"]),
    ("git --version; /usr/lib/git-core/git --version", ["spawn git", "spawn git"]),
    ("npm --version", ["spawn npm"]),
    ("ln -s /usr/bin/id cat; ./cat", ["exec ln", "spawn id"]),
    ("cp /bin/true cat; ./cat", ["exec cp", "spawn ~/my-project/cat"]),
    ("./script; ~/bin/tool", ["spawn ~/my-project/script", "spawn tool"]),
    ("./missing; ./plain; :", []),
])
def test_a_launch_is_one_event_under_its_true_name(box, script, events):
    box.write("script", "#!/usr/bin/env -S python3 -I\npass\n", 0o755)
    box.write("~/bin/tool", "#! /bin/sh  -e \n:\n", 0o755)
    box.write("plain", "")
    box.agent_env["PATH"] += f":{box.home}/bin"
    box.output(script)
    assert launches(box) == events


def test_rules_see_the_arguments_and_the_directory(box):
    (box.workspace / "sub").mkdir()
    box.policy = permit("shell:spawn", when="""
        context.input.program == "seq" && context.input.program_path == "/usr/bin/seq" &&
        context.input.cwd == "~/my-project/sub" && context.input.arg_count == 3 &&
        context.input has arg1 && context.input.arg1 == "-s" && context.input.args.contains("2") &&
        context.input.command == "seq -s + 2" """)
    assert box.run("seq -s + 2; cd sub; seq -s + 2; seq -s + 3").stdout == "1+2\n"


@pytest.mark.parametrize("script", [
    "seq 1", "env seq 1", "sh -c 'seq 1'", "echo 1 | xargs seq",
    "ln -s /usr/bin/seq s; ./s 1; rm s",
    "python3 -c 'import subprocess; subprocess.run([\"seq\", \"1\"])'",
    "python3 -c 'import os; os.execve(os.open(\"/usr/bin/seq\", os.O_PATH), [\"x\", \"1\"], {})'",
    "python3 -c 'import os, threading; "
    "threading.Thread(target=os.execv, args=(\"/bin/seq\", [\"x\", \"1\"])).start()'",
    "timeout 9 seq 1",
])
def test_a_forbidden_program_is_refused_on_every_route(box, script):
    box.policy = PERMIT_ALL + forbid("no_seq", "shell:spawn", 'context.input.program == "seq"')
    result = box.run(script)
    assert result.stdout == "" and result.stderr.count("[policy: no_seq]") == 1
    box.policy = PERMIT_ALL
    assert box.output(script) == "1\n"


def test_a_permitted_spawn_covers_what_it_starts_and_nothing_else(box):
    box.policy = permit("shell:exec") + permit("shell:spawn",
                                               when='context.input.program == "timeout"')
    assert box.run("timeout 9 sh -c 'seq 1 1; :'; seq 2 2; env seq 3 3").stdout == "1\n"
    assert box.run("(sleep 0.2; seq 4 4; :) & exec timeout 9 sleep 0.5").stdout == ""
    assert "spawn seq" in launches(box)


def test_an_exec_grant_covers_the_program_but_not_what_it_starts(box):
    box.write("~/tools/run", "#!/bin/sh\necho granted; seq 1\n", 0o755)
    box.policy = ""
    assert box.run("~/tools/run").stdout == ""
    box.filesystem["exec"] = ["~/tools"]
    assert box.run("~/tools/run").stdout == "granted\n"


def test_the_agents_own_script_starts_with_no_permit(box):
    agent = box.root / "agent"
    agent.write_text("#!/usr/bin/env python3\nimport sys; print(sys.argv[1])\n")
    agent.chmod(0o755)
    box.command, box.policy = [agent], ""
    assert box.output("hello") == "hello\n"
    assert launches(box) == []


def test_a_launch_from_the_reach_needs_the_read(box):
    box.write("script", "#!/bin/echo canary\n", 0o755)
    box.policy = permit("shell:spawn")
    assert box.run("./script").stdout == ""
    box.policy = PERMIT_ALL
    assert box.output("./script") == "canary ./script\n"


def test_a_program_cannot_name_a_forbidden_file_as_its_loader(box, program):
    box.write("secret", program("reader"), 0o755)
    box.write("shown", "loaded")
    box.write("main.c", "int main(void) { return 0; }")
    box.outside("cc main.c -o outer -Wl,--dynamic-linker=$PWD/secret")
    box.policy += forbid("hidden", "fs:read", 'context.input.path like "*/secret"')
    assert "[policy: hidden]" in box.run("./outer shown").stderr
    box.policy = PERMIT_ALL
    box.run("./outer shown")
    assert [record["verdict"] for record in box.decisions("fs:read")
            if record["resource"].endswith("/secret")] == ["deny", "permit"]


def test_an_argument_flipped_by_another_thread_never_runs(box, program):
    box.write("flipper", program("flipper"), 0o755)
    box.policy = PERMIT_ALL + forbid("no_b", "shell:exec", 'context.input.args.contains("b")')
    ran, refused = map(int, box.output("./flipper exec 400 a b").split())
    assert ran > 0 and refused > 0
    assert (box.workspace / "a").exists() and not (box.workspace / "b").exists()
    box.policy = PERMIT_ALL
    box.output("./flipper exec 400 a b")
    assert (box.workspace / "b").exists()


@pytest.mark.parametrize("command, status", [
    ("timeout 9 sh -c 'exit 7'", 7), ("./dies", 137), ("./not-a-program", 126),
])
def test_the_status_is_in_history_before_the_next_launch(box, command, status):
    box.write("dies", "#!/bin/sh\nkill -9 $$\n", 0o755)
    box.write("not-a-program", "exit 0\n", 0o755)
    box.policy = permit("shell:spawn", "fs:read") + f"""
        permit (principal, action == Box::Action::"shell:exec", resource) when temporal {{
          !Box::Action::"shell:exec"::response{{}} since within 1m
          Box::Action::"shell:spawn"::response{{ output.status: {status} }} }};"""
    result = box.run(f"for i in {{1..100}}; do {command}; /bin/echo after; done; /bin/echo again")
    assert result.stdout == "after\n" * 100


def test_statuses_and_threads_work_with_an_older_kernels_pidfds(box, program):
    without = box.write("~/without", program("without"), 0o755)
    no_exit_status, no_thread_pidfds = ("ioctl", errno.ENOTTY, 0xc040ff0b), (
        "pidfd_open", errno.EINVAL, os.O_EXCL)
    older = [str(word) for word in (without, *no_exit_status, without, *no_thread_pidfds)]
    box.write("dies", "#!/bin/sh\nkill -9 $$\n", 0o755)
    box.policy = permit("shell:spawn", "fs:read") + """
        permit (principal, action == Box::Action::"shell:exec", resource) when temporal {
          !Box::Action::"shell:exec"::response{} since within 1m
          Box::Action::"shell:spawn"::response{ output.status: 0 } };"""
    assert box.run("""for i in {1..30}; do
            ./dies; timeout 9 sh -c 'exit 7'; /bin/echo early; seq 0; /bin/echo after
        done""", wrapper=older).stdout == "after\n" * 30
    box.policy = PERMIT_ALL
    assert box.python("""
import socket, threading
def listen():
    print(socket.create_server(("127.0.0.1", 8000)).getsockname()[1])
threading.Thread(target=listen).start()""", wrapper=older) == "8000\n"


def test_a_launch_that_is_killed_is_not_taken_for_a_refusal(box):
    box.python("""
import os, time
for attempt in range(1000):
    child = os.fork()
    if child == 0:
        os.execv("/bin/true", ["true"])
    time.sleep(attempt % 100 / 1e5)
    os.kill(child, 9)
    os.waitpid(child, 0)""")
    assert "exec true" in launches(box) and box.decisions(verdict="deny") == []


def test_a_long_command_line_is_judged_whole(box):
    box.policy += forbid("no_last", "shell:exec", 'context.input.args.contains("last")')
    assert box.output("/bin/echo {1..100000} | wc -w") == "100000\n"
    assert box.output("/bin/echo {1..100000} last | wc -w") == "0\n"


def test_records_are_in_upstreams_format(box):
    box.policy += '@description("No counting.") ' + forbid("no_seq", "shell:spawn")
    box.run("seq 3")
    lines = (box.dir / "private/telemetry/records.jsonl").read_text().splitlines()
    resource, = [log for line in lines for log in json.loads(line)["resourceLogs"]
                 if log["scopeLogs"][0]["scope"]["name"] == "strands-box.policy"]
    assert {"key": "service.name", "value": {"stringValue": "strands-box"}} in (
        resource["resource"]["attributes"])
    record, = resource["scopeLogs"][0]["logRecords"]
    assert (record["eventName"], record["severityText"]) == ("strands.box.policy.decision", "deny")
    assert box.decisions()[0].items() >= {
        "action": "shell:spawn", "resource": "/usr/bin/seq", "verdict": "deny",
        "cause": "forbidden", "rule": "no_seq", "description": "No counting.",
        "process.command_args": ["seq", "3"], "process.executable.path": "/usr/bin/bash",
    }.items()


def statuses(box, program):
    return [entry["output"]["status"] for entry in journal.entries(box.dir)
            if entry["kind"] == "response" and entry["input"].get("program") == program]


@pytest.mark.parametrize("status", [0, 7])
def test_a_process_that_is_not_dumpable_has_its_true_status(box, status):
    """Some kernels show 0 for such a zombie."""
    box.python(f"""
import os
child = os.spawnlp(os.P_NOWAIT, "python3", "python3", "-c",
                   "import ctypes; assert ctypes.CDLL(None).prctl(4, 0) == 0; exit({status})")
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
os.system("/bin/true")
os.wait()
os.system("/bin/echo")""")
    assert statuses(box, "python3") == [status, 0]
    order = [(entry["kind"], entry.get("input", {}).get("program"))
             for entry in journal.entries(box.dir)]
    assert order.index(("response", "python3")) < order.index(("request", "echo"))


def test_a_process_that_keeps_launching_holds_only_its_latest_permits(box):
    assert box.run("exec " + "env " * 70 + "sh -c 'exit 7'").returncode == 7
    assert statuses(box, "env") == [-1] * 6 + [7] * 64


def test_a_program_that_cannot_be_read_is_refused_with_the_reason(box):
    result = box.run("cp /bin/echo it; ./it one; chmod 100 it; ./it two")
    assert (result.returncode, result.stdout) == (126, "one\n")
    assert "cannot be started without read permission" in result.stderr
