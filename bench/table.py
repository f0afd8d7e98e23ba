"""What every benchmark is given, and the rows that it gives back."""

import contextlib
import statistics
import tempfile
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

HEADING = f"{'Work':50}{'Boxwood':>13}  {'Peer':<14}{'':>13}{'Ratio':>9}  Bound"


class Bench(NamedTuple):
    box: Path
    build: Path  # Holds the other programs, and the npm packages.
    isolation: str


class Bound(NamedTuple):
    least: float = 0
    most: float = float("inf")

    def text(self, unit: str) -> str:
        if self.least:
            return f"at least {self.least:g}{unit}"
        return f"at most {self.most:g}{unit}" if self != Bound() else ""


class Row(NamedTuple):
    """The bound is on the ratio of ours to theirs or, where there is no peer, on ours."""
    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float = 0
    bound: Bound = Bound()
    inverted: bool = False  # The ratio is of theirs to ours.

    @property
    def figure(self) -> float:
        if not self.peer:
            return self.ours
        return self.theirs / self.ours if self.inverted else self.ours / self.theirs

    @property
    def is_met(self) -> bool:
        return self.bound.least <= self.figure <= self.bound.most

    def amount(self, value: float) -> str:
        return f"{value:,.{0 if value >= 100 else 1}f} {self.unit}".rjust(13)

    def __str__(self) -> str:
        against = self.peer and f"{self.peer:<14}{self.amount(self.theirs)}{self.figure:8.2f}x"
        bound = self.bound.text("x" if self.peer else f" {self.unit}")
        return (f"{self.work:50}{self.amount(self.ours)}  {against:36}  {bound}"
                f"{'' if self.is_met else ', MISSED'}").rstrip()


def medians(sides: Sequence[Callable[[], float]], rounds: int, warm_up: int = 1) -> list[float]:
    """Measures each side in turn, so that a change in the machine's speed falls on all alike."""
    taken = [[side() for side in sides] for _ in range(warm_up + rounds)][warm_up:]
    return [statistics.median(column) for column in zip(*taken)]


@contextlib.contextmanager
def scratch_home() -> Iterator[Path]:
    """An empty home, with a project. Not in /tmp, which may be held in memory: the journal belongs
    on a disk."""
    with tempfile.TemporaryDirectory(prefix="box-bench-", dir="/var/tmp") as name:
        home = Path(name).resolve()
        (home / "project").mkdir()
        yield home
