"""A long-lived shell, so that a box's start is no part of what is timed in it."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

PATH = "/usr/bin:/bin"


class Shell:
    """A running bash, inside a box or not."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.pid = process.pid
        assert process.stdin and process.stdout
        self.commands, self.statuses = process.stdin, process.stdout

    def run(self, command: str) -> float:
        """Seconds for a command, which must succeed."""
        start = time.perf_counter()
        print(f"{command}; echo $?", file=self.commands, flush=True)
        if self.statuses.readline() != "0\n":
            sys.exit(f"`{command}` failed")
        return time.perf_counter() - start


@contextlib.contextmanager
def shell(home: Path, *command: str) -> Iterator[Shell]:
    with subprocess.Popen(command, cwd=home / "project", env={"HOME": str(home), "PATH": PATH},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Shell(process)
