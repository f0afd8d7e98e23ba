"""Each kernel feature that may be absent has a fallback or a clear refusal: docs/kernels.md."""

import errno
import os
import socket

import pytest

from harness import ISOLATION, PERMIT_ALL, forbid, needs_landlock, needs_namespaces, permit, wrapped
from mcp_rig import Clerk, wire_agent
from test_tools import add_script

PIDFD_GET_INFO = 0xC040FF0B
LISTENER_THAT_WAITS_KILLABLY = 0x28
OLDEST_LANDLOCK = 6 if ISOLATION == "landlock" else 2

WORK = """
import socket, threading
def talk():
    for family, address in (socket.AF_UNIX, "door"), (socket.AF_INET, ("127.0.0.1", 8000)):
        server, client = socket.create_server(address, family=family), socket.socket(family)
        client.connect(address)
        server.accept()[0].send(b"%d" % family)
        print(client.recv(1).decode())
thread = threading.Thread(target=talk)
thread.start()
thread.join()"""


@pytest.fixture
def lacking(box, program):
    """lacking(CALL, ERRNO, ARGUMENT) takes a call away from every later run. See without.c."""
    def take_away(call, error, only=0):
        without = box.write("~/without", program("without"), 0o755)
        box.argv = wrapped(box.argv, without, call, error, only)
    return take_away


@pytest.fixture
def older(box, program):
    return lambda version: [box.write("~/older", program("older"), 0o755), str(version)]


def assert_works(box, serve, **options):
    """Files, launches, a tool, sockets, the gateway and a denial."""
    api = serve(box, "api.test")
    add_script(box, "shout", "tr a-z A-Z")
    notes = box.write("notes", "kept")
    box.policy = PERMIT_ALL + forbid("keep", "fs:write", 'context.input.path like "*/notes"')
    result = box.run("""mkdir a && echo one > a/file && mv a/file . && shout < file
        python3 -c "$0"; curl -sf -o /dev/null https://api.test/ && echo fetched
        truncate -s 0 notes""", WORK, **options)
    assert (result.returncode, result.stdout) == (1, "ONE\n1\n2\nfetched\n"), result
    assert "[policy: keep]" in result.stderr and notes.read_text() == "kept"
    assert len(api.requests) == 1


def assert_refused(box, *phrases, **options):
    result = box.run("echo ran > ran", **options)
    assert result.returncode == 1 and not (box.workspace / "ran").exists()
    assert all(phrase in result.stderr for phrase in phrases), result


@pytest.mark.parametrize("version", sorted({OLDEST_LANDLOCK, max(OLDEST_LANDLOCK, 3), 6}))
def test_a_box_works_with_an_older_landlock(box, serve, older, version):
    assert_works(box, serve, wrapper=older(version))


@needs_landlock("namespaces keep signals inside by themselves")
def test_without_namespaces_an_older_landlock_is_refused(box, older):
    assert_refused(box, "Linux 6.12", wrapper=older(5))
    assert box.output("echo ran", wrapper=older(6)) == "ran\n"


@pytest.mark.parametrize("call, error, only, phrases", [
    ("landlock_create_ruleset", errno.EOPNOTSUPP, 0, ["Landlock", "lsm="]),
    ("seccomp", errno.EINVAL, LISTENER_THAT_WAITS_KILLABLY, ["Linux 5.19"]),
    ("process_vm_readv", errno.EPERM, 0, ["does not let the monitor trace"]),
    ("ptrace", errno.EPERM, 0, ["kernel.yama.ptrace_scope"]),
    *[(call, error, 0, [f"system call {call} is not available"]) for call, error in [
        ("close_range", errno.EPERM), ("memfd_create", errno.ENOSYS), ("openat2", errno.EPERM),
        ("pidfd_open", errno.ENOSYS), ("pidfd_send_signal", errno.EPERM), ("statx", errno.EPERM)]],
])
def test_what_is_required_is_named(box, lacking, call, error, only, phrases):
    assert box.output("echo ran") == "ran\n"
    lacking(call, error, only)
    assert_refused(box, *phrases)


