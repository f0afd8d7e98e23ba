"""Less common calls, signals and mount options have the effect in a box that they have outside."""

import shlex

import pytest

from harness import PATIENCE, needs_namespaces
from test_tools import add_script

PRELUDE = """
import ctypes, errno, os, select, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]
"""

PROGRAMS = {
    "touch_null_now": ("""
now = struct.pack("4q", 0, 2**30 - 1, 0, 2**30 - 1)
print(outcome(libc.utimensat(-100, b"/dev/null", now, 0)))""", "ok"),
    "write_end_opened_both_ways": ("""
source, sink = os.pipe()
os.write(os.open(f"/dev/fd/{sink}", os.O_RDWR | os.O_CREAT | os.O_TRUNC), b"through")
print(os.read(source, 99).decode())""", "through"),
    "order_of_removal": ("""
os.mkdir("gone")
watch = libc.inotify_init()
libc.inotify_add_watch(watch, b".", 0x200), libc.inotify_add_watch(watch, b"gone", 0x400)
os.rmdir("gone")
print(hex(struct.unpack_from("iI", os.read(watch, 999))[1]))""", "0x400"),
    "edge_triggered_connect": ("""
server, client, edges = socket.create_server(("127.0.0.1", 0)), socket.socket(), select.epoll()
client.setblocking(False)
edges.register(client, select.EPOLLOUT | select.EPOLLET)
edges.poll(0)
client.connect_ex(server.getsockname())
print([events for _, events in edges.poll(5)] == [select.EPOLLOUT])""", "True"),
    "timed_accept": ("""
server = socket.create_server(("127.0.0.1", 0))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", 7, 0))
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
print(outcome(libc.accept(server.fileno(), None, None)))
signal.setitimer(signal.ITIMER_REAL, 0)""", "EINTR"),
    "stop_by_another_thread": ("""
os.mkfifo("fifo")
if not (child := os.fork()):
    threading.Timer(0.2, signal.raise_signal, [signal.SIGSTOP]).start()
    libc.open(b"fifo", os.O_RDONLY)
print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]))
os.kill(child, signal.SIGKILL), os.unlink("fifo")""", "True"),
    "accepted_options": ("""
server = socket.create_server(("127.0.0.1", 0))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", 7, 0))
client = socket.create_connection(server.getsockname())
print(server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, 16)[0])""", "7"),
}

# A child opens a FIFO in its first thread or its second, and is sent a signal meanwhile.
WAITER = """
os.mkfifo("fifo")
where, number = sys.argv[1], signal.Signals[sys.argv[2]]
heard, tell = os.pipe2(os.O_NONBLOCK)
def wait():
    print(outcome(libc.open(b"fifo", os.O_RDONLY)), flush=True)
    os._exit(0)
if not (child := os.fork()):
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR1, sys.argv[3] == "interrupts")
    signal.set_wakeup_fd(tell)
    jobs = [wait, threading.Event().wait][::1 if where == "first" else -1]
    threading.Thread(target=jobs[1]).start()
    jobs[0]()
def waits(thread):
    place = open(f"/proc/{child}/task/{thread}/wchan").read()
    return "seccomp" in place or place in ("wait_for_partner", "fifo_open")
while not any(map(waits, os.listdir(f"/proc/{child}/task"))):
    time.sleep(0.01)
time.sleep(0.1)  # For the monitor to pick the call up.
os.kill(child, number)
if number == signal.SIGSTOP:
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    os.kill(child, signal.SIGCONT)
else:
    select.select([heard], [], [])
other_end = os.open("fifo", os.O_RDWR)
os.wait()
os.unlink("fifo")
"""


def assert_alike(box, script, expected):
    assert box.outside(script).strip() == expected
    assert box.output(script).strip() == expected


def python(source, *arguments):
    return shlex.join(["python3", "-c", PRELUDE + source, *arguments])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_call_has_its_usual_result(box, name):
    assert_alike(box, python(PROGRAMS[name][0]), PROGRAMS[name][1])


@needs_namespaces("A container refuses every unshare")
def test_unshare_works_where_it_makes_no_namespace(box):
    files_and_directory, user_namespace = 0x600, 0x10000000
    assert box.output(python(f"""for more in 0, {user_namespace}:
        print(outcome(libc.unshare({files_and_directory} | more)))""")).split() == ["ok", "EPERM"]


def test_a_write_end_that_was_opened_both_ways_cannot_be_read(box):
    assert box.output(python("""
source, sink = os.pipe()
again = os.open(f"/dev/fd/{sink}", os.O_RDWR)
print(os.write(again, b"x"), outcome(libc.read(again, bytes(1), 1)),
      outcome(libc.open(b"/dev/fd/%d" % source, os.O_RDWR)))""")).split() == [
        "1", "EBADF", "EACCES"]


@needs_namespaces("Message queues are the machine's otherwise")
def test_message_queues_work(box):
    assert box.output(python("""
queue, room = libc.mq_open(b"/jobs", os.O_CREAT | os.O_RDWR, 0o600, None), bytes(1 << 13)
libc.mq_send(queue, b"one", 3, 0)
print(room[:libc.mq_receive(queue, room, len(room), None)], os.listdir("/dev/mqueue"))""")
                      ) == "b'one' ['jobs']\n"


@pytest.mark.parametrize("where, sent, handler, result", [
    ("first", "SIGUSR1", "restarts", "ok"), ("first", "SIGUSR1", "interrupts", "EINTR"),
    ("first", "SIGSTOP", "interrupts", "ok"), ("second", "SIGSTOP", "interrupts", "ok")])
def test_a_waiting_thread_takes_a_signal_as_its_handler_asks(box, where, sent, handler, result):
    assert_alike(box, f"timeout -s KILL {PATIENCE - 5} " + python(WAITER, where, sent, handler),
                 result)


def test_a_link_is_not_followed_where_its_mount_forbids_that(box):
    (mount := box.workspace / "mount").mkdir()
    box.write("file", "text")
    wrapper = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
               'mount -t tmpfs -o nosymfollow none "$0" && '
               'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', mount]
    result = box.run("ln -s ../file mount/link; ln -s file link; cat link mount/link",
                     wrapper=wrapper)
    assert result.stdout == "text" and "Too many levels of symbolic links" in result.stderr


def test_a_tool_takes_a_signal_that_the_operator_ignores_and_its_caller_does_not(box):
    add_script(box, "wait_for_line", "echo ready; read")
    assert box.output(python("""
import subprocess
signal.signal(signal.SIGINT, signal.SIG_DFL)
tool = subprocess.Popen("wait_for_line", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
tool.stdout.readline()
tool.send_signal(signal.SIGINT)
print(tool.wait(30))"""), wrapper=["env", "--ignore-signal=INT"]) == "-2\n"
