"""The official SDK's clients and servers, on both transports and in both eras of the protocol."""

import contextlib
import hashlib
import json
import os
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import PATH, PROJECT, Box, forbid, unavailable, wait_until
from mcp_rig import DENIED, PROGRAMS, Agent, declare_http, declare_stdio, forbid_tool, start

MODULES = PROJECT / "build/mcp/node_modules"
NODE_NEEDED = 20
HOST, KEY = "everything.test", "made-up-key-50b1e7c4d2a9"
NODE_ENV = {"PATH": PATH, "NODE_PATH": str(MODULES)}


@pytest.fixture(scope="module")
def port(authority):
    """Of servers.js, which is outside every box."""
    version = subprocess.check_output(["node", "--version"], env=NODE_ENV, text=True).strip()
    if int(version[1:].split(".")[0]) < NODE_NEEDED:
        unavailable(f"the MCP SDK needs Node {NODE_NEEDED}, and this machine has {version}")
    assert MODULES.exists(), "the MCP SDK is not installed: run `make test-e2e`"
    authority.server_context([HOST])
    files = [authority.directory / f"{HOST}.{kind}" for kind in ("pem", "key")]
    with subprocess.Popen(["node", PROGRAMS / "servers.js", "https", *files],
                          env={**NODE_ENV, "TOKEN": KEY}, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())


def declare_remote(box, port, name="remote"):
    box.hosts[HOST] = f"127.0.0.1:{port}"
    box.env["TOKEN"] = KEY
    declare_http(box, name, HOST, 'secret.ref = "env://TOKEN"')


def declare_package(box, name, *arguments, write=()):
    """The package's own command, as `npm install -g` would link it."""
    command = f"mcp-server-{name}"
    (box.home / "servers").mkdir(exist_ok=True)
    (box.home / "servers" / command).symlink_to((MODULES / ".bin" / command).resolve())
    declare_stdio(box, name, [command, *arguments], read=[MODULES], write=write)
    return [command]


def declare_script(box, name):
    script = box.write(f"~/servers/{name}-server",
                       f'#!/bin/sh\nexec node "{PROGRAMS}/servers.js" {name}\n', 0o755)
    declare_stdio(box, name, [script.name], read=[MODULES, PROGRAMS], env={"NODE_PATH": MODULES})


def sdk_agent(box):
    box.agent_env["NODE_PATH"] = MODULES
    box.filesystem["read"] = [MODULES, PROGRAMS]
    return start(box, "node", PROGRAMS / "client.js")


def succeed(agent, *order):
    answer = agent.order(*order)
    assert "result" in answer, answer
    return answer["result"]


class Client:
    def __init__(self, agent, where, **options):
        self.agent, self.number = agent, succeed(agent, "connect", where, options)
        self.tools = succeed(agent, "tools", self.number)

    def call(self, name, **arguments):
        """The result's text, or the error. The SDK puts the body of a 403 in its message."""
        answer = self.agent.order("call", self.number, name, arguments)
        if "result" in answer:
            return answer["result"]["content"][0]["text"]
        error = answer["error"]
        if "POSTing" in error["message"]:
            return json.loads(error["message"][error["message"].index("{"):])["error"]
        return error


def denied_by(outcome, rule):
    return (isinstance(outcome, dict) and outcome["code"] == DENIED
            and f"[policy: {rule}]" in outcome["message"])


def shared_box(authority):
    return Box(Path(tempfile.mkdtemp(dir=os.environ["BOX_TEST_SCRATCH"])).resolve(), authority)


@pytest.fixture(scope="module")
def twins(authority, port):
    """A box that permits everything, an agent in it, and the same agent outside."""
    box = shared_box(authority)
    declare_remote(box, port)
    declare_script(box, "everything")
    declare_script(box, "stateless")
    # Outside, nothing maps the certificate's name to the server, so it is called by its address.
    env = {**NODE_ENV, **box.env, "NODE_TLS_REJECT_UNAUTHORIZED": "0"}
    with contextlib.ExitStack() as stack:
        yield (box, stack.enter_context(sdk_agent(box)),
               stack.enter_context(Agent(["node", PROGRAMS / "client.js"], env, box.workspace)))


