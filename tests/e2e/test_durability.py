"""Whatever stops a box, no effect happens without its event, and no budget grows."""

import os
import random
import shutil
import threading
from pathlib import Path

import pytest

import journal
from harness import (PATIENCE, PERMIT_ALL, budget, descendants, process_table, unavailable,
                     wait_until)
from standin import Reply

# Makes a file and sends a post in turn, each under a name of its own, whatever is refused.
WORK = """
import http.client, os, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
print("started", flush=True)
for n in range(int(sys.argv[2])):
    name = f"{sys.argv[1]}-{n}"
    try:
        open("made/" + name, "x").close()
    except OSError:
        pass
    try:
        client = http.client.HTTPConnection(proxy.hostname, proxy.port)
        client.request("POST", "http://chat.test/" + name)
        client.getresponse().read()
    except (OSError, http.client.HTTPException):
        pass
print("finished", flush=True)
"""


class Work:
    """A box that may make `limit` files and send `limit` posts."""

    def __init__(self, box, server):
        self.box, self.server, self.runs = box, server, 0
        self.made = box.workspace / "made"
        self.made.mkdir()
        box.command = ["python3", "-Ic", WORK]

    def allow(self, limit):
        self.limit = limit
        self.box.policy = (PERMIT_ALL
                           + budget("files", "fs:write", limit, 'input.path like "*/made/*"')
                           + budget("posts", "http:request", limit, "output.status: 200"))

    def arguments(self, count):
        self.runs += 1
        return f"run{self.runs}", count

    def run(self, count, **options):
        return self.box.run(*self.arguments(count), **options)

    def effects(self):
        return {"fs:write": set(os.listdir(self.made)),
                "http:request": {request.path[1:] for request in self.server.requests}}

    def counts(self):
        return [len(names) for names in self.effects().values()]

    def recorded(self, action, **members):
        return {Path(entry["input"]["path"]).name for entry in journal.entries(self.box.dir)
                if entry.get("action") == action and members.items() <= entry.items()}

    def check(self):
        for action, names in self.effects().items():
            assert names <= self.recorded(action, kind="request", verdict="permit")
            assert len(names) <= self.limit

    def finish(self):
        """Spends what is left. Only an outcome that was lost may have been spent on nothing."""
        result = self.run(self.limit + 1)
        assert result.returncode == 0 and "[policy: files]" in result.stderr, result
        self.check()
        for action, names in self.effects().items():
            assert len(names | self.recorded(action, unsure=True)) == self.limit
        return result

    def kill(self, when):
        """Starts an endless run, and kills its monitor once `when` returns."""
        with self.box.start(*self.arguments(10**9)) as running:
            try:
                when(running)
            finally:
                below = descendants(running.pid)
                running.kill()
        wait_until(lambda: not below.keys() & process_table().keys())


@pytest.fixture
def work(box, serve):
    return Work(box, serve(box, "chat.test", tls=False))


def test_kills_at_random_moments_lose_no_event_and_grow_no_budget(work):
    chance = random.Random(1)
    work.allow(400)
    assert work.run(1).returncode == 0

    def at_random(running):
        if chance.random() < 0.75:  # Otherwise it is still starting.
            assert running.stdout.readline() == "started\n"
        threading.Event().wait(chance.uniform(0, 0.03))

    for _ in range(16):
        work.kill(at_random)
        work.check()
    assert min(work.counts()) > 1
    work.finish()


def test_a_post_whose_answer_was_lost_is_still_spent(work):
    work.allow(2)
    release = threading.Event()
    work.server.respond = lambda request: release.wait(PATIENCE) and Reply()
    work.kill(lambda running: wait_until(lambda: work.server.requests))
    release.set()
    before = journal.entries(work.box.dir)
    work.finish()
    assert work.counts() == [2, 2]
    lost, = [entry for entry in journal.entries(work.box.dir) if entry.get("unsure")]
    assert (lost["action"], lost["output"]) == ("http:request", {"status": 200})
    assert lost["time"] == before[-1]["time"]


def test_a_rename_and_a_lookup_leave_no_outcome_to_lose(box, serve):
    serve(box, "chat.test")
    box.write("old", "")
    with box.start("mv old new && curl -so /dev/null https://chat.test/ && echo $?; read") as run:
        assert run.stdout.readline() == "0\n"
        run.kill()
    box.output(":")
    responses = [(entry["action"], entry.get("unsure")) for entry in journal.entries(box.dir)
                 if entry["kind"] == "response"]
    assert [each for each in responses if each[0] in ("fs:move", "net:connect")] == [
        ("fs:move", None), ("net:connect", None)]


