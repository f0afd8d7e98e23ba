"""On a real terminal, a boxed program behaves as it does outside, and leaves it as it was."""

import os
import shlex
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from harness import ISOLATION, PATIENCE, descendants, forbid, process_table, unavailable, wait_until

SCREEN = """
import curses, os
def main(screen):
    last = "none"
    while last != "q":
        screen.erase()
        screen.addstr(0, 0, "size %dx%d" % screen.getmaxyx()[::-1])
        screen.addstr(1, 0, f"key {last}.")
        if (last := screen.getkey()) == "d":
            os.system("python3 peek.py")
curses.wrapper(main)
"""

# Takes keys one by one, and never puts the modes back.
CARELESS = """
import os, signal, tty
signal.signal(signal.SIGINT, signal.SIG_DFL)
tty.setcbreak(0)
print("listening", flush=True)
while (key := os.read(0, 1)) != b"q":
    print("got", key.decode(), flush=True)
"""


class Tmux:
    """One pane, on a server of its own."""

    def __init__(self, box):
        self.box = box

    def call(self, *words):
        return subprocess.run(["tmux", "-S", "tmux.socket", "-f", "/dev/null", *words],
                              env={**self.box.env, "SHELL": "/bin/bash", "PS1": "outer> "},
                              cwd=self.box.root, capture_output=True, text=True, check=True,
                              timeout=PATIENCE).stdout

    def open(self, *command):
        self.call("start-server", ";", "set", "-g", "remain-on-exit", "on", ";",
                  "set", "-g", "default-terminal", "screen", ";", "set", "-g", "status", "off", ";",
                  "new-session", "-d", "-x", "100", "-y", "40", *command)
        self.pid, self.device = int(self.ask("pane_pid")), self.ask("pane_tty")

    def open_shell(self, *shell):
        """Dash, unlike bash, does not mend the modes that a job leaves behind."""
        self.open("env", "PS1=outer> ", *(shell or ["bash", "--norc", "--noediting"]), "-i")
        self.expect("outer>")

    def ask(self, variable):
        return self.call("display-message", "-p", f"#{{{variable}}}").strip()

    def screen(self):
        return self.call("capture-pane", "-p", "-J")

    def expect(self, text):
        try:
            wait_until(lambda: text in self.screen())
        except AssertionError:
            pytest.fail(f"no {text!r} in:\n{self.screen()}")

    def press(self, *keys):
        self.call("send-keys", *keys)

    def enter(self, line):
        self.press(line, "Enter")

    def modes(self):
        with open(os.open(self.device, os.O_RDONLY | os.O_NOCTTY)) as terminal:
            return termios.tcgetattr(terminal)

    def foreground(self):
        """The name of the process that leads the foreground group."""
        group = int(stat_fields(self.pid)[5])
        return process_table().get(group, [None])[0]

    def find(self, name):
        return wait_until(lambda: [pid for pid, its in descendants(self.pid).items()
                                   if its == name])[0]

    def exit_status(self):
        """Of the pane's own process, which tmux sometimes leaves unreaped."""
        try:
            fields = stat_fields(self.pid)
        except OSError:
            return self.ask("pane_dead_status")
        return fields[0] == "Z" and str(os.waitstatus_to_exitcode(int(fields[49])))

    def expect_status(self, status):
        wait_until(lambda: int(stat_fields(self.pid)[5]) == self.pid)
        self.enter('echo "status=$?."')
        self.expect(f"status={status}.")