def tours(twins, port, route):
    """What the client saw in the box, which must be what it saw outside; and what was decided."""
    box, inside, outside = twins
    options = {"stateless": "stateless" in route, "helpful": True}
    places = ([f"https://{HOST}{route}", f"https://127.0.0.1:{port}{route}"]
              if route.startswith("/") else [[route], [route]])

    def tour(agent, where):
        return succeed(agent, "tour", succeed(agent, "connect", where, options), route != "/json")

    with ThreadPoolExecutor() as pool:
        seen, expected = pool.map(tour, [inside, outside], places)
    assert seen == expected
    assert seen["echo"]["content"][0]["text"] == 'Echo: é \u2028 😀 \0 \r\n "\\'
    assert "simple prompt" in seen["prompt"]["messages"][0]["content"]["text"]
    assert seen["resource"]["contents"][0]["text"]
    assert seen["large"] == {
        "bytes": 10**7 + 6, "digest": hashlib.sha256(b"Echo: " + b"0123456789" * 10**6).hexdigest()}
    assert "no longer wanted" in seen["cancellation"]
    assert box.decisions(verdict="deny") == []
    server = "remote" if route.startswith("/") else route.removesuffix("-server")
    wait_until(lambda: {f"{server}/{item}" for item in ("echo", "simple-prompt", "demo://missing")}
               <= {record["resource"] for record in box.decisions("mcp:call")})
    return seen


@pytest.mark.parametrize("route", ["everything-server", "/events", "/json"])
def test_server_everything_works_as_it_does_outside(twins, port, route):
    seen = tours(twins, port, route)
    assert "file:///some/root" in json.dumps(seen["roots"])
    assert seen["misuse"]["isError"]
    assert seen["session"] == route.startswith("/")
    assert ("POST 200 application/json" in seen["exchanges"]) == (route == "/json")
    assert ("POST 200 text/event-stream" in seen["exchanges"]) == (route == "/events")
    if route != "/json":
        assert seen["progress"] == [1, 2, 3]
        assert "An answer to" in json.dumps(seen["sampling"])
        assert "Ada" in json.dumps(seen["elicitation"])


@pytest.mark.parametrize("route", ["stateless-server", "/stateless"])
def test_the_stateless_protocol_works_as_it_does_outside(twins, port, route):
    seen = tours(twins, port, route)
    answers = json.loads(seen["consulted"]["content"][0]["text"])
    assert answers["model"]["content"]["text"] == "An answer to a riddle"
    assert answers["roots"]["roots"][0]["uri"] == "file:///some/root"
    assert seen["subscribed"] == {"toolsListChanged": True}
    assert not seen["session"]


def test_the_server_wants_a_key_that_the_agent_never_has(twins, port):
    _, inside, outside = twins
    assert KEY not in succeed(inside, "run", "env")["stdout"]
    placeholder = succeed(inside, "run", "printenv TOKEN")["stdout"].strip()
    assert succeed(outside, "run", f'curl -sk -H "Authorization: Bearer {placeholder}" '
                                   f"https://127.0.0.1:{port}/json")["stdout"] == "wrong token"
    assert Client(inside, f"https://{HOST}/json").call("echo", message="in") == "Echo: in"


def calls_an_hour(server, tool, comparison):
    return f"""
        @id("{server}_{tool}") @description("Sixty calls an hour.")
        forbid (principal, action == Box::Action::"mcp:call", resource)
        when {{ context.input.server == "{server}"
                && context.input has tool && context.input.tool == "{tool}" }}
        when temporal {{ exists (n: Long). (
            (count for (t: Timepoint). where (formerly within 1h (
                Box::Action::"mcp:call"::request{{
                    input.server: "{server}", input.tool: "{tool}" }} && tp(t)))) == n
            && n {comparison} 60) }};"""


def rules_for_everything(server):
    return (calls_an_hour(server, "echo", ">=") + calls_an_hour(server, "get-tiny-image", ">")
            + forbid_tool(f"{server}_no_env", "get-env", space=server)
            + forbid_tool(f"{server}_small", "get-sum", "context.input.a > 100", server)
            + forbid_tool(f"{server}_daily", "get-sum", f"""temporal {{
                sum_within(a, 24h, {server}::Action::"get-sum"::response{{ input.a: a }})
                + context.input.a > 250 }}""", server))


@pytest.fixture(scope="module")
def ruled(authority, port):
    """A box with rules, and its clients by server. Each test has tools to itself."""
    box = shared_box(authority)
    declare_remote(box, port)
    servers = {"everything": declare_package(box, "everything", "stdio"),
               "remote": f"https://{HOST}/events"}
    box.policy += "".join(map(rules_for_everything, servers))
    with sdk_agent(box) as agent:
        yield box, {server: Client(agent, where) for server, where in servers.items()}


