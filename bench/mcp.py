#!/usr/bin/python3
"""Measures MCP calls through a box, with policy and log on, beside the same calls made directly.

    bench/mcp.py BOX NODE_MODULES

The client is the official SDK's, and the server is server-everything. Exits 1 if a figure misses
its bound.
"""

import argparse
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from proxies import HOST, KEY, make_certificate

BENCH = Path(__file__).resolve().parent
ROUNDS, SECONDS, STDIO_BOUND = 5, 1.5, 0.7
COMMAND = ["mcp-server-everything", "stdio"]

POLICY = """\
permit (principal, action, resource);

@id("rate_limit")
forbid (principal, action == Box::Action::"mcp:call", resource)
when { context.input.method == "tools/call" }
when temporal {
  count_within(1h, Box::Action::"mcp:call"::response{ input.method: "tools/call" }) >= 100000000
};

@id("no_secrets")
forbid (principal, action == everything::Action::"echo", resource)
when { context.input.message like "*secret*" };
"""


class Peer:
    """A program that answers each line with a line."""

    def __init__(self, stack: contextlib.ExitStack, env: dict[str, str], *command: object) -> None:
        self.errors = stack.enter_context(tempfile.TemporaryFile("w+"))
        process = stack.enter_context(subprocess.Popen(
            list(map(str, command)), env=env, cwd=env["HOME"], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=self.errors))
        assert process.stdin and process.stdout
        self.orders, self.answers = process.stdin, process.stdout

    def ask(self, order: str) -> str:
        print(order, file=self.orders, flush=True)
        return self.answer()

    def answer(self) -> str:
        if line := self.answers.readline():
            return line
        self.errors.seek(0)
        sys.exit(f"a peer ended without answering:\n{self.errors.read()}")


def enter_box(stack: contextlib.ExitStack, binary: Path, env: dict[str, str], name: str,
              where: list[str], tables: str) -> Peer:
    home = Path(env["HOME"])
    config = home / f"{name}.toml"
    config.write_text(
        f'name = "mcp"\nbox_dir = {json.dumps(str(home / name))}\npolicy = "policy.dw"\n'
        f"[agent]\ncommand = {json.dumps(['node', str(BENCH / 'mcp.js'), *where])}\n"
        f"workspace = {json.dumps(str(home / 'project'))}\n"
        f"[agent.env]\nPATH = {json.dumps(env['PATH'])}\n"
        f"NODE_PATH = {json.dumps(env['NODE_PATH'])}\n"
        f"[agent.filesystem]\nread = {json.dumps([str(BENCH), env['NODE_PATH']])}\n{tables}")
    client = Peer(stack, env, binary, "run", "--quiet", "--config", config)
    # The figures count only if the policy is in force.
    if "[policy: no_secrets]" not in client.ask("say secret"):
        sys.exit("the policy is not in force")
    return client


def compare(transport: str, ours: Peer, direct: Peer, bound: float) -> bool:
    """Prints a row for each width. A bound of 0 is none."""
    met = True
    for width in (1, 16):
        # The first round lets the JavaScript be compiled.
        rounds = [[float(client.ask(f"time {width} {SECONDS}")) for client in (ours, direct)]
                  for _ in range(1 + ROUNDS)][1:]
        own, other = (statistics.median(column) for column in zip(*rounds))
        verdict = f"{bound:7.1f}x{'' if own >= bound * other else '  MISSED'}" if bound else ""
        title = f"MCP calls/s, {transport}, {width} at a time"
        print(f"{title:42}{own:8.0f}{other:8.0f}{own / other:7.2f}x{verdict}", flush=True)
        met &= own >= bound * other
    return met


def over_stdio(binary: Path, env: dict[str, str]) -> bool:
    tables = (f'[mcp.everything]\ntype = "stdio"\ncommand = {json.dumps(COMMAND)}\n'
              f"env = {{ PATH = {json.dumps(env['PATH'])} }}\n"
              f"filesystem = {{ read = [{json.dumps(env['NODE_PATH'])}] }}\n")
    with contextlib.ExitStack() as stack:
        met = compare("stdio", enter_box(stack, binary, env, "stdio", COMMAND, tables),
                      Peer(stack, env, "node", BENCH / "mcp.js", *COMMAND), STDIO_BOUND)
    return met


def over_http(binary: Path, env: dict[str, str]) -> None:
    home = Path(env["HOME"])
    make_certificate(home)
    with contextlib.ExitStack() as stack:
        server = Peer(stack, env, "node", BENCH.parent / "tests/e2e/mcp_peers/servers.js", "https",
                      home / "cert.pem", home / "key.pem")
        address = f"127.0.0.1:{int(server.answer())}"
        tables = (f'[gateway]\nca_files = ["cert.pem"]\nhosts = {{ "{HOST}" = "{address}" }}\n'
                  f'[mcp.everything]\ntype = "http"\ndestinations = ["{HOST}"]\n'
                  'secret.ref = "env://TOKEN"\n')
        direct = Peer(stack, {**env, "NODE_EXTRA_CA_CERTS": str(home / "cert.pem")}, "node",
                      BENCH / "mcp.js", f"https://{address}/events")
        ours = enter_box(stack, binary, env, "http", [f"https://{HOST}/events"], tables)
        compare("HTTPS", ours, direct, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("box", type=Path, help="the binary")
    parser.add_argument("modules", type=Path, help="the node_modules that holds the MCP packages")
    options = parser.parse_args()
    binary, modules = options.box.resolve(), options.modules.resolve()
    node = Path(shutil.which("node") or sys.exit("node is not installed"))
    # Not /tmp, which may be held in memory: the journal belongs on a disk.
    with tempfile.TemporaryDirectory(prefix="box-bench-", dir="/var/tmp") as directory:
        home = Path(directory).resolve()
        (home / "project").mkdir()
        (home / "policy.dw").write_text(POLICY)
        env = {"HOME": str(home), "PATH": f"{modules}/.bin:{node.parent}:/usr/bin:/bin",
               "NODE_PATH": str(modules), "TOKEN": KEY}
        print(f"{'':42}{'box':>8}{'direct':>8}{'ratio':>8}{'bound':>8}")
        met = over_stdio(binary, env)
        over_http(binary, env)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
