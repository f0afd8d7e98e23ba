"""The gateway, with policy, injection and log on, beside nginx and mitmproxy."""

import contextlib
import json
import os
import random
import re
import sys
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import proxies
from proxies import HOST, KEY
from shells import PATH, Shell, peak_megabytes, shell
from table import Bench, Bound, Row, medians, scratch_home

ROUNDS, SECONDS = 7, 2
BULK_MB, LARGE_MB = 200, 1000
NEAR_NGINX = Bound(least=0.8)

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


def enter_box(stack: contextlib.ExitStack, bench: Bench, home: Path, port: int,
              limited_method: str) -> Route:
    (home / f"{limited_method}.dw").write_text(POLICY.replace("METHOD", limited_method))
    config = home / f"{limited_method}.toml"
    config.write_text(
        f'name = "gateway"\nbox_dir = {json.dumps(str(home / limited_method))}\n'
        f'policy = "{limited_method}.dw"\nisolation = "{bench.isolation}"\n'
        f'[agent]\ncommand = ["bash"]\nworkspace = {json.dumps(str(home / "project"))}\n'
        f'[agent.env]\nPATH = "{PATH}"\n'
        f'[gateway]\nca_files = ["cert.pem"]\nhosts = {{ "{HOST}" = "127.0.0.1:{port}" }}\n'
        f'[egress.api]\ndestinations = ["{HOST}"]\nsecret.ref = "env://TOKEN"\n')
    inside = stack.enter_context(shell(home, "env", f"TOKEN={KEY}", str(bench.box), "run",
                                       "--quiet", "--config", str(config)))
    route = Route(inside, f"https://{HOST}", "", home / "project/result")
    # The figures count only if the policy is in force.
    if route.result(f"curl -s -o /dev/null -w %{{http_code}} 2>&- {route.url}/admin") != "403":
        sys.exit("the policy is not in force")
    return route


def compare(work: str, unit: str, measure: Callable[[Route], float], ours: Route,
            *peers: tuple[str, Route, Bound]) -> Iterator[Row]:
    routes = [ours] + [route for _, route, _ in peers]
    own, *others = medians([partial(measure, route) for route in routes], ROUNDS, warm_up=0)
    for (name, _, bound), other in zip(peers, others):
        yield Row(work, unit, own, name, other, bound)
        work = ""


def populate(home: Path) -> None:
    (home / "served").mkdir()
    proxies.make_certificate(home)
    block = random.Random(1).randbytes(10**6)
    with open(home / "served/bulk", "wb") as bulk:
        bulk.writelines([block] * BULK_MB)
    (home / "served/large").touch()
    os.truncate(home / "served/large", LARGE_MB * 10**6)


def measure_all(stack: contextlib.ExitStack, bench: Bench, home: Path) -> Iterator[Row]:
    populate(home)
    port = stack.enter_context(proxies.server(home))
    outside = stack.enter_context(shell(home, "bash"))
    nginx, mitmproxy = (
        Route(outside, f"https://127.0.0.1:{stack.enter_context(start(home, port))}",
              "--cacert ../cert.pem", home / "project/result")
        for start in (proxies.nginx_proxy, proxies.mitmproxy))
    box = enter_box(stack, bench, home, port, "POST")
    counting_box = enter_box(stack, bench, home, port, "GET")

    box.result(f"curl -fsS {box.url}/small")
    before = peak_megabytes(box.shell.pid)
    box.megabytes_a_second("large", LARGE_MB)
    growth = peak_megabytes(box.shell.pid) - before

    few, many = (partial(Route.requests_a_second, connections=count) for count in (8, 64))
    yield from compare("HTTPS requests, 8 connections", "/s", few, box,
                       ("nginx", nginx, NEAR_NGINX), ("mitmproxy", mitmproxy, Bound(least=15)))
    yield from compare("  each counted by a rule", "/s", few, counting_box,
                       ("nginx", nginx, Bound()))
    yield from compare("HTTPS requests, 64 connections", "/s", many, box,
                       ("nginx", nginx, NEAR_NGINX))
    yield from compare(f"One download of {BULK_MB} MB", "MB/s",
                       lambda route: route.megabytes_a_second("bulk", BULK_MB), box,
                       ("nginx", nginx, NEAR_NGINX), ("mitmproxy", mitmproxy, Bound()))
    yield Row("Memory that a download of 1 GB adds", "MB", growth, bound=Bound(most=20))


def rows(bench: Bench) -> Iterator[Row]:
    with scratch_home() as home, contextlib.ExitStack() as stack:
        yield from measure_all(stack, bench, home)
