#!/usr/bin/python3
"""Measures the gateway, with policy, injection and log on, beside nginx and mitmproxy.

    bench/gateway.py BOX

Exits 1 if a figure misses its bound.
"""

import argparse
import contextlib
import json
import os
import random
import re
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Callable, NamedTuple

import proxies
from proxies import HOST, KEY
from shells import PATH, Shell, shell

ROUNDS, SECONDS = 5, 2
BULK_MB, LARGE_MB, GROWTH_LIMIT_MB = 200, 1000, 20

POLICY = """\
permit (principal, action, resource);

@id("no_admin")
forbid (principal, action == Box::Action::"http:request", resource)
when { context.input.path like "/admin*" };

@id("customer_data")
forbid (principal, action in [Box::Action::"net:connect", Box::Action::"http:request"], resource)
when temporal {
  formerly within 24h Box::Action::"fs:read"::response{ input.path like "~/customers/*" }
};

@id("rate_limit")
forbid (principal, action == Box::Action::"http:request", resource)
when { context.input.method == "METHOD" }
when temporal {
  (count for (t: Timepoint). where (formerly within 10m (
    Box::Action::"http:request"::response{ input.method: "METHOD", output.status: 200 } && tp(t)
  ))) >= 100000000
};
"""


class Route(NamedTuple):
    """A shell, and what its clients need to reach the server."""
    shell: Shell
    url: str
    curl_options: str
    output: Path

    def result(self, command: str) -> str:
        self.shell.run(f'{command} -H "Authorization: Bearer $TOKEN" > result')
        return self.output.read_text()

    def requests_a_second(self, connections: int) -> float:
        report = self.result(f"wrk -t1 -c{connections} -d{SECONDS} {self.url}/small")
        rate = re.search(r"Requests/sec: +([\d.]+)", report)
        if not rate or "Non-2xx" in report or "Socket errors" in report:
            sys.exit(f"requests to {self.url} failed:\n{report}")
        return float(rate[1])

    def megabytes_a_second(self, name: str, megabytes: int) -> float:
        size, seconds = self.result(
            f"curl -fsS --http1.1 {self.curl_options} -o /dev/null "
            f"-w '%{{size_download}} %{{time_total}}' {self.url}/{name}").split()
        if int(size) != megabytes * 10**6:
            sys.exit(f"{self.url}/{name} came as {size} bytes")
        return megabytes / float(seconds)


def enter_box(stack: contextlib.ExitStack, binary: Path, home: Path, port: int,
              limited_method: str) -> Route:
    (home / f"{limited_method}.dw").write_text(POLICY.replace("METHOD", limited_method))
    config = home / f"{limited_method}.toml"
    config.write_text(
        f'name = "gateway"\nbox_dir = {json.dumps(str(home / limited_method))}\n'
        f'policy = "{limited_method}.dw"\n'
        f'[agent]\ncommand = ["bash"]\nworkspace = {json.dumps(str(home / "project"))}\n'
        f'[agent.env]\nPATH = "{PATH}"\n'
        f'[gateway]\nca_files = ["cert.pem"]\nhosts = {{ "{HOST}" = "127.0.0.1:{port}" }}\n'
        f'[egress.api]\ndestinations = ["{HOST}"]\nsecret.ref = "env://TOKEN"\n')
    inside = stack.enter_context(
        shell(home, "env", f"TOKEN={KEY}", str(binary), "run", "--quiet", "--config", str(config)))
    route = Route(inside, f"https://{HOST}", "", home / "project/result")
    # The figures count only if the policy is in force.
    if route.result(f"curl -s -o /dev/null -w %{{http_code}} 2>&- {route.url}/admin") != "403":
        sys.exit("the policy is not in force")
    return route


def peak_megabytes(monitor: int) -> float:
    """Of the monitor and its children, which are the gateway and the sandbox's init."""
    children = Path(f"/proc/{monitor}/task/{monitor}/children").read_text().split()
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in [monitor, *children])
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses))) * 1024 / 1e6


def compare(title: str, measure: Callable[[Route], float], ours: Route,
            peers: list[tuple[str, Route, float]]) -> bool:
    """Prints a row for each peer. A bound of 0 is none."""
    routes = [ours] + [route for _, route, _ in peers]
    rounds = [[measure(route) for route in routes] for _ in range(ROUNDS)]
    own, *others = [statistics.median(row[i] for row in rounds) for i in range(len(routes))]
    met = True
    for (name, _, bound), other in zip(peers, others):
        verdict = f"{bound:7.1f}x{'' if own >= bound * other else '  MISSED'}" if bound else ""
        print(f"{title:42}{own:8.0f}{name:>11}{other:7.0f}{own / other:7.2f}x{verdict}", flush=True)
        met &= own >= bound * other
    return met


def populate(home: Path) -> None:
    for folder in ("project", "served"):
        (home / folder).mkdir()
    proxies.make_certificate(home)
    block = random.Random(1).randbytes(10**6)
    with open(home / "served/bulk", "wb") as bulk:
        bulk.writelines([block] * BULK_MB)
    (home / "served/large").touch()
    os.truncate(home / "served/large", LARGE_MB * 10**6)


def measure_all(stack: contextlib.ExitStack, binary: Path, home: Path) -> bool:
    populate(home)
    port = stack.enter_context(proxies.server(home))
    outside = stack.enter_context(shell(home, "bash"))
    nginx, mitmproxy = (
        Route(outside, f"https://127.0.0.1:{stack.enter_context(start(home, port))}",
              "--cacert ../cert.pem", home / "project/result")
        for start in (proxies.nginx_proxy, proxies.mitmproxy))
    box = enter_box(stack, binary, home, port, "POST")
    counting_box = enter_box(stack, binary, home, port, "GET")

    box.result(f"curl -fsS {box.url}/small")
    before = peak_megabytes(box.shell.pid)
    box.megabytes_a_second("large", LARGE_MB)
    growth = peak_megabytes(box.shell.pid) - before
    print(f"A transfer of 1 GB adds {growth:.1f} MB of memory; the limit is {GROWTH_LIMIT_MB} MB"
          f"{'' if growth < GROWTH_LIMIT_MB else '  MISSED'}")

    print(f"{'':42}{'box':>8}{'peer':>18}{'ratio':>8}{'bound':>8}")
    return all([
        growth < GROWTH_LIMIT_MB,
        compare("requests/s, 8 connections", lambda route: route.requests_a_second(8), box,
                [("nginx", nginx, 0.6), ("mitmproxy", mitmproxy, 15)]),
        compare("requests/s, 64 connections", lambda route: route.requests_a_second(64), box,
                [("nginx", nginx, 0.6)]),
        compare("requests/s, 8, each counted by a rule", lambda route: route.requests_a_second(8),
                counting_box, [("nginx", nginx, 0)]),
        compare(f"MB/s, one download of {BULK_MB} MB",
                lambda route: route.megabytes_a_second("bulk", BULK_MB), box,
                [("nginx", nginx, 0.6), ("mitmproxy", mitmproxy, 0)]),
    ])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("box", type=Path, help="the binary")
    binary = parser.parse_args().box.resolve()
    # Not /tmp, which may be held in memory: the journal belongs on a disk.
    with (tempfile.TemporaryDirectory(prefix="box-bench-", dir="/var/tmp") as home,
          contextlib.ExitStack() as stack):
        met = measure_all(stack, binary, Path(home).resolve())
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
