"""MCP calls through a box, with policy and log on, beside the same calls made directly. The client
is the official SDK's, and the server is server-everything."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Iterator

from proxies import HOST, KEY, make_certificate
from table import Bench, Bound, Row, medians, scratch_home

BENCH = Path(__file__).resolve().parent
ROUNDS, SECONDS = 7, 1.0
COMMAND = ["mcp-server-everything", "stdio"]

# In a box, a call and its reply each pass through the broker, the monitor and the broker again.
# These make as many hand-offs, and do nothing else.
RELAYED = ["sh", "-c", f"cat | cat | cat | {' '.join(COMMAND)} | cat | cat | cat"]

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

    def calls_a_second(self, width: int) -> float:
        return float(self.ask(f"time {width} {SECONDS}"))

    def answer(self) -> str:
        if line := self.answers.readline():
            return line
        self.errors.seek(0)
        sys.exit(f"a peer ended without answering:\n{self.errors.read()}")


def enter_box(stack: contextlib.ExitStack, bench: Bench, env: dict[str, str], name: str,
              where: list[str], tables: str) -> Peer:
    home = Path(env["HOME"])
    config = home / f"{name}.toml"
    config.write_text(
        f'name = "mcp"\nbox_dir = {json.dumps(str(home / name))}\npolicy = "policy.dw"\n'
        f'isolation = "{bench.isolation}"\n'
        f"[agent]\ncommand = {json.dumps(['node', str(BENCH / 'mcp.js'), *where])}\n"
        f"workspace = {json.dumps(str(home / 'project'))}\n"
        f"[agent.env]\nPATH = {json.dumps(env['PATH'])}\n"
        f"NODE_PATH = {json.dumps(env['NODE_PATH'])}\n"
        f"[agent.filesystem]\nread = {json.dumps([str(BENCH), env['NODE_PATH']])}\n{tables}")
    client = Peer(stack, env, bench.box, "run", "--quiet", "--config", config)
    # The figures count only if the policy is in force.
    if "[policy: no_secrets]" not in client.ask("say secret"):
        sys.exit("the policy is not in force")
    return client


def compare(transport: str, bound: Bound, *peers: Peer) -> Iterator[Row]:
    """The peers are the box, the direct one, and perhaps the relayed one."""
    for width in (1, 16):
        ours, direct, *floor = medians([partial(peer.calls_a_second, width) for peer in peers],
                                       ROUNDS)
        yield Row(f"MCP calls, {transport}, {width} at a time", "/s", ours, "direct", direct, bound)
        for relayed in floor:
            yield Row("  through `cat` in the box's place", "/s", relayed, "direct", direct)


def over_stdio(bench: Bench, env: dict[str, str]) -> Iterator[Row]:
    tables = (f'[mcp.everything]\ntype = "stdio"\ncommand = {json.dumps(COMMAND)}\n'
              f"env = {{ PATH = {json.dumps(env['PATH'])} }}\n"
              f"filesystem = {{ read = [{json.dumps(env['NODE_PATH'])}] }}\n")
    with contextlib.ExitStack() as stack:
        yield from compare("stdio", Bound(least=0.7),
                           enter_box(stack, bench, env, "stdio", COMMAND, tables),
                           Peer(stack, env, "node", BENCH / "mcp.js", *COMMAND),
                           Peer(stack, env, "node", BENCH / "mcp.js", *RELAYED))


def over_http(bench: Bench, env: dict[str, str]) -> Iterator[Row]:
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
        ours = enter_box(stack, bench, env, "http", [f"https://{HOST}/events"], tables)
        yield from compare("HTTPS", Bound(), ours, direct)


def rows(bench: Bench) -> Iterator[Row]:
    modules = bench.build / "mcp/node_modules"
    node = Path(shutil.which("node") or sys.exit("node is not installed"))
    with scratch_home() as home:
        (home / "policy.dw").write_text(POLICY)
        env = {"HOME": str(home), "PATH": f"{modules}/.bin:{node.parent}:/usr/bin:/bin",
               "NODE_PATH": str(modules), "TOKEN": KEY}
        yield from over_stdio(bench, env)
        yield from over_http(bench, env)
