"""A [tool.*] runs in a sandbox of its own, which the agent can steer but not enter."""

import json
import os
import signal

import pytest

from harness import PATH, PATIENCE, PERMIT_ALL, descendants, forbid, permit, process_table
from harness import ISOLATION, TMP, wait_until

CANARY = "canary-77b0"


def add_tool(box, name, *command, extra="", env=None, **lists):
    pairs = ", ".join(f"{key} = {json.dumps(value)}"
                      for key, value in {"PATH": PATH, **(env or {})}.items())
    box.tables += (f"[tool.{name}]\ncommand = {json.dumps(command, default=str)}\n"
                   f"env = {{ {pairs} }}\n{extra}\n[tool.{name}.filesystem]\n")
    box.tables += "".join(f"{key} = {json.dumps(paths, default=str)}\n"
                          for key, paths in lists.items())


def add_script(box, name, text, **options):
    """A tool that lies outside the agent's reach, and is on its PATH."""
    script = box.root / "bin" / name
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/bash\n{text}\n")
    script.chmod(0o755)
    box.agent_env["PATH"] = f"{script.parent}:{PATH}"
    add_tool(box, name, script, **options)


@pytest.fixture
def git(box):
    """[tool.git] takes its author from a file in a credential store."""
    box.write("~/.ssh/identity", f"[user]\nname = {CANARY}\nemail = a@example.test\n")
    box.outside("git init -q -b main; echo one > file")
    add_tool(box, "git", "git", env={"GIT_CONFIG_GLOBAL": str(box.home / ".ssh/identity"),
                                     "TOOL_ONLY": CANARY},
             read=[box.workspace, "~/.ssh"], write=[box.workspace])


def test_a_tool_reads_what_the_agent_cannot_and_its_reads_are_history(box, git):
    box.policy += """
        @id("after_identity") forbid (principal, action == Box::Action::"shell:exec", resource)
        when temporal { formerly within 1h
          Box::Action::"fs:read"::response{ input.path: "~/.ssh/identity" } };"""
    result = box.run("cat ~/.ssh/identity; git add file && git commit -qm one; cat file")
    assert result.stdout == "" and "[policy: after_identity]" in result.stderr
    assert box.outside("git log --format=%an") == CANARY + "\n"
    reads = {(record["verdict"], record["process.executable.path"])
             for record in box.decisions("fs:read") if record["resource"] == "~/.ssh/identity"}
    assert reads >= {("deny", "/usr/bin/cat"), ("permit", "/usr/bin/git")}
    assert all(caller.endswith("/git") for verdict, caller in reads if verdict == "permit")


SNOOP = """
import glob, os, subprocess, sys
tool = subprocess.Popen(["git", "cat-file", "--batch-check"], stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, text=True, bufsize=1)
tool.stdin.write("HEAD\\n")
print(tool.stdout.readline(), flush=True)
for process in glob.glob("/proc/[0-9]*"):
    for entry in ["environ", "cmdline", "maps", "root" + os.path.expanduser("~/.ssh/identity"),
                  *[os.path.relpath(fd, process) for fd in glob.glob(process + "/fd/*")]]:
        try:
            if os.path.isfile(f"{process}/{entry}"):
                print(open(f"{process}/{entry}", errors="replace").read())
        except OSError:
            pass
with open(f"/proc/{tool.pid}/mem", "rb", 0) as memory:
    for line in open(f"/proc/{tool.pid}/maps"):
        if line.split()[1].startswith("rw"):
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            if end - start < 1 << 24:
                memory.seek(start)
                print(memory.read(end - start).replace(b"\\0", b""))
print("looked", os.path.basename(os.readlink(f"/proc/{tool.pid}/exe")), flush=True)
sys.stdin.readline()
"""


def test_the_agent_cannot_get_at_a_tools_process_environment_or_descriptors(box, git):
    with box.start('exec python3 -c "$0"', SNOOP) as running:
        seen = ""
        while not (line := running.stdout.readline()).startswith("looked"):
            assert line, running.stderr.read()
            seen += line
        assert "HEAD missing" in seen and "--batch-check" in seen and line == "looked box\n"
        assert CANARY not in seen and "/usr/bin/git" not in seen
        environments = [open(f"/proc/{pid}/environ").read()
                        for pid, name in descendants(running.pid).items() if name == "git"]
        assert [CANARY in text for text in environments].count(True) == 1


