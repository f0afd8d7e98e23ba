"""Random sequences of file operations give the same results in a box as outside.

For more seeds: BOX_TEST_SEEDS=1000:3000 tests/e2e/run.py test_differential.py
"""

import os
import re

import pytest

from harness import PROJECT, unavailable

FIRST, END = map(int, os.environ.get("BOX_TEST_SEEDS", "0:40").split(":"))
BATCH, STEPS = 40, 300
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def comparable(text):
    """Of several faults in one call, these report a different one on older kernels."""
    if KERNEL < (7, 0):
        text = re.sub(r"(?m)^((?:\w*xattr|rename|inotify).* = )E\w+$", r"\1failed", text)
    return text.split("seed ")[1:]


def first_difference(outside, inside):
    for ours, theirs in zip(outside.splitlines(), inside.splitlines(), strict=True):
        if ours != theirs:
            return f"seed {outside.split()[0]}\noutside: {ours}\ninside:  {theirs}"
    return None


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_random_operations_give_the_kernels_own_results(box_anywhere, first):
    box = box_anywhere
    if KERNEL < (6, 6):
        unavailable("this kernel lacks fchmodat2, which a box has")
    script = box.write("~/shuffle.py", (PROJECT / "tests/e2e/programs/shuffle.py").read_text())
    seeds = min(BATCH, END - first)
    command = f"python3 {script} {first} {seeds} {STEPS}"
    outside, inside = comparable(box.outside(command)), comparable(box.output(command))
    assert len(outside) == len(inside) == seeds
    assert all(" = 0\n" in run and " = ENOENT\n" in run for run in outside)
    assert box.decisions("fs:write", "permit")
    differences = list(filter(None, map(first_difference, outside, inside)))
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
