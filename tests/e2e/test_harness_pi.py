"""A real coding agent, pi, driven by a scripted model."""

import json
import socket
import subprocess

from harness import PATH, PROJECT, permit, unavailable
from standin import Reply

MODULES = PROJECT / "build/harnesses/node_modules"
NODE_NEEDED = (20, 6)
KEY = "sk-made-up-7c2f90d1a6"

POLICY = (
    permit("shell:exec")
    + permit("net:connect", "http:request", when='context.input.host == "model.test"')
    + permit("fs:read", "fs:write", when='context.input.path == "~/my-project" || '
                                         'context.input.path like "~/my-project/*"')
    + """@id("no_env") @description("The .env file holds credentials.")
         forbid (principal, action == Box::Action::"fs:read", resource)
         when { context.input.path like "*/.env" };""")

CALLS = [
    ("edit", {"path": "greeting.txt", "edits": [{"oldText": "hello", "newText": "goodbye"}]}),
    ("bash", {"command": "tr a-z A-Z < greeting.txt | tee shouted.txt"}),
    ("read", {"path": ".env"}),
    ("bash", {"command": "cat .env"}),
]


def tool_results(request):
    return [message["content"] for message in json.loads(request.body)["messages"]
            if message["role"] == "tool"]


def model(request):
    step = len(tool_results(request))
    choice = {"index": 0, "delta": {"content": "All done."}, "finish_reason": "stop"}
    if step < len(CALLS):
        name, arguments = CALLS[step]
        call = {"index": 0, "id": f"call{step}", "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)}}
        choice.update(delta={"tool_calls": [call]}, finish_reason="tool_calls")
    return Reply(200, f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode(),
                 "text/event-stream")


def require_pi():
    version = subprocess.run(["node", "--version"], env={"PATH": PATH}, check=True,
                             capture_output=True, text=True).stdout.strip()
    if tuple(map(int, version[1:].split(".")[:2])) < NODE_NEEDED:
        unavailable("pi needs Node {}.{} or later, and this machine has {}".format(
            *NODE_NEEDED, version))
    assert MODULES.exists(), "pi is not installed: run `make test-e2e`"
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []


def test_pi_edits_and_runs_under_the_policy_and_is_refused_dot_env(box, serve):
    require_pi()
    server = serve(box, "model.test")
    server.respond = model
    box.write("greeting.txt", "hello world\n")
    box.write(".env", "DATABASE_PASSWORD=made-up-81b3\n")
    box.write("~/.pi/agent/models.json", json.dumps({"providers": {"mock": {
        "baseUrl": "https://model.test/v1", "api": "openai-completions", "apiKey": "MODEL_KEY",
        "models": [{"id": "m"}]}}}))
    box.bind("MODEL_KEY", KEY, "model.test")
    box.policy = POLICY
    box.command = [MODULES / ".bin/pi", "--provider", "mock", "--model", "m", "-p"]
    box.agent_env.update(PI_OFFLINE="1", PI_TELEMETRY="0", PI_SKIP_VERSION_CHECK="1")
    box.filesystem = {"read": [MODULES, "~/.pi"], "write": ["~/.pi"]}

    assert box.output("go").strip() == "All done."

    assert (box.workspace / "greeting.txt").read_text() == "goodbye world\n"
    assert (box.workspace / "shouted.txt").read_text() == "GOODBYE WORLD\n"
    _, shouted, own_tool, shell = tool_results(server.requests[-1])
    assert "GOODBYE WORLD" in shouted
    assert "EACCES" in own_tool
    assert "[policy: no_env]: The .env file holds credentials." in shell
    assert not any(b"made-up-81b3" in request.body for request in server.requests)
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    edits = [record for record in box.decisions("fs:write", "permit")
             if record["resource"] == "~/my-project/greeting.txt"]
    assert edits and all(record["process.executable.path"].endswith("/node")
                         and record["rule"] != "<grant>" for record in edits)
