"""What a decision costs: beside cedar-wasm, and as the history grows."""

import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Iterator, Sequence

from table import Bench, Bound, Row, scratch_home

ROUNDS, WARM_UP = 21, 5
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


def timed(*commands: Sequence[str]) -> list[float]:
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


def rows(bench: Bench) -> Iterator[Row]:
    engine = str(bench.build / "engine-bench")
    with scratch_home() as home:
        def saved(text: str) -> str:
            file = home / str(len(os.listdir(home)))
            file.write_text(text)
            return str(file)

        def grown(title: str, shape: str, keys: str, bound: Bound) -> Row:
            policy = saved(ALLOW + temporal(SHAPES[shape]))
            few, many = timed([engine, policy, keys, "1000", "1000000"])
            return Row(f"{title}: {shape}", "ns", many, "1,000 events", few, bound)

        ours, cedar = timed([engine, saved(PLAIN + TEN_TEMPORAL), KEYS, "1000"],
                            ["env", f"NODE_PATH={bench.build}/peer/node_modules", "node",
                             str(Path(__file__).with_name("cedar.js")), saved(PLAIN)])
        yield Row("A decision under 100 rules: how many times faster", "ns", ours, "cedar-wasm",
                  cedar, Bound(least=100), True)
        for shape in SHAPES:
            yield grown("1,000,000 events", shape, KEYS, Bound(most=1.5))
        # These have no bound: the keys outgrow the processor's cache.
        for shape in ("keyed look-back", "keyed rate limit", "distinct count"):
            yield grown("  with 885,000 keys", shape, MOSTLY_NEW, Bound())
