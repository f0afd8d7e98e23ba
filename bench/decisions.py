"""What a decision costs: beside cedar-wasm, and as the history grows.

    decisions.py ENGINE-BENCH NODE_MODULES

Each figure is the median of rounds that alternate between the two sides. Exits 1 if one misses its
bound.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Sequence

ROUNDS, WARM_UP = 21, 5
FASTER_THAN_CEDAR, GROWTH = 100, 1.5
SCOPE = '(principal, action == Box::Action::"fs:read", resource)'
READ = 'Box::Action::"fs:read"::response'
SAME_PATH = "{ input.path: context.input.path }"
NEVER = 'Box::Action::"fs:delete"::response'

# None of these holds, and none can be settled without looking at the history.
SHAPES = {
    "rate limit": f"count_within(1h, {READ}{{}}) > 9000000",
    "sum": f"sum_within(n, 1h, {READ}{{ input.size: n }}) > 9000000000",
    "since": f"!(!{NEVER}{{}} since within 1h {READ}{{}})",
    "count since a reset": f"(count for (t: Timepoint). where !{NEVER}{{}} since within 1h "
                           f"({READ}{{}} && tp(t))) > 9000000",
    "keyed look-back":
        f"formerly within 1h {READ}{SAME_PATH} && formerly within 1h {NEVER}{SAME_PATH}",
    "keyed rate limit": f"count_within(1h, {READ}{SAME_PATH}) > 9000000",
    "keyed sum": f"sum_within(n, 1h, {READ}{SAME_PATH}{{ input.size: n }}) > 9000000000",
    "keyed since": f"!{READ}{SAME_PATH} since within 1h {READ}{{}} && "
                   f"formerly within 1h {NEVER}{{}}",
    "distinct count": f"count_distinct_within(p, 1h, {READ}{{ input.path: p }}) > 9000000",
    "nested look-back":
        f"formerly within 1h ({NEVER}{SAME_PATH} && formerly within 1h {READ}{SAME_PATH})",
}
KEYS = "1000"
MOSTLY_NEW = "0"


def like(effect: str, pattern: str) -> str:
    return f'{effect} {SCOPE} when {{ context.input.path like "{pattern}" }};\n'


def temporal(formula: str) -> str:
    return f"forbid {SCOPE} when temporal {{ {formula} }};\n"


ALLOW = like("permit", "~/project/*")
PLAIN = ALLOW + "".join(
    [like("permit", f"~/project{n}/*"), like("forbid", f"*/secret{n}.pem"),
     like("forbid", f"~/*/private{n}/*")][n % 3] for n in range(89))
TEN_TEMPORAL = "".join(temporal(formula) for formula in SHAPES.values())


def medians(*commands: Sequence[str]) -> list[float]:
    """Asks each command for a round in turn. Gives the median of each figure that they print."""
    timers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                               bufsize=1) for command in commands]
    rounds = []
    for _ in range(WARM_UP + ROUNDS):
        figures: list[float] = []
        for timer in timers:
            assert timer.stdin and timer.stdout
            timer.stdin.write("\n")
            figures += map(float, timer.stdout.readline().split() or sys.exit("a timer failed"))
        rounds.append(figures)
    for timer in timers:
        timer.communicate()
    return [statistics.median(column) for column in zip(*rounds[WARM_UP:])]


def report(label: str, first: float, second: float, holds: bool) -> bool:
    print(f"  {label:<34}{first:>10,.0f}{second:>12,.0f}{second / first:>9.2f}x"
          + ("" if holds else "  MISSED"), flush=True)
    return holds


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    engine = sys.argv[1]
    os.environ["NODE_PATH"] = sys.argv[2]
    with tempfile.TemporaryDirectory() as scratch:
        def saved(text: str) -> str:
            file = Path(scratch) / str(len(os.listdir(scratch)))
            file.write_text(text)
            return str(file)

        print(f"{'ns a decision':<36}{'Boxwood':>10}{'cedar-wasm':>12}  (at least "
              f"{FASTER_THAN_CEDAR}x)")
        ours, cedar = medians([engine, saved(PLAIN + TEN_TEMPORAL), KEYS, "1000"],
                              ["node", str(Path(__file__).with_name("cedar.js")), saved(PLAIN)])
        held = [report("100 rules; for Cedar, the 90 plain", ours, cedar,
                       cedar >= ours * FASTER_THAN_CEDAR)]

        print(f"{'ns a decision, by events in window':<36}{'1,000':>10}{'1,000,000':>12}  (at most "
              f"{GROWTH}x)")

        def grow(label: str, keys: str) -> list[float]:
            policy = saved(ALLOW + temporal(SHAPES[label]))
            return medians([engine, policy, keys, "1000", "1000000"])

        for label in SHAPES:
            few, many = grow(label, KEYS)
            held.append(report(label, few, many, many <= few * GROWTH))

        print("the same, when the keys grow too, to 885,000 (no bound: they outgrow the cache)")
        for label in ("keyed look-back", "keyed rate limit", "distinct count"):
            few, many = grow(label, MOSTLY_NEW)
            report(label, few, many, True)
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
