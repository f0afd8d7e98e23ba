#!/usr/bin/python3
"""Times `box run true` in a box with 1,000,000 recorded events, against an empty box.

    bench/start.py BOX

Exits 1 if the full box takes more than twice as long.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 2.0
FILES = 5000

# Each event of the fill matches a temporal rule, and stays in its window.
POLICY = """\
permit (principal, action, resource);

@id("read_budget")
forbid (principal, action == Box::Action::"fs:read", resource)
when temporal {
  (count for (t: Timepoint). where (formerly within 24h (
    Box::Action::"fs:read"::request{} && tp(t)))) > 100000000
};

@id("keep_what_was_read")
forbid (principal, action == Box::Action::"fs:delete", resource)
when temporal {
  formerly within 24h Box::Action::"fs:read"::response{ input.path: context.input.path }
};
"""

# An open is two events: the request and its response.
FILL = """\
import os, sys
for n in range(int(sys.argv[1]) // 2):
    os.close(os.open(f"file{n % int(sys.argv[2])}", os.O_RDONLY))
"""


class Box:
    def __init__(self, binary: Path, home: Path, name: str) -> None:
        self.binary = binary
        self.home = home
        self.config = home / f"{name}.toml"
        self.journal = home / name / "private/journal"
        self.config.write_text(
            f'name = "{name}"\nbox_dir = {json.dumps(str(home / name))}\npolicy = "policy.dw"\n'
            f'[agent]\ncommand = ["env"]\nworkspace = {json.dumps(str(home / "project"))}\n'
            '[agent.env]\nPATH = "/usr/bin:/bin"\n')

    def run(self, *command: str, refused_by: str = "") -> float:
        """Seconds for one whole run, which must succeed unless a rule is named."""
        start = time.perf_counter()
        result = subprocess.run(
            [self.binary, "run", "--quiet", "--config", self.config, "--", *command],
            env={"HOME": str(self.home), "PATH": "/usr/bin:/bin"},
            stdin=subprocess.DEVNULL, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if refused_by not in result.stderr or bool(result.returncode) != bool(refused_by):
            sys.exit(f"`{command[0]}` ended unexpectedly ({result.returncode}):\n{result.stderr}")
        return seconds


def measure(binary: Path, home: Path, events: int, runs: int) -> float:
    (home / "project").mkdir()
    for n in range(FILES):
        (home / "project" / f"file{n}").touch()
    (home / "policy.dw").write_text(POLICY)
    empty, full = Box(binary, home, "empty"), Box(binary, home, "full")
    empty.run("true")
    seconds = full.run("python3", "-c", FILL, str(events), str(FILES))
    size = sum(file.stat().st_size for file in full.journal.glob("*.seg"))
    print(f"recorded {events:,} events in {seconds:.1f} s; the journal holds {size / 1e6:.0f} MB")

    times = [(empty.run("true"), full.run("true")) for _ in range(runs)]
    empty_time = statistics.median(pair[0] for pair in times)
    full_time = statistics.median(pair[1] for pair in times)
    # A fast start counts only if the history is still there.
    full.run("rm", "file0", refused_by="keep_what_was_read")
    empty.run("rm", "file0")
    print(f"box run, median of {runs}: empty {empty_time * 1e3:.1f} ms, "
          f"full {full_time * 1e3:.1f} ms, ratio {full_time / empty_time:.2f} (limit {LIMIT:g})")
    return full_time / empty_time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("box", type=Path, help="the binary")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=41)
    options = parser.parse_args()
    # Not /tmp, which may be held in memory: the journal belongs on a disk.
    with tempfile.TemporaryDirectory(prefix="box-bench-", dir="/var/tmp") as home:
        ratio = measure(options.box.resolve(), Path(home).resolve(), options.events, options.runs)
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