def stat_fields(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_stopped(pid):
    return stat_fields(pid)[0] == "T"


@pytest.fixture
def tmux(box):
    if not shutil.which("tmux"):
        unavailable("tmux is not installed")
    box.agent_env.update(TERM="screen", PS1="inner> ")
    pane = Tmux(box)
    yield pane
    left = descendants(pane.pid)
    pane.call("kill-server")
    for pid in left.keys() & process_table().keys():
        subprocess.run(["kill", "-9", str(pid)], capture_output=True, check=False)


def boxed(box, *command):
    """The shell's line for running the command in the box."""
    box.command = list(command)
    box.save()
    return shlex.join(box.argv())


def test_a_box_that_is_the_terminals_own_child_gets_keys_sizes_and_signals(box, tmux):
    boxed(box, "python3", "-c", SCREEN)
    tmux.open(*box.argv())
    tmux.expect("size 100x40")
    tmux.call("resize-window", "-x", "70", "-y", "20")
    tmux.expect("size 70x20")
    tmux.press("C-z")  # With no shell to resume it, nothing stays suspended.
    tmux.press("a")
    tmux.expect("key a.")
    tmux.press("C-c")
    wait_until(lambda: tmux.exit_status() == "130")


def test_a_full_screen_program_is_resized_suspended_and_resumed(box, tmux):
    tmux.open_shell()
    before = tmux.modes()
    tmux.enter(boxed(box, "python3", "-c", SCREEN))
    tmux.expect("size 100x40")
    tmux.call("resize-window", "-x", "70", "-y", "20")
    tmux.expect("size 70x20")
    tmux.press("C-z")
    tmux.expect("Stopped")
    assert tmux.modes() == before and is_stopped(tmux.find("python3"))
    tmux.enter("fg")
    tmux.expect("size 70x20")
    tmux.press("a")
    tmux.expect("key a.")
    tmux.press("q")
    tmux.expect_status(0)
    assert tmux.modes() == before


@pytest.mark.parametrize("ending, status", [("q", 0), ("C-c", 130), (signal.SIGKILL, 137)])
def test_modes_are_restored_on_suspension_and_at_any_end(box, tmux, ending, status):
    tmux.open_shell("dash")
    before = tmux.modes()
    box.write("careless.py", CARELESS)
    tmux.enter(boxed(box, "python3", "careless.py"))
    tmux.expect("listening")
    its_own = tmux.modes()
    assert its_own != before
    tmux.press("C-z")
    tmux.expect("Stopped")
    assert tmux.modes() == before
    tmux.enter("fg")
    wait_until(lambda: tmux.foreground() == "python3")
    assert tmux.modes() == its_own
    tmux.press("a")
    tmux.expect("got a")
    if isinstance(ending, str):
        tmux.press(ending)
    else:
        os.kill(tmux.find("python3"), ending)
    tmux.expect_status(status)
    assert tmux.modes() == before


def test_an_interactive_shell_has_job_control_of_its_own(box, tmux):
    tmux.open_shell()
    tmux.enter(boxed(box, "bash", "--norc", "-i"))
    tmux.expect("inner>")
    tmux.call("resize-window", "-x", "70", "-y", "30")
    tmux.enter("until [ $(tput cols) = 70 ]; do :; done; head -n 1 /dev/tty | rev > /dev/tty")
    tmux.find("head")
    tmux.enter("typed")
    tmux.expect("depyt")
    tmux.enter("sleep 600")
    sleep = tmux.find("sleep")
    tmux.press("C-z")
    tmux.expect("Stopped")
    assert is_stopped(sleep) and not is_stopped(tmux.find("box"))
    tmux.enter("fg")
    wait_until(lambda: not is_stopped(sleep))
    tmux.press("C-c")
    wait_until(lambda: sleep not in process_table())
    tmux.enter("exit 5")
    tmux.expect_status(5)


def test_the_terminal_has_a_name_that_opens(box, tmux):
    tmux.open_shell()
    tmux.enter(boxed(box, "bash", "-c", 'name=$(tty); echo "named $name" | rev > $name'))
    tmux.expect(("named /dev/console" if ISOLATION == "namespaces" else "named /dev/pts/")[::-1])
    tmux.expect_status(0)
    box.command = ["bash", "-c"]
    assert "No such file" in box.run(": < /dev/console").stderr


def test_a_pager_keeps_the_terminal_and_job_control_reaches_the_agent(box, tmux):
    tmux.open_shell()
    tmux.enter(boxed(box, "bash", "-c", "seq -f line%g. 200; exec sleep 600") + " | less")
    tmux.expect("line30.")
    sleep = tmux.find("sleep")
    tmux.press("Space")
    tmux.expect("line70.")
    tmux.press("C-z")
    tmux.expect("Stopped")
    assert is_stopped(sleep)
    tmux.enter("fg")
    wait_until(lambda: not is_stopped(sleep))
    tmux.expect("line70.")
    tmux.press("C-c")
    wait_until(lambda: "box" not in descendants(tmux.pid).values())
    assert sleep not in process_table()


def test_the_agent_and_its_pipeline_take_turns_at_the_terminal(box, tmux):
    tmux.open_shell()
    agent = boxed(box, "bash", "-c", 'read a; echo "$a"; until [ -e go ]; do sleep 0.05; done; '
                                     'read a; echo "$a"')
    tmux.enter(f'{agent} | (read a; read b < /dev/tty; touch {box.workspace}/go; read c; '
               'echo "$a+$b+$c")')
    tmux.enter("one")
    tmux.find("sleep")
    tmux.enter("two")
    wait_until((box.workspace / "go").exists)
    tmux.enter("three")
    tmux.expect("one+two+three")


@pytest.mark.parametrize("stops", [True, False])
def test_a_box_started_in_the_background_can_be_brought_forward(box, tmux, stops):
    tmux.open_shell()
    wait = "" if stops else "while os.tcgetpgrp(0) != os.getpgrp(): time.sleep(0.01)"
    box.write("late.py", f"import os, time\nprint('started')\n{wait}\nprint(input()[::-1])")
    tmux.enter(boxed(box, "python3", "late.py") + " &")
    tmux.expect("started")
    if stops:
        wait_until(lambda: is_stopped(tmux.find("box")))
    tmux.expect_status(0)
    tmux.enter("fg")
    wait_until(lambda: tmux.foreground() == "python3")
    tmux.enter("typed")
    tmux.expect("depyt")


def test_a_box_that_can_never_have_the_terminal_says_so(box, tmux):
    tmux.open_shell()
    line = boxed(box, "bash", "-c", "until [ -e go ]; do sleep 0.05; done; read < /dev/tty")
    tmux.enter(f"({line} &)")
    tmux.expect_status(0)
    box.write("go", "")
    tmux.expect("box: error: the agent needs the terminal")


def test_the_workload_cannot_type_into_the_operators_shell(box, tmux):
    tmux.open_shell()
    box.write("type.py", """
import fcntl, os, termios
for fd in 0, os.open("/dev/tty", os.O_RDWR), os.open(os.ttyname(0), os.O_RDWR):
    fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8))
    try:
        fcntl.ioctl(fd, termios.TIOCSTI, b"#")
    except PermissionError:
        print("refused", end=".")
""")
    tmux.enter(boxed(box, "python3", "type.py"))
    tmux.expect("refused." * 3)
    tmux.expect_status(0)  # A typed "#" would make a comment of this.


def guard_secret(box):
    box.write("secret", "")
    box.policy += forbid("hush", "fs:read", 'context.input.path like "*/secret"')
    box.write("peek.py", """
import os, sys
for _ in range(int((sys.argv + [1])[1])):
    try:
        open("secret")
    except PermissionError:
        pass
with open("count", "w") as count:
    count.write(str(open(os.environ["BOX_DENIALS"]).read().count("[policy: hush]")))
""")


def denials_in_file(box):
    count = box.workspace / "count"
    return int(wait_until(lambda: count.exists() and count.read_text()))


def test_a_denial_shows_on_a_line_terminal_but_not_over_a_full_screen_program(box, tmux):
    guard_secret(box)
    tmux.open_shell()
    box.write("screen.py", SCREEN)
    tmux.enter(boxed(box, "python3", "screen.py"))
    tmux.expect("key none.")
    tmux.press("d")
    tmux.expect("key d.")
    assert denials_in_file(box) == 1 and "box:" not in tmux.screen()
    tmux.press("q")
    tmux.expect_status(0)
    tmux.enter(boxed(box, "python3", "peek.py"))
    tmux.expect("[policy: hush]")


@pytest.mark.parametrize("stall", ["""
reader, stream = os.pipe()
os.write(stream, bytes(fcntl.fcntl(stream, fcntl.F_GETPIPE_SZ)))
""", """
reader, stream = os.openpty()
termios.tcflow(stream, termios.TCOOFF)
""", """
reader, stream = os.openpty()
os.set_blocking(stream, False)
with contextlib.suppress(BlockingIOError):
    for _ in range(1 << 20):
        os.write(stream, b"x")
os.read(reader, 8)
os.set_blocking(stream, True)
"""], ids=["full pipe", "stopped terminal", "unread terminal"])
def test_a_denial_never_waits_for_its_reader(box, stall):
    guard_secret(box)
    box.python(f"import contextlib, fcntl, os, subprocess, termios\n{stall}\n"
               "subprocess.run(['python3', 'peek.py', '200'], stderr=stream, check=True)")
    assert denials_in_file(box) == 200


def test_a_flood_of_denials_is_cut_short_and_the_file_has_them_all(box):
    guard_secret(box)
    shown = box.run("python3 peek.py 2000").stderr
    assert 50 <= shown.count("[policy: hush]") < 50 + 10 * PATIENCE
    assert "too many refusals to show" in shown
    assert denials_in_file(box) == 2000


def test_a_denial_is_not_written_to_a_stream_that_is_open_only_for_reading(box):
    guard_secret(box)
    script = """
import os, subprocess
reader, stream = os.openpty()
for flags in os.O_RDONLY, os.O_WRONLY:
    subprocess.run(["python3", "peek.py"], stderr=os.open(os.ttyname(stream), flags | os.O_NOCTTY))
os.write(stream, b"end")
seen = b""
while not seen.endswith(b"end"):
    seen += os.read(reader, 4096)
print(seen.count(b"hush]"))"""
    assert box.python(script) == "1\n"