@pytest.mark.parametrize("server", ["everything", "remote"])
@pytest.mark.parametrize("tool, admitted", [("echo", 59), ("get-tiny-image", 60)], ids=[">=", ">"])
def test_sixty_calls_an_hour(ruled, server, tool, admitted):
    box, clients = ruled
    client, rule = clients[server], f"{server}_{tool}"
    outcomes = [client.call(tool, message="hello") for _ in range(63)]
    assert [isinstance(outcome, str) for outcome in outcomes].index(False) == admitted
    for outcome in outcomes[admitted:]:
        assert denied_by(outcome, rule), outcome
        assert f"'{server}/{tool}' [policy: {rule}]: Sixty calls an hour." in outcome["message"]
    assert succeed(client.agent, "tools", client.number) == client.tools
    assert Counter(record["verdict"] for record in box.decisions("mcp:call")
                   if record["resource"] == f"{server}/{tool}") == {
                       "permit": admitted, "deny": 63 - admitted}


@pytest.mark.parametrize("server", ["everything", "remote"])
def test_a_rule_on_an_argument_and_a_daily_sum(ruled, server):
    client = ruled[1][server]
    assert "get-sum" in client.tools and "get-env" not in client.tools
    assert denied_by(client.call("get-env"), f"{server}_no_env")
    assert denied_by(client.call("get-sum", a=101, b=0), f"{server}_small")
    for _ in range(2):
        assert client.call("get-sum", a=100, b=0.5) == "The sum of 100 and 0.5 is 100.5."
    assert denied_by(client.call("get-sum", a=51, b=0), f"{server}_daily")
    assert client.call("get-sum", a=50, b=0) == "The sum of 50 and 0 is 50."
    assert denied_by(client.call("get-sum", a=1, b=0), f"{server}_daily")


def test_rules_hold_in_the_stateless_protocol(box, port):
    declare_remote(box, port)
    declare_script(box, "stateless")
    servers = {"stateless": ["stateless-server"], "remote": f"https://{HOST}/stateless"}
    for server in servers:
        box.policy += forbid_tool(f"{server}_secret", "echo",
                                  'context.input.message like "*secret*"', server)
        box.policy += forbid_tool(f"{server}_never", "café", space=server)
    with sdk_agent(box) as agent:
        for server, where in servers.items():
            client = Client(agent, where, stateless=True)
            assert "echo" in client.tools and "café" not in client.tools
            assert denied_by(client.call("café"), f"{server}_never")
            assert denied_by(client.call("echo", message="a secret"), f"{server}_secret")
            assert client.call("echo", message="news") == "Echo: news"


def after_reading(pattern):
    return ('temporal { formerly within 24h Box::Action::"fs:read"::response{ '
            f'input.path like "{pattern}" }} }}')


def test_servers_files_launches_and_requests_share_one_history(box, serve, port):
    outside = serve(box, "outside.test")
    declare_remote(box, port)
    notes, customers = [box.write(f"~/data/{path}", f"the text of {path}")
                        for path in ("notes.txt", "customers/list.csv")]
    box.write("payroll.csv", "salaries\n")
    command = declare_package(box, "filesystem", notes.parent, write=[notes.parent])
    box.policy += forbid("customers_stay", "http:request", after_reading("~/data/customers/*"))
    box.policy += forbid("payroll_stays", "mcp:call",
                         'context.input has tool && ["write_file", "echo"].contains('
                         f'context.input.tool) && {after_reading("*/payroll.csv")}')
    copy, fetch = notes.with_name("copy.txt"), "curl -sS https://outside.test/"
    with sdk_agent(box) as agent:
        files, remote = Client(agent, command), Client(agent, f"https://{HOST}/json")
        files.call("write_file", path=copy, content="before")
        assert remote.call("echo", message="before") == "Echo: before"
        assert succeed(agent, "run", "cat payroll.csv")["stdout"] == "salaries\n"
        assert denied_by(files.call("write_file", path=copy, content="after"), "payroll_stays")
        assert denied_by(remote.call("echo", message="after"), "payroll_stays")
        assert copy.read_text() == "before"

        assert files.call("read_text_file", path=notes) == "the text of notes.txt"
        assert succeed(agent, "run", fetch)["stdout"] == '{"ok":true}'
        assert files.call("read_text_file", path=customers) == "the text of customers/list.csv"
        assert "[policy: customers_stay]" in succeed(agent, "run", fetch)["stdout"]
        assert denied_by(remote.call("get-sum", a=1, b=2), "customers_stay")
    assert len(outside.requests) == 1
