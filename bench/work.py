#!/usr/bin/python3
"""Times everyday commands in a box, with the workspace governed, against the same outside.

    bench/work.py BOX

The box is started once, so its start is not counted. Exits 1 if a command misses its bound.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from shells import PATH, Shell, shell

FOLDERS, FILES_PER_FOLDER, C_FILES = 100, 100, 100
IMPORTS = "argparse, asyncio, decimal, http.client, json, logging, pathlib, subprocess, unittest"


class Work(NamedTuple):
    name: str
    limit: float
    command: str
    rounds: int
    prepare: str = ":"

    def time(self, where: Shell) -> float:
        where.run(self.prepare)
        return where.run(self.command)


def printing(command: str, output: str) -> str:
    """Fails unless the command succeeds, with that output."""
    return f"output=$({command}) && test \"$output\" = '{output}'"


WORK = [
    Work("make", 1.6, "make -s -j2 -C program && program/main", 5, "rm -f program/{*.o,main}"),
    Work("git", 2.5, printing("git -C tree status --porcelain", "?? new"), 31),
    Work("grep", 5.0, printing("grep -r --exclude-dir=.git needle tree", "tree/new:needle"), 21),
    Work("python", 1.4, f"python3 -c 'import {IMPORTS}'", 31),
]

POLICY = """\
permit (principal, action, resource);

@id("no_env")
forbid (principal, action == Box::Action::"fs:read", resource)
when { context.input.path like "*/.env" };
"""

SOURCE = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int count{n}(const char *text) {{
    char copy[64];
    snprintf(copy, sizeof copy, "%s{n}", text);
    return atoi(copy) + (int)strlen(copy);
}}
"""

MAKEFILE = "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"


def populate(project: Path) -> None:
    for folder in range(FOLDERS):
        parent = project / f"tree/folder{folder}"
        parent.mkdir(parents=True)
        for n in range(FILES_PER_FOLDER):
            (parent / f"file{n}.txt").write_text(f"a line of file {n} in folder {folder}\n" * 30)
    (project / "program").mkdir()
    for n in range(1, C_FILES):
        (project / f"program/part{n}.c").write_text(SOURCE.format(n=n))
    (project / "program/main.c").write_text("int main(void) { return 0; }\n")
    (project / "program/Makefile").write_text(MAKEFILE)
    (project / ".env").touch()


def compare(work: Work, outside: Shell, inside: Shell) -> bool:
    """Prints a row of the table, and says whether it is within its bound."""
    times = [(work.time(outside), work.time(inside)) for _ in range(1 + work.rounds)][1:]
    native, boxed = (statistics.median(pair[side] for pair in times) for side in (0, 1))
    met = boxed / native <= work.limit
    print(f"{work.name:8}{native * 1e3:9.1f} ms{boxed * 1e3:9.1f} ms{boxed / native:7.2f}x"
          f"{work.limit:6.1f}x{'' if met else '  MISSED'}", flush=True)
    return met


def measure(binary: Path, home: Path, chosen: list[Work], isolation: str) -> bool:
    populate(home / "project")
    (home / "policy.dw").write_text(POLICY)
    config = home / "box.toml"
    config.write_text(
        f'name = "work"\nbox_dir = {json.dumps(str(home / "state"))}\npolicy = "policy.dw"\n'
        f'isolation = "{isolation}"\n'
        f'[agent]\ncommand = ["bash"]\nworkspace = {json.dumps(str(home / "project"))}\n'
        f'[agent.env]\nPATH = "{PATH}"\n')
    with (shell(home, "bash") as outside,
          shell(home, str(binary), "run", "--quiet", "--config", str(config)) as inside):
        # Git reads a file again if it is not clearly older than the index.
        outside.run("(cd tree && sleep 1 && git init -q && git add . && git -c gc.auto=0 "
                    "-c user.name=bench -c user.email=bench@box.test commit -qm files && "
                    "echo needle > new && sync -f .)")
        # The figures count only if the policy is in force.
        outside.run("cat .env")
        inside.run("! cat .env 2>&-")
        print(f"{'':8}{'outside':>12}{'inside':>12}{'ratio':>8}{'limit':>7}")
        return all([compare(work, outside, inside) for work in chosen])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("box", type=Path, help="the binary")
    parser.add_argument("--only", action="append", choices=[work.name for work in WORK])
    parser.add_argument("--isolation", choices=["namespaces", "landlock"], default="namespaces")
    options = parser.parse_args()
    chosen = [work for work in WORK if not options.only or work.name in options.only]
    # Not /tmp, which may be held in memory: the journal belongs on a disk.
    with tempfile.TemporaryDirectory(prefix="box-bench-", dir="/var/tmp") as home:
        return int(not measure(options.box.resolve(), Path(home).resolve(), chosen,
                               options.isolation))


if __name__ == "__main__":
    sys.exit(main())
