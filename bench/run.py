#!/usr/bin/python3
"""Prints Boxwood's figures in one table, beside its peers'. Exits 1 if one misses its bound."""

import argparse
import sys
from pathlib import Path

import decisions
import gateway
import history
import mcp
import scale
import start
import work
from table import HEADING, Bench

PARTS = {part.__name__: part.rows
         for part in (start, work, gateway, mcp, decisions, history, scale)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="as `make bench` left it")
    parser.add_argument("--box", type=Path, help="another binary than the build's")
    parser.add_argument("--isolation", choices=["namespaces", "landlock"], default="namespaces")
    options = parser.parse_args()
    for unknown in set(options.parts) - set(PARTS):
        parser.error(f"there is no part `{unknown}`")
    build = options.build.resolve()
    bench = Bench((options.box or build / "box").resolve(), build, options.isolation)
    print(HEADING)
    missed = 0
    for part in options.parts or PARTS:
        for row in PARTS[part](bench):
            print(row, flush=True)
            missed += not row.is_met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
