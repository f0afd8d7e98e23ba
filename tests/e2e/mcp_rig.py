"""MCP servers for a box, and agents in it that a test steers one message at a time."""

import contextlib
import itertools
import json
import select
import subprocess

import pytest

from harness import PATH, PATIENCE, PROJECT
from mcp_peers import clerk
from standin import Reply

PROGRAMS = PROJECT / "tests/e2e/mcp_peers"
DENIED = -32001

both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])
every_transport = pytest.mark.parametrize("transport", ["stdio", "http", "events"])


def tool(name, required=(), description="Does a thing.", **properties):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind
                  for key, kind in properties.items()}
    return {"name": name, "description": description, "inputSchema": {
        "type": "object", "properties": properties, "required": list(required)}}


# Paying "nobody" gives a result with isError, and paying "broken" a JSON-RPC error.
PAY = tool("pay", ["amount"], amount="integer", to="string")
TOOLS = [PAY, tool("note", text="string"), tool("wipe"), tool("say"), tool("crash")]


def forbid_tool(rule, name, when="true", space="shop"):
    return (f'@id("{rule}") forbid (principal, action == {space}::Action::"{name}", resource)'
            f" when {{ {when} }};\n")


def declare_stdio(box, name, command, read=(), write=(), env=None):
    """The program is to be in ~/servers, which is not on the agent's PATH."""
    box.env["PATH"] = f"{box.home}/servers:{PATH}"
    env = {"PATH": box.env["PATH"], **(env or {})}
    box.tables += (
        f'[mcp."{name}"]\ntype = "stdio"\ncommand = {json.dumps(command, default=str)}\n'
        f'[mcp."{name}".env]\n' + "".join(f'{key} = "{value}"\n' for key, value in env.items())
        + f'[mcp."{name}".filesystem]\nread = {json.dumps([*read, *write], default=str)}\n'
        f"write = {json.dumps(list(write), default=str)}\n")


def declare_http(box, name, host, extra=""):
    box.tables += f'[mcp."{name}"]\ntype = "http"\ndestinations = ["{host}"]\n{extra}\n'


class Clerk:
    """Declares clerk.py as a server, over "stdio", "http" (JSON replies) or "events"."""

    def __init__(self, box, serve, transport, name="shop", tools=TOOLS):
        self.desk = box.write(f"~/desks/{name}/received", "").parent
        self.transport = transport
        self.offer(tools)
        if transport == "stdio":
            self.where = [f"{name}-server"]
            box.write(f"~/servers/{name}-server", (PROGRAMS / "clerk.py").read_text(), 0o755)
            declare_stdio(box, name, [*self.where, self.desk], write=[self.desk])
        else:
            self.where = f"{name}.test"
            self.http = serve(box, self.where)
            self.http.respond = self.respond
            declare_http(box, name, self.where)

    def respond(self, request):
        clerk.keep(self.desk, request.body)
        lines = clerk.answer(self.desk, request.body)
        if self.transport == "events" and json.loads(request.body).keys() >= {"id", "method"}:
            return Reply(200, b"".join(b"data: %s\n\n" % line for line in lines),
                         "text/event-stream")
        return Reply(200 if lines else 202, b"".join(lines))

    def offer(self, tools, page=100):
        (self.desk / "tools.json").write_text(json.dumps({"tools": tools, "page": page}))

    @contextlib.contextmanager
    def holding(self):
        (self.desk / "hold").touch()
        try:
            yield
        finally:
            (self.desk / "hold").unlink(missing_ok=True)

    def received(self):
        return [bytes.fromhex(line)
                for line in (self.desk / "received").read_text().split("\n")[:-1]]

    def calls(self):
        """The name and arguments of each tool call that has reached it."""
        return [(message["params"]["name"], message["params"].get("arguments"))
                for message in map(json.loads, self.received())
                if message.get("method") == "tools/call"]


class Agent:
    """A running wire.py or client.js. After the `with`, `stderr` is what it printed."""

    def __init__(self, command, env, directory):
        self.log = directory / "stderr"
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(command, env=env, cwd=directory, text=True, stderr=log,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                            start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if failure:
                print(self.stderr)
                self.process.terminate()
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert failure or self.process.returncode == 0, self.stderr

    @property
    def stderr(self):
        return self.log.read_text()

    def order(self, *words):
        print(json.dumps(words, default=str), file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "gave up waiting"
        line = self.process.stdout.readline()
        assert line, "the agent has ended"
        return json.loads(line)

    def run(self, script):
        return self.order("run", script)

    def link(self, server, listed=True):
        link = Link(self, server.where)
        if listed:
            link.tools()
        return link


def start(box, *command):
    box.command = command
    box.save()
    return Agent(box.argv(), box.env, box.root)


def wire_agent(box):
    return start(box, "python3", "-c", (PROGRAMS / "wire.py").read_text())


class Link:
    """One connection of wire.py. `status` is the HTTP status of the last thing received."""

    def __init__(self, agent, where):
        self.agent, self.number = agent, agent.order("connect", where)
        self.ids = itertools.count(1)
        self.status = None

    def send_bytes(self, data, headers=None):
        self.agent.order("send", self.number, data.decode("latin-1"), headers or {})

    def receive_bytes(self):
        """None if the connection has ended."""
        piece = self.agent.order("receive", self.number)
        self.status = piece and piece.get("status")
        return piece and piece["text"].encode("latin-1")

    def send(self, method, **params):
        number = next(self.ids)
        self.send_bytes(clerk.frame(id=number, method=method, params=params))
        return number

    def receive(self):
        message = json.loads(self.receive_bytes())
        denied = message.get("error", {}).get("code") == DENIED
        assert self.status in (None, 403 if denied else 200), message
        return message

    def request(self, method, **params):
        number = self.send(method, **params)
        reply = self.receive()
        assert reply["id"] == number, reply
        return reply

    def send_call(self, name, **arguments):
        return self.send("tools/call", name=name, arguments=arguments)

    def call(self, name, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)

    def cancel(self, number):
        self.send_bytes(clerk.frame(method="notifications/cancelled", params={"requestId": number}))

    def pages(self):
        pages, params = [], {}
        while True:
            reply = self.request("tools/list", **params)
            assert "result" in reply, reply
            pages.append([entry["name"] for entry in reply["result"]["tools"]])
            if "nextCursor" not in reply["result"]:
                return pages
            params = {"cursor": reply["result"]["nextCursor"]}

    def tools(self):
        return sum(self.pages(), [])

    def close(self):
        return self.agent.order("close", self.number)


def done(reply):
    return "result" in reply and not reply["result"].get("isError")


def denial(reply):
    assert reply.get("error", {}).get("code") == DENIED, reply
    return reply["error"]["message"]
