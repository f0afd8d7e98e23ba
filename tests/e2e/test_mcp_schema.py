"""`box policy generate-schema` lists the tools of each server, with no agent and no history."""

import json
import subprocess

import pytest

from harness import BOX, PATIENCE
from standin import Handler, Reply
from test_mcp_launch import add_server

KEY = "made-up-key-0123456789"

# Two pages of tools, from a server of one era. It serves over stdio and over HTTP.
ANSWER = '''
def answer(message, era):
    method, params = message["method"], message.get("params", {})
    modern = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") == "2026-07-28"
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if modern != (era == "modern") or (era == "toolless" and method == "tools/list"):
        return {**reply, "error": {"code": -32601, "message": "not here"}}
    if method == "initialize":
        return {**reply, "result": {"protocolVersion": "2025-06-18"}}
    name, more = ("second", {}) if params.get("cursor") == "p2" else ("first", {"nextCursor": "p2"})
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}},
              "required": ["amount"]}
    return {**reply, "result": {"tools": [{"name": name, "inputSchema": schema}], **more}}
'''
SERVER = f'''#!/usr/bin/env python3
import json, sys
{ANSWER}
print(json.dumps({{"jsonrpc": "2.0", "id": 1, "method": "roots/list"}}), flush=True)
for message in map(json.loads, sys.stdin):
    if "id" in message and "method" in message:
        print(json.dumps(answer(message, sys.argv[1])), flush=True)
'''


def command(box, *arguments):
    return subprocess.run([BOX, "policy", *arguments], env=box.env, cwd=box.home, text=True,
                          capture_output=True, timeout=PATIENCE)


def generate(box):
    box.policy = "this does not parse"
    (box.root / "tmp").mkdir()
    box.env["TMPDIR"] = str(box.root / "tmp")
    box.save()
    return command(box, "generate-schema", "--config", box.config, "--output-dir", "out/schemas")


def assert_generates(box, space):
    result = generate(box)
    assert (result.returncode, result.stderr) == (0, "")
    assert not box.dir.exists() and not list((box.root / "tmp").iterdir())
    for tool, field, status in [("first", "amount", 0), ("second", "amount", 0),
                                ("third", "amount", 2), ("first", "amuont", 2)]:
        rule = box.write("rule.dw", f'forbid (principal, action == {space}::Action::"{tool}", '
                                    f"resource) when {{ context.input.{field} > 5 }};")
        assert command(box, "validate", rule, "--policy-schema", "out/schemas/actions.cedarschema",
                       "--event-schema", "out/schemas/events.dwschema").returncode == status


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_stdio_server_is_listed(box, era):
    add_server(box, "9-notes", era, text=SERVER)
    add_server(box, "prompts", "toolless", text=SERVER)
    assert_generates(box, "_9_notes")


@pytest.mark.parametrize("era, events", [("legacy", True), ("modern", False)])
def test_an_http_server_is_listed_with_its_secret(box, serve, monkeypatch, era, events):
    def end_headers(handler):
        handler.send_header("Mcp-Session-Id", "s1")
        plain_end(handler)

    def respond(request):
        message = json.loads(request.body)
        if request.path != "/":
            return Reply(status=404)
        if "id" not in message:
            return Reply(status=202, body=b"")
        reply = server_code["answer"](message, era)
        text = f"data: {json.dumps(reply)}\n\n" if events else json.dumps(reply)
        return Reply(status=400 if "error" in reply else 200, body=text.encode(),
                     content_type="text/event-stream" if events else "application/json")

    plain_end, server_code = Handler.end_headers, {}
    exec(ANSWER, server_code)
    if era == "legacy":
        monkeypatch.setattr(Handler, "end_headers", end_headers)
    server = serve(box, "mcp.test")
    server.respond = respond
    box.env["TOKEN"] = KEY
    box.tables = ('[mcp.far]\ntype = "http"\ndestinations = ["mcp.test"]\n'
                  'secret.ref = "env://TOKEN"\nonly = ["agent"]')
    assert_generates(box, "far")
    headers = server.requests[-1].headers
    assert headers["authorization"] == f"Bearer {KEY}"
    assert [headers.get(name) for name in ("mcp-protocol-version", "mcp-session-id", "mcp-method")
            ] == {"legacy": ["2025-06-18", "s1", None],
                  "modern": ["2026-07-28", None, "tools/list"]}[era]


def test_a_server_is_confined_and_one_that_fails_is_named(box, serve):
    private = box.write("~/diary", "text")
    add_server(box, "good", "legacy", text=SERVER)
    add_server(box, "bad", text=f"#!/bin/sh\ncat {private} >&2")
    serve(box, "mcp.test").respond = lambda request: Reply(status=401, body=b"log in")
    box.tables += '[mcp.far]\ntype = "http"\ndestinations = ["mcp.test/v1"]'
    result = generate(box)
    assert result.returncode == 1 and not (box.home / "out").exists()
    assert "cannot list the tools of [mcp.bad]" in result.stderr and "good" not in result.stderr
    assert "at https://mcp.test/v1, initialize failed: status 401: log in" in result.stderr
    left = {file.name: file for file in (box.root / "tmp").rglob("*") if file.is_file()}
    assert left.keys() == {"good.log", "bad.log"} and str(left["bad.log"]) in result.stderr
    assert "No such file" in left["bad.log"].read_text()


def test_with_no_server_the_schemas_are_the_boxs_own(box):
    assert command(box, "generate-schema", "--config", "box.toml").returncode == 2
    assert generate(box).returncode == 0
    assert '"mcp:call"' in (box.home / "out/schemas/actions.cedarschema").read_text()


def test_with_no_server_it_says_so(box):
    result = generate(box)
    assert result.returncode == 0 and "no MCP server" in result.stderr
    assert "fs:read" in (box.home / "out/schemas/actions.cedarschema").read_text()