@pytest.mark.parametrize("seed", range(3))
def test_a_torn_tail_is_dropped_with_a_notice(work, seed):
    work.allow(4)
    assert work.run(2).returncode == 0
    newest = journal.segments(work.box.dir)[-1]
    whole = journal.entries(work.box.dir)
    os.truncate(newest, newest.stat().st_size - random.Random(seed).randint(1, 90))
    assert journal.entries(work.box.dir) == whole[:-1]
    assert "dropped a torn tail" in work.finish().stderr
    assert work.counts() == [4, 4]
    assert "torn" not in work.run(0).stderr


def flip(file, offset):
    with open(file, "r+b") as stream:
        byte = os.pread(stream.fileno(), 1, offset)[0]
        os.pwrite(stream.fileno(), bytes([byte ^ 0x10]), offset)


@pytest.mark.parametrize("count", [2, 400], ids=["small", "with_snapshot"])
def test_a_flipped_byte_stops_the_run_and_names_the_remedy(work, count):
    chance = random.Random(count)
    work.allow(count + 2)
    assert work.run(count).returncode == 0
    segment, = journal.segments(work.box.dir)
    assert segment.with_name("snapshot").exists() == (count == 400)
    for file in [segment.with_name("index")] + [segment] * 8:
        offset = chance.randrange(file.stat().st_size)
        flip(file, offset)
        result = work.run(1)
        assert (result.returncode, result.stdout) == (1, "")
        assert "is damaged" in result.stderr and "restore the box directory" in result.stderr
        flip(file, offset)
        assert work.run(0).returncode == 0
    assert work.counts() == [count, count]
    work.finish()


def test_a_damaged_snapshot_costs_no_history(work):
    work.allow(402)
    assert work.run(400).returncode == 0
    snapshot = work.box.dir / "private/journal/snapshot"
    for offset in range(snapshot.stat().st_size - 1, 16384, -16400):
        flip(snapshot, offset)
    result = work.run(1)
    assert result.returncode == 1 and "snapshot is damaged" in result.stderr
    assert work.counts() == [400, 400] and not snapshot.exists()
    work.finish()


# Runs a command with the directory $2 on a tmpfs of $1 bytes, and then copies it back.
ON_SMALL_DISK = """
size=$1 dir=$2; shift 2
mv "$dir" "$dir.copy" && mkdir "$dir" && mount -t tmpfs -o "size=$size,mode=700" none "$dir" &&
    cp -a "$dir.copy/." "$dir" || exit 99
setpriv --inh-caps=-all --ambient-caps=-all "$@"; status=$?
rm -r "$dir.copy" && cp -a "$dir" "$dir.copy" && umount "$dir" &&
    mv -T "$dir.copy" "$dir" || exit 99
exit $status
"""


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("part, sizes", [("", (16, 64)), ("private/journal", (6, 20))],
                         ids=["whole_box", "journal_alone"])
def test_a_full_disk_stops_the_run_before_any_unrecorded_effect(work, part, sizes, seed):
    pages = random.Random(seed).randint(*sizes)
    work.allow(100)
    assert work.run(1).returncode == 0
    pages += sum(file.stat().st_size // 4096 for file in (work.box.dir / part).glob("trust/*"))
    small = [shutil.which("unshare"), "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
             ON_SMALL_DISK, "sh", str(pages * 4096), work.box.dir / part]
    result = work.run(100, wrapper=small)
    assert result.returncode == 1, result
    assert "cannot record in" in result.stderr and "No space left on device" in result.stderr
    assert 1 < min(work.counts()) and max(work.counts()) < 100
    work.check()
    work.finish()


def test_a_clock_set_back_between_runs_reopens_no_budget(work):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library:
        unavailable("libfaketime is not installed")
    work.allow(3)
    assert work.run(2).returncode == 0
    usual = work.box.env
    work.box.env = {**usual, "LD_PRELOAD": str(library), "FAKETIME": "-2d",
                    "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    work.finish()
    work.box.env = usual
    work.finish()
    assert work.counts() == [3, 3]
    first, set_back, _ = [entry for entry in journal.entries(work.box.dir)
                          if entry["kind"] == "start"]
    assert set_back["clock"] < first["clock"] - 24 * 3600 * 10**9
