"""A whole run of `true` beside two other sandboxes, and the memory of a box that does nothing."""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Iterator

from gateway import POLICY
from proxies import HOST, KEY
from shells import PATH, box_processes, shell, status_megabytes
from table import Bench, Bound, Row, medians, scratch_home

ROUNDS, REST_SECONDS = 41, 0.05

# The same kind of view as a box gives.
BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split()

SRT_SETTINGS = {
    "network": {"allowedDomains": [HOST], "deniedDomains": []},
    "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []},
}


def box_running(bench: Bench, home: Path, program: str) -> list[str]:
    (home / "policy.dw").write_text(POLICY.replace("METHOD", "POST"))
    config = home / f"{program}.toml"
    config.write_text(
        f'name = "start"\nbox_dir = {json.dumps(str(home / program))}\npolicy = "policy.dw"\n'
        f'isolation = "{bench.isolation}"\n'
        f'[agent]\ncommand = ["{program}"]\nworkspace = {json.dumps(str(home / "project"))}\n'
        f'[agent.env]\nPATH = "{PATH}"\n'
        f'[egress.api]\ndestinations = ["{HOST}"]\nsecret.ref = "env://TOKEN"\n')
    return [str(bench.box), "run", "--quiet", "--config", str(config)]


def milliseconds(home: Path, command: list[str]) -> float:
    time.sleep(REST_SECONDS)  # The kernel takes the last run's namespaces down after it has ended.
    start = time.perf_counter()
    status = subprocess.call(command, cwd=home / "project", stdin=subprocess.DEVNULL,
                             env={"HOME": str(home), "PATH": PATH, "TOKEN": KEY})
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"`{' '.join(command)}` failed")
    return seconds * 1e3


def whole_runs(bench: Bench, home: Path) -> Iterator[Row]:
    (home / "srt.json").write_text(json.dumps(SRT_SETTINGS))
    srt = [shutil.which("node") or sys.exit("node is not installed"),
           str(bench.build / "bench-peers/node_modules/.bin/srt"), "--settings", "../srt.json"]
    commands = [box_running(bench, home, "true"), [*BUBBLEWRAP, "true"], [*srt, "true"]]
    ours, bubblewrap, srt_time = medians([partial(milliseconds, home, c) for c in commands], ROUNDS)
    work = "A run of `true`, with a policy and a secret"
    yield Row(work, "ms", ours, "bubblewrap", bubblewrap, Bound(most=3))
    node = subprocess.check_output([srt[0], "--version"], text=True).lstrip("v").split(".")[0]
    yield Row("  how many times faster", "ms", ours, f"srt, Node {node}", srt_time, Bound(least=25),
              inverted=True)


def idle_memory(bench: Bench, home: Path) -> Iterator[Row]:
    with shell(home, "env", f"TOKEN={KEY}", *box_running(bench, home, "bash")) as inside:
        inside.run("sleep 1")
        processes = box_processes(inside.pid)
        own, files = ([status_megabytes(pid, *keys) for pid in processes]
                      for keys in (["RssAnon", "RssShmem"], ["RssFile"]))
    # All run one executable with the same libraries, and share those pages.
    yield Row("An idle box's own processes", "MB", sum(own) + max(files), bound=Bound(most=20))
    yield Row("  without the shared code", "MB", sum(own))
    yield Row("  with it counted in each", "MB", sum(own) + sum(files))


def rows(bench: Bench) -> Iterator[Row]:
    with scratch_home() as home:
        yield from whole_runs(bench, home)
        yield from idle_memory(bench, home)