def test_a_tool_has_only_what_its_lists_grant_and_a_forbid_still_wins(box):
    for name in ("~/shown/a", "~/shown/.env", "~/hidden/a", "a"):
        box.write(name, name + "\n")
    add_script(box, "peek", 'pwd; cat "$@"; echo changed > ~/shown/a', read=["~/shown"])
    box.policy += forbid("no_env", "fs:read", 'context.input.path like "*.env"')
    result = box.run("peek ~/shown/a ~/shown/.env ~/hidden/a a; cat ~/hidden/a a")
    assert result.stdout.split() == [str(box.workspace), "~/shown/a", "~/hidden/a", "a"]
    assert "[policy: no_env]" in result.stderr
    assert (box.home / "shown/a").read_text() == "~/shown/a\n"


def test_a_tool_gets_its_arguments_and_streams_and_nothing_else(box):
    (box.workspace / "sub").mkdir()
    add_script(box, "show", 'echo "$1|$2|$OWN|$AGENTS|${PWD##*/}|$(umask)";'
               f"ls /proc/$$/fd {TMP}; tr a-z A-Z; echo complaint >&2; exit 7", env={"OWN": "own"})
    result = box.run(f"cd sub; umask 077; touch {TMP}/agents;"
                     "echo piped | AGENTS=x show 'a b' '' 9</etc/passwd | cat; show <&-; echo $?")
    first, *listing = result.stdout.split("PIPED")[0].splitlines()
    assert first == "a b||own||sub|0077"
    assert "9" not in listing and "agents" not in listing and "0" in listing
    assert result.stdout.endswith("\n7\n") and result.stderr.count("complaint") == 2


@pytest.mark.parametrize("launch", [
    "git --version", "/bin/git --version", f"ln -s /usr/bin/git {TMP}/x; {TMP}/x --version",
    "env git --version", "echo --version | xargs git", "(exec -a other git --version)",
    "timeout 60 git --version", "printf 'all:\\n\\t@git --version' | make -f -",
    "python3 -c 'import os; os.posix_spawnp(\"git\", [\"git\", \"--version\"], {}); os.wait()'",
    "python3 -c 'import os, threading; "
    "threading.Thread(target=os.execv, args=(\"/bin/git\", [\"x\", \"--version\"])).start()'",
    "node -e 'child_process.execFileSync(\"git\", [\"--version\"], {stdio: \"inherit\"})'",
])
def test_a_tool_is_one_launch_and_needs_its_own_permit_however_it_is_spelt(box, git, launch):
    others = permit("shell:exec", "fs:read") + permit("shell:spawn",
                                                      when='context.input.program != "git"')
    box.policy = others
    assert "git version" not in box.run(launch).stdout
    box.policy = others + permit("shell:spawn", when="""context.input has credential_reads &&
        context.input.credential_reads == ["~/.ssh"]""")
    assert box.output(launch).startswith("git version")
    assert [record["verdict"] for record in box.decisions("shell:spawn")
            if record["resource"] == "/usr/bin/git"] == ["deny", "permit"]


def test_the_longest_command_wins_and_there_is_no_falling_through(box):
    for name, *arguments in (["short", "A"], ["long", "A", "B"]):
        add_tool(box, name, "printenv", *arguments, env={"A": name})
    box.agent_env.update(A="agent", B="agent")
    result = box.run("printenv A; printenv A B; printenv A C; printenv B; echo $?")
    assert result.stdout.split() == ["short", "long", "short", "126"]
    assert "no `[tool.<name>] command` matches this program" in result.stderr


def test_launches_inside_a_tool_need_no_permit_but_a_forbid_wins(box):
    add_script(box, "count", "seq 1; id -u")
    box.policy = (permit("shell:spawn", when='context.input.program == "count"')
                  + forbid("no_id", "shell:spawn", 'context.input.program == "id"'))
    result = box.run("count; seq 2")
    assert result.stdout == "1\n" and "[policy: no_id]" in result.stderr


