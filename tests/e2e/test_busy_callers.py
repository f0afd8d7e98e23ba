"""The short cuts for callers in a hurry, and the threads for several at once, change no result."""

import ctypes
import os
import struct

import pytest

from harness import PATIENCE, PERMIT_ALL, forbid, path_budget, wait_until

IN_OPEN = 0x20


def names_opened(folder, during):
    """The entries of a folder that anyone opens meanwhile, the monitor included."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as watch:
        assert libc.inotify_add_watch(watch.fileno(), bytes(folder), IN_OPEN) > 0
        during()
        events, names = watch.readall(), set()
    while events:
        length = struct.unpack_from("iIII", events)[3]
        names.add(events[16:16 + length].rstrip(b"\0").decode())
        events = events[16 + length:]
    return names


def test_what_is_refused_is_not_even_opened(box):
    for name in "open", "secret", "denied", "open.d/file", "secret.d/file":
        box.write(f"data/{name}", "text")
    data = box.workspace / "data"
    os.mkfifo(data / "secret.fifo")
    box.policy = PERMIT_ALL + forbid("no", "fs:read", 'context.input.path like "*/secret*"')
    box.filesystem = {"deny": [data / "denied"]}

    def read_all():
        result = box.run("cd data; cat open secret denied secret.fifo; ls secret.d open.d")
        assert result.stdout == "textopen.d:\nfile\n" and result.stderr.count("[policy: no]") == 3

    assert names_opened(data, read_all) == {"open", "open.d"}


@pytest.mark.parametrize("lock, is_held", [
    ("fcntl.flock(fd, fcntl.LOCK_SH)", "fails(fcntl.flock, probe, fcntl.LOCK_EX | fcntl.LOCK_NB)"),
    ("fcntl.fcntl(fd, fcntl.F_OFD_SETLK, whole(fcntl.F_RDLCK))",
     "fcntl.fcntl(probe, fcntl.F_OFD_GETLK, whole(fcntl.F_WRLCK)) != whole(fcntl.F_UNLCK)"),
], ids=["flock", "ofd"])
def test_a_lock_ends_with_its_descriptor(box, lock, is_held):
    """The opens between locks keep the caller in a hurry."""
    box.write("locked", "")
    assert box.python(f"""
import fcntl, os, struct
def whole(kind):
    return struct.pack("hhqqi4x", kind, 0, 0, 0, 0)
def fails(*call):
    try:
        call[0](*call[1:])
    except BlockingIOError:
        return True
    fcntl.flock(probe, fcntl.LOCK_UN)
    return False
probe, held = os.open("locked", os.O_RDWR), [0, 0]
for _ in range(1000):
    for _ in range(4):
        os.close(os.open("locked", os.O_RDONLY))
    fd = os.open("locked", os.O_RDONLY)
    {lock}
    held[0] += {is_held}
    os.close(fd)
    held[1] += {is_held}
print(*held)
""") == "1000 0\n"


def test_a_wait_for_a_lease_stalls_no_other_call(box):
    box.write("leased", "text")
    assert box.python("""
import fcntl, os, signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
held = os.open("leased", os.O_RDWR)
while True:  # The monitor's own copy may still be open.
    try:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        break
    except BlockingIOError:
        pass
reader = threading.Thread(target=lambda: print(open("leased").read()))
reader.start()
signal.sigwait([signal.SIGIO])
os.mkdir("a"), os.rename("a", "b")
print("renamed", flush=True)
fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK)
reader.join()""") == "renamed\ntext\n"


def test_a_hurried_caller_starts_from_where_its_descriptor_now_leads(box):
    for folder in "ab":
        box.write(f"{folder}/name", folder)
    assert box.python("""
import os
folders = [os.open(name, os.O_PATH) for name in "ab"]
moving, seen = os.dup(folders[0]), set()
for turn in range(4000):
    which = turn // 3 % 2
    os.dup2(folders[which], moving), os.fchdir(folders[which])
    fd = os.open("name", os.O_RDONLY, dir_fd=moving if turn // 500 % 2 else None)
    seen.add(("ab"[which], os.read(fd, 1).decode()))
    os.close(fd)
print(sorted(seen))""") == "[('a', 'a'), ('b', 'b')]\n"


def test_a_limit_on_files_is_exact_when_processes_race(box):
    rounds = 40
    box.policy = PERMIT_ALL + "".join(path_budget(f"three{n}", "fs:write", 3, f"*/{n}-*")
                                      for n in range(rounds))
    box.python(f"""
import multiprocessing, os
start = multiprocessing.Barrier(8)
def race(number):
    for round in range({rounds}):
        start.wait()
        try:
            os.mkdir(f"{{round}}-{{number}}")
        except PermissionError:
            pass
for number in range(8):
    multiprocessing.Process(target=race, args=[number]).start()""")
    assert [len(list(box.workspace.glob(f"{n}-*"))) for n in range(rounds)] == [3] * rounds


def test_an_operation_that_has_not_ended_counts_against_a_limit(box):
    os.mkfifo(box.workspace / "fifo")
    box.policy = PERMIT_ALL + path_budget("three", "fs:write", 3, "*")
    with box.start("mkdir one two; : > fifo & read; mkdir three; : < fifo; wait $!") as run:
        wait_until(lambda: "/fifo" in box.operate("log").stdout)
        _, errors = run.communicate("\n", timeout=PATIENCE)
    assert run.returncode == 0 and "[enforcement:in-flight]" in errors
    assert sorted(os.listdir(box.workspace)) == ["fifo", "one", "two"]