@pytest.mark.parametrize("absent", [
    [("ioctl", errno.ENOTTY, PIDFD_GET_INFO), ("pidfd_open", errno.EINVAL, os.O_EXCL)],
    [("socket", errno.EAFNOSUPPORT, f"0={socket.AF_INET6:d}")],
    [("pwritev2", errno.EOPNOTSUPP)],
    pytest.param([("pidfd_getfd", errno.EPERM)], marks=needs_namespaces("test_loans.py has it")),
], ids=["newer pidfds", "IPv6", "RWF_NOWAIT", "pidfd_getfd"])
def test_a_box_works_without(box, serve, lacking, absent):
    for call in absent:
        lacking(*call)
    assert_works(box, serve)


def test_without_a_threads_pidfd_a_process_outlives_its_first_thread(box, lacking):
    lacking("pidfd_open", errno.EINVAL, os.O_EXCL)
    box.python("""
import ctypes, os, socket, threading, time
def bind():
    while ") Z " not in open("/proc/self/stat").read():
        time.sleep(0.01)
    try:
        socket.socket(socket.AF_UNIX).bind("door")
    finally:
        os._exit(0)
threading.Thread(target=bind).start()
ctypes.CDLL(None).pthread_exit(0)""")
    assert (box.workspace / "door").is_socket()


def test_a_stdio_server_works_where_pipes_lack_nowait(box, serve, lacking):
    lacking("preadv2", errno.EOPNOTSUPP)
    lacking("pwritev2", errno.EOPNOTSUPP)
    shop, text = Clerk(box, serve, "stdio"), "long" * 50000
    with wire_agent(box) as agent:
        assert "result" in agent.link(shop).call("note", text=text)
    assert shop.calls() == [("note", {"text": text})]


def test_without_a_list_of_children_a_spawn_covers_only_what_it_starts(box, older):
    box.policy = permit("shell:exec") + permit("shell:spawn",
                                               when='context.input.program == "timeout"')
    assert box.run("timeout 9 seq 1 1; (sleep 0.2; seq 2 2; :) & exec timeout 9 sleep 0.5",
                   wrapper=older(6)).stdout == "1\n"
    assert "seq" in box.decisions("shell:spawn", "deny")[0]["resource"]


def test_a_box_works_and_is_measured_where_proc_hides_other_processes(box, serve):
    hidden = ["unshare", "--map-current-user", "--keep-caps", "--mount", "--pid", "--fork", "sh",
              "-c", 'mount -t proc -o hidepid=ptraceable none /proc && '
              'setpriv --inh-caps=-all --ambient-caps=-all "$@"; exit', "sh"]
    assert_works(box, serve, wrapper=hidden)
    box.tables += '[limits]\nmemory = "50M"\n'
    result = box.run("""python3 -c 'import time; held = b"x" * (60 << 20); time.sleep(20)'; :""",
                     wrapper=hidden)
    assert result.returncode == 1 and "was killed, because it used" in result.stderr


@needs_namespaces("Without them, Landlock's scopes are required")
@pytest.mark.parametrize("version, on_terminal", [(5, "EPERM"), (6, "ok")])
def test_without_scopes_only_a_terminal_cannot_be_made_to_signal(box, older, version, on_terminal):
    assert box.python("""if True:
        import errno, fcntl, os, socket, termios
        for ask in (lambda fd: fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC),
                    lambda fd: fcntl.ioctl(fd, termios.FIOASYNC, b"\\1\\0\\0\\0")):
            for fd in socket.socketpair()[0].detach(), os.openpty()[1]:
                try:
                    ask(fd)
                    result = "ok"
                except OSError as error:
                    result = errno.errorcode[error.errno]
                assert bool(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ASYNC) == (result == "ok")
                print(result)""", wrapper=older(version)).split() == ["ok", on_terminal] * 2


@needs_namespaces("Only they change the root")
def test_a_root_that_cannot_be_left_means_a_box_without_namespaces(box, lacking):
    box.isolation = "auto"
    assert box.output("echo $PPID") == "1\n"
    lacking("pivot_root", errno.EINVAL)
    assert int(box.output("echo $PPID")) > 1