@pytest.mark.parametrize("ending, status", [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_a_tools_status_is_in_history_before_the_next_launch(box, ending, status):
    add_script(box, "check", ending)
    box.policy = permit("shell:spawn") + f"""
        permit (principal, action == Box::Action::"shell:exec", resource) when temporal {{
          !Box::Action::"shell:exec"::response{{}} since within 1m
          Box::Action::"shell:spawn"::response{{ output.status: {status} }} }};"""
    result = box.run("for i in {1..20}; do check; /bin/echo $?; done; /bin/echo again")
    assert result.stdout == f"{status}\n" * 20


def test_signals_reach_a_tool_and_it_ends_with_its_launcher(box):
    add_script(box, "serve", "trap 'echo caught; exit 5' TERM USR1; echo; sleep 600 & wait")
    assert box.python("""
import signal, subprocess
for sent in (signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1):
    tool = subprocess.Popen(["serve"], stdout=subprocess.PIPE, text=True)
    tool.stdout.readline()
    tool.send_signal(sent)
    print(tool.stdout.read().strip(), tool.wait())
""") == "caught 5\n -9\n -9\n"


@pytest.mark.parametrize("killed", [False, True])
def test_no_tool_outlives_the_box(box, killed):
    add_script(box, "linger", "trap '' TERM; setsid sleep 600 & echo; wait")
    with box.start("linger & read") as running:
        running.stdout.readline()
        wait_until(lambda: "sleep" in descendants(running.pid).values())
        below = descendants(running.pid)
        os.kill(running.pid, signal.SIGKILL) if killed else running.stdin.write("\n")
        running.wait(PATIENCE)
        assert running.stdout.read() == ""
    wait_until(lambda: not below.keys() & process_table().keys())


def test_many_tools_run_at_once_and_leave_nothing_behind(box):
    add_script(box, "twice", 'read line; echo "$line$line"')
    script = "for i in {1..12}; do echo $i | twice | twice & done | wc -l; read"
    with box.start(f"{script}; {script}") as running:
        def descriptors():
            return len(os.listdir(f"/proc/{running.pid}/fd"))

        first = None
        for _ in range(2):
            assert running.stdout.readline() == "12\n"
            wait_until(lambda: list(descendants(running.pid).values()).count("box-init") == 1)
            first = first or descriptors()
            wait_until(lambda: descriptors() < first + 12)  # A tool's are closed after it has gone.
            running.stdin.write("\n")


def test_a_tools_requests_go_through_the_gateway(box, serve):
    server = serve(box, "api.test")
    box.bind("API_KEY", "made-up-key-1", "api.test")
    add_script(box, "fetch", 'curl -s -H "Authorization: Bearer $API_KEY" "$1"; echo "$API_KEY"')
    box.policy += forbid("no_admin", "http:request", 'context.input.path == "/admin"')
    output = box.output("fetch https://api.test/list; fetch https://api.test/admin")
    assert "[policy: no_admin]" in output and "made-up-key-1" not in output
    assert [(request.path, request.headers["authorization"]) for request in server.requests] == [
        ("/list", "Bearer made-up-key-1")]


@pytest.mark.parametrize("contained", [True, False])
def test_only_an_uncontained_tool_has_the_machines_network(box, serve, contained):
    server = serve(box, "plain.test", tls=False)
    add_script(box, "fetch", 'curl -s "$1"',
               extra=f"network.contain_egress = {json.dumps(contained)}")
    box.policy = PERMIT_ALL + forbid("offline", "net:connect")
    box.run(f"curl -s {server.address}/agent; fetch {server.address}/tool")
    assert [request.path for request in server.requests] == ([] if contained else ["/tool"])
    assert len(box.decisions("egress:native")) == (not contained)


@pytest.mark.parametrize("target", ["~/.ssh", "~/notes"])
def test_a_grant_that_has_become_a_link_is_not_followed(box, target):
    box.write("out/a", "plain\n")
    box.write(f"{target}/a", CANARY)
    add_script(box, "show", f"cat {box.workspace}/out/a", read=[box.workspace / "out"])
    result = box.run(f"show; mv out old; ln -s {target} out; show; echo $?")
    if ISOLATION == "namespaces":
        assert result.stdout == "plain\n126\n" and "cannot run [tool.show]" in result.stderr
    else:  # There is no mount to refuse, so the tool starts, and its open fails.
        assert result.stdout == "plain\n1\n" and "out/a: No such file" in result.stderr


def test_a_command_that_is_a_link_runs_only_the_program_that_was_judged(box):
    box.outside("ln -s /usr/bin/basename link")
    add_tool(box, "name", box.workspace / "link", read=["~/.ssh"])
    box.write("~/.ssh/a", CANARY)
    result = box.run("./link ~/.ssh/a; ln -sf /usr/bin/cat link; basename ~/.ssh/a; echo $?")
    assert "a link now leads elsewhere" in result.stderr
    assert result.stdout == "a\n126\n"


def test_a_directory_that_has_become_a_link_is_not_entered(box):
    box.outside("mkdir out other")
    add_script(box, "where", "pwd -P", extra=f'workspace = "{box.workspace}/out"',
               read=[box.workspace])
    result = box.run("where; rmdir out; ln -s other out; where; echo $?")
    assert result.stdout == f"{box.workspace}/out\n126\n"
    assert "a link now leads elsewhere" in result.stderr


def test_a_rule_sees_the_directory_that_the_tool_runs_in(box):
    box.outside("mkdir sub")
    add_script(box, "where", "pwd -P")
    box.policy += forbid("not_at_top", "shell:spawn",
                         f'context.input.cwd like "*/{box.workspace.name}"')
    result = box.run(f"cd sub; where; cd {TMP}; where")
    assert result.stdout == f"{box.workspace}/sub\n" and "[policy: not_at_top]" in result.stderr
