"""A long-lived shell, so that a box's start is no part of what is timed in it."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Iterator

PATH = "/usr/bin:/bin"


class Shell:
    """A running bash, inside a box or not."""

    def __init__(self, process: "subprocess.Popen[str]", errors: IO[str]) -> None:
        self.pid, self.errors = process.pid, errors
        assert process.stdin and process.stdout
        self.commands, self.statuses = process.stdin, process.stdout

    def run(self, command: str) -> float:
        """Seconds for a command, which must succeed."""
        start = time.perf_counter()
        print(f"{command}; echo $?", file=self.commands, flush=True)
        if self.statuses.readline() != "0\n":
            self.errors.seek(0)
            sys.exit(f"{self.errors.read()}`{command}` failed")
        return time.perf_counter() - start


@contextlib.contextmanager
def shell(home: Path, *command: str) -> Iterator[Shell]:
    with tempfile.TemporaryFile("a+") as errors, subprocess.Popen(
            command, cwd=home / "project", env={"HOME": str(home), "PATH": PATH}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as process:
        yield Shell(process, errors)


def box_processes(pid: int) -> list[int]:
    """A monitor, and those below it that are the box's own."""
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return [pid] + [below for child in children
                    if Path(f"/proc/{child}/comm").read_text().startswith("box-")
                    for below in box_processes(child)]


def status_megabytes(pid: int, *keys: str) -> float:
    sizes = re.findall(rf"^(?:{'|'.join(keys)}):\s+(\d+) kB",
                       Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return sum(map(int, sizes)) * 1024 / 1e6


def peak_megabytes(monitor: int) -> float:
    return sum(status_megabytes(pid, "VmHWM") for pid in box_processes(monitor))
