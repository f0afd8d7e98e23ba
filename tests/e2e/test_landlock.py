"""With no namespaces, the machine's files, processes and terminals are in view but out of reach."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PATIENCE, descendants, needs_landlock, process_table, wait_until

pytestmark = needs_landlock("with namespaces, what is outside is not even in view")

ATTEMPT = """
import errno, os, resource
def attempt(code):
    try:
        exec(code)
        return "done"
    except OSError as error:
        return errno.errorcode[error.errno]
"""


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"], env={"SECRET": "made-up"}) as process:
        yield process
        process.kill()


def outcomes(box, *attempts):
    return box.python(ATTEMPT + f"print(*map(attempt, {attempts!r}))").split()


def test_what_lies_outside_the_layout_can_be_seen_but_not_used(box):
    outside = box.root / "outside"
    outside.mkdir()
    (outside / "file").write_text("canary")
    box.write("inside/file", "canary")
    uses = ["open('{0}/file').read()", "open('{0}/new', 'w')", "os.listdir('{0}')",
            "os.chmod('{0}/file', 0o600)", "os.link('{0}/file', 'link')",
            "open('/proc/self/fd/%d' % os.open('{0}/file', os.O_PATH))",
            "os.chmod('/proc/self/fd/%d' % os.open('{0}/file', os.O_PATH), 0o600)",
            "os.open('file', 0, dir_fd=os.open('{0}', os.O_PATH))",
            "os.rename('{0}/file', 'taken')", "os.chdir('{0}'); os.listdir('.')"]
    assert "done" not in outcomes(box, *(use.format(outside) for use in uses))
    assert [(path.name, path.stat().st_mode & 0o777) for path in outside.iterdir()] == [
        ("file", 0o644)]
    assert set(outcomes(box, *(use.format(box.workspace / "inside") for use in uses))) == {"done"}
    assert outcomes(box, f"os.stat('{outside}/file')") == ["done"]


def test_the_machines_tmp_is_closed_and_the_refusal_says_what_to_use(box):
    with tempfile.NamedTemporaryFile(dir="/tmp") as theirs:
        result = box.run(f"cat {theirs.name}; ls /tmp; echo x > {theirs.name}.new; mktemp")
        assert not Path(theirs.name + ".new").exists()
    made, = result.stdout.split()
    assert result.stderr.count("use $TMPDIR") == 2 and made.startswith("/tmp/box-")
    assert not Path(made).parents[1].exists()


def test_shared_memory_files_are_the_sandboxs_own(box):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm") as theirs:
        print("theirs", file=theirs, flush=True)
        assert box.output(f"ls /dev/shm; echo ours > {theirs.name}; cat {theirs.name}") == "ours\n"
        assert Path(theirs.name).read_text() == "theirs\n"


def test_whatever_is_left_in_the_scratch_space_is_removed(box):
    kept = box.write("kept/file", "")
    site = Path(box.output("""echo -n $TMPDIR; cd $TMPDIR; ln -s ~/my-project/kept link
        deep=$(printf 'dddddddddd/%.0s' {1..300}); mkdir -p a/$deep b/$deep; mv a b/$deep
        mkdir -p locked/in; touch locked/in/file; chmod 0 locked/in locked .""")).parent
    assert site.name.startswith("box-") and not site.exists() and kept.exists()


def test_a_process_outside_cannot_be_touched(box, bystander):
    limits = resource.prlimit(bystander.pid, resource.RLIMIT_CPU)
    uses = ["os.kill({0}, 18)", "open('/proc/{0}/environ').read()", "open('/proc/{0}/cmdline')",
            "os.listdir('/proc/{0}/fd')", "open('/proc/{0}/root/etc/passwd')",
            "open('/proc/{0}/oom_score_adj', 'w')", "os.readlink('/proc/{0}/cwd')",
            "open('/proc/self/fd/%d' % os.open('/proc/{0}/environ', os.O_PATH))",
            "resource.prlimit({0}, resource.RLIMIT_CPU, (900, 900))",
            "os.setpriority(os.PRIO_PROCESS, {0}, 19)", "os.sched_setaffinity({0}, {{0}})",
            "os.sched_setscheduler({0}, os.SCHED_IDLE, os.sched_param(0))"]
    for victim in (bystander.pid, os.getpid()):
        assert "done" not in outcomes(box, *(use.format(victim) for use in uses))
    assert outcomes(box, "os.setpriority(os.PRIO_USER, 0, 19)") == ["EPERM"]
    assert resource.prlimit(bystander.pid, resource.RLIMIT_CPU) == limits
    assert os.getpriority(os.PRIO_PROCESS, bystander.pid) == os.getpriority(os.PRIO_PROCESS, 0)
    assert set(box.python(ATTEMPT + f"""import subprocess
