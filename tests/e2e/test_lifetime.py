"""Nothing runs unconfined, and nothing outlives the box."""

import errno
import os
import select
import signal
import socket
import subprocess

import pytest

from harness import BINARY, BOX, ISOLATION, PATIENCE, descendants, needs_namespaces, process_table
from harness import not_under, wait_until


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_the_box_exits_as_its_agent_did(box, script, status):
    assert box.run(script).returncode == status


def test_arguments_and_streams_pass_through(box):
    result = box.run('cat; echo "$0|$1" >&2', "--config", "a b", input="piped")
    assert (result.stdout, result.stderr) == ("piped", "--config|a b\n")


def test_the_start_is_disclosed_unless_quiet(box):
    box.write("~/.aws/config", "")
    box.filesystem["read"] = ["~/.aws"]
    box.save()
    loud = subprocess.run([BOX, "run", f"--config={box.config}", ":"], env=box.env,
                          capture_output=True, text=True, check=True).stderr
    assert " created · config " in loud and "exposes ~/.aws (read)" in loud
    assert all(line.startswith("box: ") for line in loud.splitlines())
    assert box.run(":").stderr == ""


MOUNTS = needs_namespaces("nothing is mounted without them")


@pytest.mark.parametrize("call, error, layer", [
    ("landlock_create_ruleset", errno.ENOSYS, "Landlock"),
    ("landlock_restrict_self", errno.EPERM, "Landlock"),
    ("seccomp", errno.EINVAL, "seccomp"),
    pytest.param("move_mount", errno.EPERM, "sandbox's root", marks=MOUNTS),
    pytest.param("mount_setattr", errno.ENOSYS, "mount", marks=MOUNTS),
    pytest.param("pivot_root", errno.EPERM, "sandbox's root", marks=MOUNTS),
    ("ptrace", errno.EPERM, "trace"),
])
def test_nothing_runs_if_a_layer_is_missing(box, program, call, error, layer):
    without = box.write("~/without", program("without"), 0o755)
    result = box.run("echo ran", wrapper=[without, call, str(error), "0"])
    assert (result.returncode, result.stdout) == (1, "")
    assert layer in result.stderr
    assert box.output("echo ran", wrapper=[without, "ioctl", "1", "1"]) == "ran\n"


@needs_namespaces("it checks that they can be insisted on")
def test_nothing_runs_without_user_namespaces(box):
    limited = ["/usr/bin/unshare", "--map-current-user", "--keep-caps", "sh", "-c",
               'echo $0 > /proc/sys/user/max_user_namespaces && exec "$@"']
    result = box.run("echo ran", wrapper=limited + ["0"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "needs unprivileged user namespaces" in result.stderr
    assert box.output("echo ran", wrapper=limited + ["9"]) == "ran\n"


DAEMON = "(trap '' TERM HUP; setsid sleep 600 &) ; echo; read; exit 3"


@pytest.mark.parametrize("victim, sent, status", [
    (None, None, 3), ("box", signal.SIGKILL, -9), ("box", signal.SIGTERM, 143),
    ("box", signal.SIGINT, 130), ("box-gateway", signal.SIGKILL, 1),
    ("box-init", signal.SIGKILL, 1),
])
def test_every_process_ends_with_the_box(box, victim, sent, status):
    with box.start(DAEMON) as running:
        running.stdout.readline()
        wait_until(lambda: "sleep" in descendants(running.pid).values())
        below = descendants(running.pid)
        if victim:
            pids = {name: pid for pid, name in below.items()}
            os.kill(running.pid if victim == "box" else pids[victim], sent)
        else:
            running.stdin.write("\n")
        assert running.wait(PATIENCE) == status
        assert running.stdout.read() == ""
        assert ("box: error: " in running.stderr.read()) == (status == 1)
    wait_until(lambda: not below.keys() & process_table().keys())


def test_the_callers_pipes_close_when_the_agent_closes_them(box):
    with box.start("echo open; read; exec <&- >&- sleep 600") as running:
        assert running.stdout.readline() == "open\n"
        os.write(running.stdin.fileno(), b"\n")
        try:
            assert select.select([running.stdout], [], [], PATIENCE)[0]
            assert running.stdout.read() == ""
            with pytest.raises(BrokenPipeError):
                os.write(running.stdin.fileno(), b"\n")
            assert running.poll() is None
        finally:
            running.terminate()


def test_the_workload_has_no_privileges_and_no_stray_descriptor(box):
    with open(box.write("~/stray", "")) as stray:
        output = box.output("grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status; ls /proc/$$/fd; :",
                            pass_fds=[stray.fileno()])
    words = output.split()
    sets = dict(zip(words[0:10:2], words[1:10:2]))
    if ISOLATION == "landlock":  # Emptying it takes a capability. NoNewPrivs makes it moot.
        del sets["CapBnd:"]
    assert set(sets.values()) == {"0" * 16}
    assert words[10:] == ["NoNewPrivs:", "1", "Seccomp:", "2", "0", "1", "2"]


def test_the_workload_sees_and_signals_only_its_own_processes(box):
    script = "kill -9 1; sleep 9 & kill -9 -1; wait; cat /proc/[0-9]*/comm; :"
    assert box.output(script).split() == ["box-init", "bash"]


def test_the_workload_cannot_start_a_sandbox_of_its_own(box):
    result = box.run("unshare --user touch nested")
    assert "Operation not permitted" in result.stderr and not (box.workspace / "nested").exists()
    box.outside("unshare --user touch nested")


@not_under("asan tsan", "a sanitized build is not the hardened one")
def test_the_binary_is_hardened():
    headers = subprocess.run(["readelf", "-hldsW", BINARY], capture_output=True, text=True,
                             check=True).stdout
    for mark in ("DYN (", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail", "printf_chk"):
        assert mark in headers
    assert [line.split()[6] for line in headers.splitlines() if "GNU_STACK" in line] == ["RW"]


def test_a_standard_stream_is_refused_if_it_could_reach_more_than_its_peer(box):
    directory = os.open(box.workspace, os.O_RDONLY)
    datagrams, stream = socket.socketpair(type=socket.SOCK_DGRAM), socket.socketpair()
    for given in directory, datagrams[0], socket.socket(type=socket.SOCK_DGRAM), socket.socket():
        result = box.run("touch ran", stdin=given)
        assert result.returncode == 1 and "descriptor 0 is a" in result.stderr
    os.close(directory)
    assert not (box.workspace / "ran").exists()
    box.output("touch ran", stdin=stream[0])
    assert (box.workspace / "ran").exists()


@needs_namespaces("Without them, test_landlock.py has the box's own processes out of reach")
def test_the_workload_sets_the_limits_of_its_own_processes_but_not_of_init(box):
    result = box.run("prlimit --pid 1 --nofile=1:1; prlimit --pid $$ --nofile=99:99; ulimit -n")
    assert (result.returncode, result.stdout) == (0, "99\n") and "not permitted" in result.stderr
