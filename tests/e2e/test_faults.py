"""A busy box loses one of its processes, or runs out of descriptors, memory or disk.

Whenever that happens, it either goes on working or stops and says why, and Busy.check holds.
For more rounds: BOX_TEST_SEEDS=0:20 tests/e2e/run.py test_faults.py
"""

import contextlib
import ctypes
import mmap
import os
import random
import re
import resource
import signal
import subprocess
import time

import pytest

from fault_rig import RULES, Busy, adopting_orphans
from harness import BINARY, PATIENCE, PROJECT, SHARED, not_under
from test_durability import ON_SMALL_DISK

SEEDS = range(*map(int, os.environ.get("BOX_TEST_SEEDS", "0:1").split(":")))
ENDLESS = 1 << 60
OWN_MOUNTS = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c"]

at_any_time = pytest.mark.parametrize("running", [False, True], ids=["starting", "running"])
in_either_process = pytest.mark.parametrize("part", ["monitor", "gateway"])


@pytest.fixture
def busy(box, serve):
    with adopting_orphans() as all_ended:
        yield Busy(box, serve, all_ended)


@pytest.fixture(params=SEEDS)
def chance(request, busy):
    """Half of the boxes have run before, and spent some of their budgets."""
    chance = random.Random(request.node.name)
    if chance.random() < 0.5:
        busy.spend("before", 1)
    return chance


def spread(chance, least, most):
    """As likely to be in one order of magnitude as in another."""
    return least * (most / least) ** chance.random()


def goes_on_or_says_why(busy, cause):
    went_on = busy.order("succeed")
    busy.finish()
    if went_on:
        assert busy.status == 0, busy.errors
    else:
        assert busy.status == 1 and re.search(cause, "\n".join(busy.errors)), busy.troubles()
    busy.check()
    return went_on


def test_unharmed_it_does_all_of_its_work_and_meets_every_rule(busy):
    busy.start()
    while not all(f"[policy: {rule}]" in busy.said() for rule in ("files", "payments")):
        assert busy.order("succeed") and busy.failures == 0, busy.troubles()
    busy.finish()
    assert (busy.status, busy.errors) == (0, [])
    busy.check()
    assert all(busy.effects().values())
    assert {rule for entry in busy.entries if entry.get("verdict") == "deny"
            for rule in entry["rules"]} == RULES


def kill(busy, part, chance, longest):
    """Some time after the part appears. A tool may be gone by then, so the next one is taken."""
    deadline = time.monotonic() + PATIENCE
    while True:
        assert time.monotonic() < deadline, f"found no {part}"
        if not busy.find(part):
            continue
        time.sleep(spread(chance, longest / 1000, longest))
        with contextlib.suppress(IndexError, ProcessLookupError):
            pid = chance.choice(busy.find(part))
            with open(os.pidfd_open(pid)) as handle:
                if pid in busy.find(part):
                    return signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)


@at_any_time
@pytest.mark.parametrize("part, status, words", [
    ("monitor", -signal.SIGKILL, None), ("gateway", 1, "gateway"), ("agent_sandbox", 1, "sandbox"),
], ids=["monitor", "gateway", "agent_sandbox"])
def test_the_whole_box_ends_with_a_vital_process(busy, chance, running, part, status, words):
    busy.start()
    assert not running or busy.order("succeed")
    kill(busy, part, chance, 0.1)
    busy.await_end()
    assert busy.status == status, busy.errors
    assert not words or words in busy.errors[-1]
    busy.check()


@pytest.mark.parametrize("part, words", [
    ("tool_sandbox", r"stamp gave -9|cannot run \[tool.stamp\]"),
    ("server_sandbox", r'server "shop" exited with status 137|cannot run \[mcp.shop\]'),
    ("broker", 'server "shop" was ended, because its broker died'),
], ids=["tool_sandbox", "server_sandbox", "broker"])
def test_the_box_outlives_a_tool_a_server_or_a_broker(busy, chance, part, words):
    busy.start()
    while busy.failures == 0:  # A tool may have done its work by the time that it is killed.
        kill(busy, part, chance, 0.02)
        assert busy.order("try")
    for _ in range(3):  # Each but the first finds a new one, which is starting.
        kill(busy, part, chance, 0.02)
    assert busy.order("succeed")
    assert re.search(words, busy.said() + (busy.box.dir / "run/denials.log").read_text())
    assert goes_on_or_says_why(busy, "")


NO_DESCRIPTORS = "Too many open files|limit on open files"
takes_descriptors = not_under("asan tsan", "they need descriptors of their own")


