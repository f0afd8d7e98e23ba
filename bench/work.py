"""Everyday commands in a running box, with the workspace governed, beside the same outside."""

import json
from functools import partial
from pathlib import Path
from typing import Iterator, NamedTuple

from shells import PATH, Shell, shell
from table import Bench, Bound, Row, medians, scratch_home

FOLDERS, FILES_PER_FOLDER, C_FILES = 100, 100, 100
IMPORTS = "argparse, asyncio, decimal, http.client, json, logging, pathlib, subprocess, unittest"


class Work(NamedTuple):
    name: str
    limit: float
    command: str
    rounds: int
    prepare: str = ":"

    def milliseconds(self, where: Shell) -> float:
        where.run(self.prepare)
        return where.run(self.command) * 1e3


def printing(command: str, output: str) -> str:
    """Fails unless the command succeeds, with that output."""
    return f"output=$({command}) && test \"$output\" = '{output}'"


PYTHON = Work("Python's start, with nine imports", 1.4, f"python3 -c 'import {IMPORTS}'", 31)
MAKE = Work(f"`make -j2`, {C_FILES} C files", 1.35, "make -s -j2 -C program && program/main", 9,
            "rm -f program/{*.o,main}")
GIT = Work("`git status`, 10,000 files", 2,
           printing("git -C tree status --porcelain", "?? new"), 31)
GREP = Work("`grep -r`, 10,000 files", 4,
            printing("grep -r --exclude-dir=.git needle tree", "tree/new:needle"), 21)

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


def box_running_bash(bench: Bench, home: Path) -> list[str]:
    (home / "policy.dw").write_text(POLICY)
    config = home / "box.toml"
    config.write_text(
        f'name = "work"\nbox_dir = {json.dumps(str(home / "state"))}\npolicy = "policy.dw"\n'
        f'isolation = "{bench.isolation}"\n'
        f'[agent]\ncommand = ["bash"]\nworkspace = {json.dumps(str(home / "project"))}\n'
        f'[agent.env]\nPATH = "{PATH}"\n')
    return [str(bench.box), "run", "--quiet", "--config", str(config)]


def rows(bench: Bench) -> Iterator[Row]:
    with (scratch_home() as home, shell(home, "bash") as outside,
          shell(home, str(bench.build / "floor"), "bash") as floor,
          shell(home, *box_running_bash(bench, home)) as inside):
        populate(home / "project")
        # Git reads a file again if it is not clearly older than the index.
        outside.run("(cd tree && sleep 1 && git init -q && git add . && git -c gc.auto=0 "
                    "-c user.name=bench -c user.email=bench@box.test commit -qm files && "
                    "echo needle > new && sync -f .)")
        # The figures count only if the policy is in force.
        outside.run("cat .env")
        inside.run("! cat .env 2>&-")
        for work in (PYTHON, MAKE, GIT, GREP):
            places = [inside, outside] + [floor] * (work is GREP)
            ours, native, *least = medians([partial(work.milliseconds, place) for place in places],
                                           work.rounds)
            yield Row(work.name, "ms", ours, "no box", native, Bound(most=work.limit))
            for bare in least:
                yield Row("  under bench/floor.c in the box's place", "ms", bare, "no box", native)
