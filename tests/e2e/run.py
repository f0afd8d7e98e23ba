#!/usr/bin/python3
"""Runs the end-to-end tests as an ordinary user, in a network namespace with only loopback.

    tests/e2e/run.py [pytest arguments]

$BOX names the binary (default build/box). Started as root, it runs them as `nobody`, from a copy
that this user can read. With no arguments, several files run at once, each in its own namespace.
"""

import ctypes
import fcntl
import os
import pwd
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def isolate_network():
    uid, gid = os.getuid(), os.getgid()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)):
        sys.exit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def copy_project(stage, box):
    copy = stage / "project"
    for part in ("tests", "examples", "docs", "skills", "packaging", "src", "bench"):
        shutil.copytree(PROJECT / part, copy / part)
    (copy / "build").mkdir()
    shutil.copy(box, copy / "build/box")
    for file in ("README.md", "LICENSE", "CMakeLists.txt"):
        shutil.copy(PROJECT / file, copy)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    for packages in (PROJECT / "build" / name for name in ("harnesses", "harnesses-large", "mcp")):
        if packages.exists():
            flags = "-al" if packages.stat().st_dev == stage.stat().st_dev else "-a"
            subprocess.run(["cp", flags, packages, copy / "build"], check=True)
    return copy, copy / "build/box"


def run_file(name):
    result = subprocess.run([sys.executable, __file__, name], text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)
    summary = result.stdout.strip().rpartition("\n")[2]
    plain = result.returncode == 0 and "skipped" not in summary
    print(f"{name}: {summary}" if plain else f"{name}:\n{result.stdout}", flush=True)
    return result.returncode, summary


def run_all():
    started, counts = time.monotonic(), Counter()
    names = sorted(file.name for file in PROJECT.glob("tests/e2e/test_*.py"))
    names.sort(key=lambda name: name != "test_real_work.py")  # The longest goes first.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(run_file, names))
    for _, summary in results:
        counts.update({word: int(count) for count, word in re.findall(r"(\d+) (\w+)", summary)})
    failed = [name for name, (status, _) in zip(names, results) if status]
    print(", ".join(f"{count} {word}" for word, count in counts.items()),
          f"in {time.monotonic() - started:.0f}s", *(["; see", *failed] if failed else []))
    return int(bool(failed))


def main():
    if len(sys.argv) == 1:
        return run_all()
    # A shell has a background job ignore these, and the programs under test would too.
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    root = os.getuid() == 0
    project, box = PROJECT, Path(os.environ.get("BOX", PROJECT / "build/box")).resolve()
    os.umask(0o022)
    # Not under /tmp, which a box replaces: most real homes are elsewhere. Some tests use /tmp too.
    stage = Path(tempfile.mkdtemp(prefix="box-e2e-", dir="/var/cache" if root else box.parent))
    try:
        scratch = stage / "s"
        scratch.mkdir()
        identity = {}
        if root:
            user = pwd.getpwnam("nobody")
            identity = dict(user=user.pw_uid, group=user.pw_gid, extra_groups=[])
            stage.chmod(0o755)
            os.chown(scratch, user.pw_uid, user.pw_gid)
            project, box = copy_project(stage, box)
        isolate_network()
        env = {name: value for name, value in os.environ.items() if name.startswith("BOX_TEST_")}
        env.update(PATH="/usr/local/bin:/usr/bin:/bin", HOME=str(scratch), LANG="C.UTF-8",
                   BOX=str(box), BOX_TEST_SCRATCH=str(scratch), PYTHONDONTWRITEBYTECODE="1",
                   PYTHONPATH=str(project / "examples/demo"))
        command = [sys.executable, "-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider"]
        return subprocess.run(command + sys.argv[1:], cwd=project / "tests/e2e", env=env,
                              **identity).returncode
    finally:
        if not root:
            subprocess.run(["chmod", "-R", "u+rwX", stage], check=False)
        shutil.rmtree(stage)


if __name__ == "__main__":
    sys.exit(main())