@takes_descriptors
def test_a_start_with_too_few_descriptors_says_so(busy, chance):
    """Below 40 it stops at one step after another, and from 384 there are enough."""
    for limit in [*range(12, 40), chance.randrange(40, 384)]:
        busy.start("prlimit", f"--nofile={limit}")
        busy.await_end()
        assert busy.status == 1 and re.search(NO_DESCRIPTORS, busy.errors[-1]), (limit, busy.errors)
    busy.start("prlimit", "--nofile=384")
    assert goes_on_or_says_why(busy, "")


@takes_descriptors
@in_either_process
def test_descriptors_run_out_in_a_running_box(busy, chance, part):
    busy.start()
    assert busy.order("succeed")
    pid, = busy.find(part)
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    limit = {"monitor": 96, "gateway": 40}[part]
    with contextlib.suppress(ProcessLookupError):
        # It comes down until work fails, and then a little further.
        for further in (0, chance.randrange(1, 12)):
            failures, limit = busy.failures, limit - further
            while busy.failures is not None and busy.failures == failures:
                resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
                busy.order("try")
                limit -= chance.randrange(1, 8)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    goes_on_or_says_why(busy, NO_DESCRIPTORS)


class Plan(ctypes.Structure):
    """See programs/starve.c."""

    _fields_ = [("to_grant", ctypes.c_int64), ("to_refuse", ctypes.c_int64),
                ("refused", ctypes.c_int64), ("victim", ctypes.c_char * 32)]


def start_with_plan(busy, part, to_grant, to_refuse):
    """The gateway starts with no environment, so the library is named in a private copy of /etc."""
    library, layer = SHARED / "starve.so", busy.box.root / "etc"
    if not library.exists():
        subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", busy.box.root / "new.so",
                        PROJECT / "tests/e2e/programs/starve.c"], check=True)
        (busy.box.root / "new.so").rename(library)
    layer.mkdir()
    (layer / "ld.so.preload").write_text(f"{library}\n")
    (layer / "starve.plan").symlink_to(busy.box.root / "plan")
    with open(busy.box.root / "plan", "w+b") as file:
        file.truncate(ctypes.sizeof(Plan))
        plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
    plan.to_grant, plan.to_refuse = to_grant, to_refuse
    plan.victim = {"monitor": BINARY.name, "gateway": "box-gateway"}[part].encode()
    busy.start(*OWN_MOUNTS, f"mount -t overlay -o lowerdir={layer}:/etc overlay /etc &&"
               'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh")
    return plan


@not_under("asan tsan", "they have an allocator of their own")
@at_any_time
@in_either_process
def test_memory_runs_out(busy, chance, running, part):
    """For good, or for one allocation, after which a failure that was overlooked would show."""
    to_grant, to_refuse = int(spread(chance, 1, 20000)) - 1, chance.choice([1, ENDLESS])
    plan = start_with_plan(busy, part, ENDLESS if running else to_grant, to_refuse)
    if running:
        assert busy.order("succeed")
        plan.to_grant = to_grant
    while not plan.refused and busy.order("try"):
        pass
    assert plan.refused
    busy.order("try")
    plan.to_refuse = 0
    goes_on_or_says_why(busy, "(?i)memory")


NO_SPACE = "No space left on device"


def start_on_disk(busy, options):
    busy.start(*OWN_MOUNTS, ON_SMALL_DISK, "sh", options, busy.box.dir.parent)


@pytest.mark.parametrize("scarce", ["pages", "inodes"])
def test_a_start_on_a_full_disk_says_so(busy, chance, scarce):
    files = list(busy.box.dir.parent.rglob("*"))
    pages = sum(-(-file.stat().st_size // 4096) for file in files if file.is_file())
    if scarce == "pages":
        start_on_disk(busy, (pages + int(spread(chance, 1, 16 if files else 160))) * 4096)
        while busy.order("try"):
            pass
    else:
        start_on_disk(busy, f"64m,nr_inodes={len(files) + chance.randint(1, 2 if files else 20)}")
        busy.order("try")
        if busy.failures:  # Only the MCP server's own files are missing.
            busy.finish()
            assert busy.status == 0 and NO_SPACE in busy.said(), busy.troubles()
            return busy.check()
    goes_on_or_says_why(busy, NO_SPACE)


def test_the_disk_fills_up_under_a_running_box(busy, chance):
    start_on_disk(busy, "8m")
    assert busy.order("succeed")
    with open(f"/proc/{busy.pid}/root{busy.box.dir.parent}/filler", "wb", buffering=0) as filler:
        written = filler.write(bytes(8 << 20))
        filler.truncate(written - chance.randrange(16) * 4096)
    busy.await_end()
    assert busy.status == 1 and NO_SPACE in busy.errors[-1]
    busy.check()
