"""A whole run of `true` in a box with 1,000,000 recorded events, beside an empty box."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from table import Bench, Bound, Row, medians, scratch_home

EVENTS, ROUNDS = 1_000_000, 41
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
    def __init__(self, bench: Bench, home: Path, name: str) -> None:
        self.binary = bench.box
        self.home = home
        self.config = home / f"{name}.toml"
        self.config.write_text(
            f'name = "{name}"\nbox_dir = {json.dumps(str(home / name))}\npolicy = "policy.dw"\n'
            f'isolation = "{bench.isolation}"\n'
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


def rows(bench: Bench) -> Iterator[Row]:
    with scratch_home() as home:
        for n in range(FILES):
            (home / "project" / f"file{n}").touch()
        (home / "policy.dw").write_text(POLICY)
        empty, full = Box(bench, home, "empty"), Box(bench, home, "full")
        full.run("python3", "-c", FILL, str(EVENTS), str(FILES))
        ours, theirs = medians([lambda: full.run("true"), lambda: empty.run("true")], ROUNDS)
        # A fast start counts only if the history is still there.
        full.run("rm", "file0", refused_by="keep_what_was_read")
        empty.run("rm", "file0")
    yield Row(f"A run of `true` after {EVENTS:,} events", "ms", ours * 1e3, "an empty box",
              theirs * 1e3, Bound(most=2))
