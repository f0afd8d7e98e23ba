"""Where pidfd_getfd is withheld, callers hand over their own descriptors, and do not notice."""

import errno
import platform
import subprocess

import pytest

from approver import answer, ask
from harness import BOX, PATIENCE, forbid, needs_landlock, wrapped
from mcp_rig import Clerk, wire_agent
from test_mcp_launch import add_server
from test_mcp_schema import SERVER
from test_tools import add_script

pytestmark = needs_landlock("a machine that withholds pidfd_getfd withholds namespaces too")

WATCH = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
def watch(path, instance=None):
    done = libc.inotify_add_watch(instance or libc.inotify_init(), path.encode(), 0x100)
    return done if done > 0 else -ctypes.get_errno()
"""


@pytest.fixture(autouse=True)
def docker(box, program):
    box.argv = wrapped(box.argv, box.write("~/within", program("within"), 0o755), "docker")


def test_unix_sockets_and_watches_work_and_nothing_is_left_in_the_caller(box):
    assert box.python(WATCH + """
import socket
def state():
    return os.listdir("/proc/self/fd"), open("/proc/self/maps").read().count("\\n")
instance, server, client = libc.inotify_init(), socket.socket(socket.AF_UNIX), socket.socket(1)
before = state()
watch(".", instance)
server.bind("door")
server.listen()
client.connect("door")
print(state() == before, client.getpeername(), b"door" in os.read(instance, 99))
client.send(b"hello")
client.close()
print(server.accept()[0].makefile().read(), watch(".", 99), watch(".", server.fileno()))
""") == f"True door True\nhello {-errno.EBADF} {-errno.EINVAL}\n"


@pytest.mark.parametrize("strain", ["storm", "swaps", "abandons", "stops", "cramped", "filtered"]
                         + ["rewritten"] * (platform.machine() == "x86_64"))
def test_a_loan_holds_under_strain(box, program, strain):
    box.write("lender", program("lender"), 0o755)
    assert box.output(f"./lender {strain}") == "ok\n"


def test_a_descriptor_stands_for_its_file_with_its_own_access(box):
    box.write("file", "text")
    assert box.python("""
import os
os.fchmod(os.open("file", os.O_RDONLY), 0o600)
try:
    os.fchmod(os.open("file", os.O_PATH), 0o666)
except OSError as error:
    print(error.errno, oct(os.stat("file").st_mode))
""") == f"{errno.EBADF} 0o100600\n"


def test_a_tool_gets_the_callers_streams(box):
    add_script(box, "shout", "tr a-z A-Z; echo done >&2")
    result = box.run("echo one | shout; { echo two; shout <&-; echo three; } > log 2>&1; cat log")
    assert (result.stdout, result.stderr) == ("ONE\ntwo\ndone\nthree\n", "done\n")


def test_a_stdio_server_gets_the_callers_streams(box, serve):
    shop = Clerk(box, serve, "stdio")
    with wire_agent(box) as agent:
        assert "result" in agent.link(shop).call("note", text="hello")
    assert shop.calls() == [("note", {"text": "hello"})]


def test_a_caller_with_no_free_descriptor_is_told_so_and_can_go_on(box):
    assert box.python(WATCH + """
import resource
instance = libc.inotify_init()
for spare in 0, 1:
    resource.setrlimit(resource.RLIMIT_NOFILE, (instance + 1 + spare, 99))
    print(watch(".", instance))""") == f"{-errno.EMFILE}\n1\n"


@pytest.mark.parametrize("stream", [
    "os.pipe()",
    "[end.detach() for end in socket.socketpair()]",
    "os.openpty()",
    "os.open('log', os.O_RDONLY | os.O_CREAT), os.open('log', os.O_WRONLY)",
], ids=["pipe", "socket", "terminal", "file"])
def test_a_denial_reaches_standard_error_in_its_place(box, stream):
    box.policy += forbid("no_notes", "fs:read", 'context.input.path like "*/notes"')
    box.write("notes", "private")
    before, denial, after = box.python(f"""
import os, socket
reader, writer = {stream}
os.dup2(writer, 2)
os.write(2, b"before\\n")
try:
    open("notes")
except PermissionError:
    os.write(2, b"after\\n")
text = b""
while b"after" not in text:
    text += os.read(reader, 999)
os.write(1, text)""").splitlines()
    assert (before, after) == ("before", "after")
    assert denial.startswith("box: ") and "[policy: no_notes]" in denial


def test_a_held_call_keeps_its_loan_and_is_asked_about_once(box):
    box.policy += ask("doors", "fs:write", 'context.input.path like "*/door"')
    with box.start("""python3 -c 'import socket; socket.socket(1).bind("door")'""") as running:
        answer(box, "approve")
        assert running.wait(PATIENCE) == 0
    assert (box.workspace / "door").is_socket()


def test_a_caller_under_a_debugger_is_told_why_it_is_refused(box):
    result = box.run('python3 -c "$0"', WATCH + """
if os.fork() == 0:
    print(watch("."), libc.ptrace(0, 0, 0, 0), watch("."), flush=True)
    os._exit(0)
os.wait()""")
    assert result.stdout == f"1 0 {-errno.EACCES}\n"
    assert "pidfd_getfd" in result.stderr and "a debugger already does" in result.stderr


def test_a_file_outside_cannot_be_watched_through_a_bare_descriptor(box):
    outside = box.root / "outside"
    outside.write_text("")
    box.write("inside", "")
    result = box.run('python3 -c "$0" inside "$1"', WATCH + """
import sys
print([watch(f"/proc/self/fd/{os.open(path, os.O_PATH)}") for path in sys.argv[1:]])""", outside)
    assert result.stdout == f"[1, {-errno.EACCES}]\n" and "cannot be watched" in result.stderr


def test_a_fall_back_is_announced_once_where_there_is_no_agent(box):
    for name in "one", "two":
        add_server(box, name, "legacy", text=SERVER)
    box.isolation = "auto"
    box.save()
    result = subprocess.run([box.home / "within", "docker", BOX, "policy", "generate-schema",
                             "--config", box.config, "--output-dir", "out"], env=box.env,
                            cwd=box.home, text=True, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0 and result.stderr.count("namespaces cannot be used") == 1, result