own = subprocess.Popen(["sleep", "600"]).pid
print(*(attempt(use.format(own)) for use in {uses!r}))""").split()) == {"done"}


def test_the_boxs_own_processes_are_out_of_reach(box):
    with box.start("""echo; read pids; for pid in $pids; do
            kill -CONT $pid && echo signalled; cat /proc/$pid/environ && echo read
            prlimit --pid $pid --nofile=9 && echo limited; done 2> /dev/null
            cat /proc/net/tcp /proc/self/task/*/net/unix 2> /dev/null; echo over""") as running:
        running.stdout.readline()
        own = [running.pid] + [pid for pid, name in descendants(running.pid).items()
                               if name.startswith("box-")]
        assert len(own) == 4
        assert running.communicate(" ".join(map(str, own)) + "\n", PATIENCE)[0] == "over\n"


def test_only_its_own_terminals_can_be_opened(box):
    master, theirs = pty.openpty()
    name = os.ttyname(theirs)
    assert outcomes(box, f"open('{name}', 'w')", f"open('{name}')", f"os.chmod('{name}', 0o666)",
                    "m, s = os.openpty(); open(os.ttyname(s), 'w'); os.chmod(os.ttyname(s), 0o600)"
                    ) == ["ENOENT"] * 3 + ["done"]
    os.close(master)
    os.close(theirs)


def test_a_terminal_that_takes_over_a_closed_ones_number_is_not_its_own(box):
    source = """import os, sys
m, s = os.openpty(); name = os.ttyname(s); os.close(s); os.close(m); print(name, flush=True)
sys.stdin.readline()
try: open(name, "w")
except FileNotFoundError: print("refused")"""
    with box.start('exec python3 -c "$0"', source) as running:
        name, ends = running.stdout.readline().strip(), []
        wait_until(lambda: ends.extend(pty.openpty()) or os.path.exists(name))
        assert running.communicate("\n", PATIENCE)[0] == "refused\n"
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("victims", [["box"], ["box-warden"], ["box-init"], ["box", "box-init"],
                                     ["box", "box-warden"]], ids="+".join)
def test_every_process_ends_and_no_other(box, bystander, victims):
    hydra = """f() { (trap '' TERM HUP; setsid sleep 600 & sleep 0.05; f) & }
               f; echo $TMPDIR; sleep 600"""
    with box.start(hydra) as running:
        site = Path(running.stdout.readline()).parent
        wait_until(lambda: list(descendants(running.pid).values()).count("sleep") > 3)
        below = descendants(running.pid)
        pids = {name: pid for pid, name in below.items()} | {"box": running.pid}
        for name in reversed(victims):
            os.kill(pids[name], signal.SIGKILL)
        assert running.communicate(timeout=PATIENCE)[0] == ""  # Each of them holds it open.
        assert running.returncode != 0
    wait_until(lambda: not below.keys() & process_table().keys() and not site.exists())
    assert bystander.poll() is None


def test_what_outlives_all_of_the_box_can_do_nothing_more(box):
    source = """import os, socket, sys
if os.fork():
    os.wait()
print(os.environ["TMPDIR"], flush=True); sys.stdin.readline()
for use in ("open('left', 'w')", "open('/etc/passwd')", "socket.socket()",
            "os.execv('/bin/sh', ['a'])"):
    print(attempt(use))"""
    with box.start('exec python3 -c "$0"', ATTEMPT + source) as running:
        site = Path(running.stdout.readline()).parent
        own = [running.pid] + [pid for pid, name in descendants(running.pid).items()
                               if name in ("box-warden", "box-init")]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in reversed(own):
                os.kill(pid, number)
        wait_until(lambda: not process_table().keys() & own)
        assert running.communicate("\n", PATIENCE)[0].split() == ["ENOSYS"] * 4
    assert not (box.workspace / "left").exists()
    shutil.rmtree(site)


def test_what_is_weaker_is_said_at_the_start(box):
    box.save()
    assert "can stat any file" in box.operate("run").stderr
    box.isolation = "namespace"
    result = box.run("echo ran")
    assert (result.returncode, result.stdout) == (1, "") and '"namespaces"' in result.stderr


def test_a_socket_bound_in_shared_memory_is_the_sandboxs_own(box):
    name = Path("/dev/shm", box.root.name + f".{os.getpid()}")
    result = box.run('exec python3 -c "$0"', f"""from socket import *
server = socket(AF_UNIX); server.bind("{name}"); server.listen()
socket(AF_UNIX).connect("{name}")""")
    planted = name.exists()
    name.unlink(missing_ok=True)
    assert not planted and result.returncode == 0, result


def test_the_machines_terminals_cannot_be_watched_through_what_they_share(box):
    assert box.python("""import ctypes, os
libc = ctypes.CDLL(None)
for path in "/dev/ptmx", "/dev/tty", "/dev/pts", "/dev", os.ttyname(os.openpty()[1]), ".":
    print(libc.inotify_add_watch(libc.inotify_init(), path.encode(), 3) > 0)
""").split() == ["False"] * 4 + ["True"] * 2


# Gives the box a terminal, and another job on it. The terminal signals a whole process group.
SESSION = """
import os, signal, subprocess, sys
master, terminal = os.openpty()
os.close(os.open(os.ttyname(terminal), os.O_RDWR))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH, signal.SIGTTIN])
job = subprocess.Popen(["sleep", "600"], process_group=0)
signal.pthread_sigmask(signal.SIG_SETMASK, [])
subprocess.run([*sys.argv[1:], str(job.pid)], stdin=terminal)
print(*(line.split()[1] for line in open(f"/proc/{job.pid}/status") if "ShdPnd" in line))
job.kill()
signal.signal(signal.SIGHUP, signal.SIG_IGN)
"""


def on_a_terminal(box, source):
    result = box.run('exec python3 -uc "$0" "$1"', ATTEMPT + source,
                     wrapper=["/usr/bin/python3", "-c", SESSION])
    *words, pending = result.stdout.split()
    assert int(pending, 16) == 0, result
    return words


def test_the_terminal_cannot_be_made_to_signal_another_job(box):
    assert on_a_terminal(box, """import signal, subprocess, sys, termios
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
leader = subprocess.Popen(["sleep", "600"], process_group=0)
member = subprocess.Popen(["sleep", "600"], process_group=leader.pid)
leader.kill(); leader.wait()
for size, group in enumerate([int(sys.argv[1]), leader.pid]):
    print(attempt("os.tcsetpgrp(0, group); termios.tcsetwinsize(0, (9, 9 + size))"))
    print(os.tcgetpgrp(0) == group, attempt("os.setpgid(0, group)"), os.getpgrp() == group)
print(attempt("os.tcsetpgrp(1, group)"), attempt("os.tcsetpgrp(99, group)"))
""") == "EPERM False EPERM False done True done True ENOTTY EBADF".split()


def test_a_background_job_that_takes_the_terminal_is_stopped(box):
    assert on_a_terminal(box, """import signal
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
os.tcsetpgrp(0, os.getpid())
if not (child := os.fork()):
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    os._exit(7)
print(os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]) == signal.SIGTTOU, os.tcgetpgrp(0) == child)
os.tcsetpgrp(0, child)
os.kill(child, signal.SIGCONT)
print(os.wait()[1] >> 8)
""") == ["True", "False", "7"]


def test_no_spelling_of_the_call_hides_a_process_from_the_monitor(box):
    assert box.python("""import ctypes, os
libc = ctypes.CDLL(None)
prctl = {"x86_64": 157, "aarch64": 167}[os.uname().machine]
for high in 0, 1 << 32:
    print(libc.syscall(prctl, ctypes.c_long(high | 4), ctypes.c_long(0)), libc.prctl(3))
""") == "0 1\n0 1\n"


def test_a_process_keeps_its_proc_entry_while_its_ancestors_end(box):
    assert box.python(ATTEMPT + """import signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
seen, tell = os.pipe()
if os.fork():
    os.close(tell)
    print(os.read(seen, 99).decode(), flush=True)
    os._exit(0)
ancestors, results = [], set()
while len(ancestors) < 100:
    ancestors.append(os.getpid())
    if os.fork():
        signal.pause()
if not os.fork():
    for pid in ancestors:
        time.sleep(0.002)
        os.kill(pid, signal.SIGKILL)
    os._exit(0)
while os.getppid() == ancestors[-1]:
    results.add(attempt("open('/proc/self/stat')"))
os.write(tell, " ".join(results).encode())""") == "done\n"


def test_the_box_ends_though_a_listener_turns_blocking_under_an_accept(box):
    assert box.python("""import os, socket, threading, time
server = socket.create_server(("127.0.0.1", 0))
if not os.fork():
    while True:
        server.setblocking(False)
        server.setblocking(True)
def accept(calling):
    calling.set()
    while True:
        try:
            server.accept()
        except BlockingIOError:
            pass
for _ in range(60):
    threading.Thread(target=accept, args=[calling := threading.Event()], daemon=True).start()
    calling.wait()
    os.listdir()
print("over", flush=True)
os._exit(0)""") == "over\n"


def test_a_covered_file_does_not_open_by_a_detour(box):
    (box.workspace / "0").symlink_to("/etc/hosts")
    for step in range(39):
        (box.workspace / str(step + 1)).symlink_to(str(step))
    assert outcomes(box, "open('39')", "open('/dev/fd/%d' % os.open('/etc/hosts', os.O_PATH))",
                    "open('9')") == ["ELOOP", "EACCES", "done"]
