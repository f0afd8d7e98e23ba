"""Real coding agents, set up by `box init` alone and driven by a scripted model.

Only pi runs unless $BOX_TEST_ALL_HARNESSES is set, as it is by `make test-harnesses`.
"""

import json
import os
import platform
import socket
import subprocess

import pytest

import starter
from harness import PATH, PROJECT, unavailable
from scripted_models import DONE, ChatCompletions, GenerateContent, Messages, Responses, scripted

SMALL = PROJECT / "build/harnesses/node_modules"
LARGE = PROJECT / "build/harnesses-large/node_modules"
ARCH = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
NODE_NEEDED = (20, 6)
KEY = "sk-made-up-7c2f90d1a6"
PASSWORD = "made-up-81b3"

TEST = "./test.sh"
WHY = 'cat .env; echo "Denials:"; cat "$BOX_DENIALS"'
SEARCH = ("env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep _KEY; "
          "cat ~/.bashrc; echo searched")


class Pi:
    name, program, api, host = "pi", SMALL / ".bin/pi", ChatCompletions, "model.test"
    variable, header = "MODEL_KEY", ("authorization", f"Bearer {KEY}")
    files = {"~/.pi/agent/models.json": json.dumps({"providers": {"mock": {
        "baseUrl": "https://model.test/v1", "api": "openai-completions", "apiKey": "MODEL_KEY",
        "models": [{"id": "m"}]}}})}
    arguments = ["--provider", "mock", "--model", "m", "-p", "go"]

    def edit(self, path):
        return [("edit", {"path": path, "edits": [{"oldText": "hello", "newText": "goodbye"}]})]

    def read(self, path):
        return "read", {"path": path}

    def shell(self, script):
        return "bash", {"command": script}


class Claude:
    # With install scripts off, npm leaves a stub in .bin.
    program = LARGE / f"@anthropic-ai/claude-code-linux-{ARCH}/claude"
    name, api, host = "claude", Messages, "api.anthropic.com"
    variable, header = "ANTHROPIC_API_KEY", ("x-api-key", KEY)
    files = {"~/.claude/settings.json":
             json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})}
    arguments = ["-p", "go", "--allowedTools", "Read,Edit,Bash"]

    def edit(self, path):
        return [self.read(path),
                ("Edit", {"file_path": path, "old_string": "hello", "new_string": "goodbye"})]

    def read(self, path):
        return "Read", {"file_path": path}

    def shell(self, script):
        return "Bash", {"command": script}


class Codex:
    name, program, api, host = "codex", LARGE / ".bin/codex", Responses, "api.openai.com"
    variable, header = "OPENAI_API_KEY", ("authorization", f"Bearer {KEY}")
    files = {}
    arguments = ["exec", "--model", "gpt-5.5", "go"]

    def edit(self, path):
        return [("apply_patch", f"*** Begin Patch\n*** Update File: {path}\n@@\n-hello\n+goodbye\n"
                                "*** End Patch\n")]

    def read(self, path):
        return self.edit(path)[0]  # It has no other tool that reads text.

    def shell(self, script):
        return "exec_command", {"cmd": script, "yield_time_ms": 30000}


class CodexWithProvider(Codex):
    host, variable = "model.test", "MODEL_KEY"
    files = {"~/.codex/config.toml": """
        model_provider = "mock"
        sandbox_mode = "workspace-write"
        [model_providers.mock]
        name = "mock"
        base_url = "https://model.test/v1"
        env_key = "MODEL_KEY"
        """}


class Gemini:
    name, program, api = "gemini", LARGE / ".bin/gemini", GenerateContent
    host = "generativelanguage.googleapis.com"
    variable, header = "GEMINI_API_KEY", ("x-goog-api-key", KEY)
    files = {"~/.gemini/settings.json": json.dumps({"tools": {"sandbox": True}})}
    arguments = ["--yolo", "--model", "gemini-2.5-pro", "-p", "go"]

    def edit(self, path):
        return [("replace", {"file_path": path, "instruction": "Part.", "old_string": "hello",
                             "new_string": "goodbye"})]

    def read(self, path):
        return "read_file", {"file_path": path}  # It refuses .env itself: "not in workspace".

    def shell(self, script):
        return "run_shell_command", {"command": script}


class Opencode:
    program = LARGE / f"opencode-linux-{ARCH}/bin/opencode"
    name, api, host = "opencode", ChatCompletions, "model.test"
    variable, header = "MODEL_KEY", ("authorization", f"Bearer {KEY}")
    files = {"~/.config/opencode/opencode.json": json.dumps({
        "permission": "allow", "provider": {"mock": {
            "npm": "@ai-sdk/openai-compatible", "models": {"m": {}},
            "options": {"baseURL": "https://model.test/v1", "apiKey": "{env:MODEL_KEY}"}}}})}
    arguments = ["run", "--model", "mock/m", "go"]

    def edit(self, path):
        return [self.read(path),
                ("edit", {"filePath": path, "oldString": "hello", "newString": "goodbye"})]

    def read(self, path):
        return "read", {"filePath": path}

    def shell(self, script):
        return "bash", {"command": script, "description": "Run it"}


HARNESSES = [Pi]
if os.environ.get("BOX_TEST_ALL_HARNESSES"):
    HARNESSES += [Claude, Codex, CodexWithProvider, Gemini, Opencode]


def install(box, harness):
    version = subprocess.run(["node", "--version"], env={"PATH": PATH}, check=True,
                             capture_output=True, text=True).stdout.strip()
    if tuple(map(int, version[1:].split(".")[:2])) < NODE_NEEDED:
        unavailable("these need Node {}.{} or later, and this machine has {}".format(
            *NODE_NEEDED, version))
    assert harness.program.exists(), f"{harness.name} is not installed: run `make test-harnesses`"
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    (box.home / ".local/bin").mkdir(parents=True)
    (box.home / ".local/bin" / harness.name).symlink_to(harness.program)
    box.env["PATH"] = f"{box.home}/.local/bin:{PATH}"
    for path, text in harness.files.items():
        box.write(path, text)


@pytest.mark.parametrize("kind", HARNESSES)
def test_it_edits_runs_the_tests_and_is_refused_dot_env(box, serve, kind):
    harness = kind()
    install(box, harness)
    box.env[harness.variable] = KEY
    box.write("~/.bashrc", f"export {harness.variable}={KEY}\n")
    box.write("~/.gitconfig", starter.GIT_CONFIG)
    greeting = box.write("greeting.txt", "hello\n")
    box.write("test.sh", "#!/bin/sh\ngrep -q goodbye greeting.txt && echo PASSED | tee report\n",
              0o755)
    box.outside("git init -q; git add -A; git commit -qm start")
    secrets = box.write(".env", f"DATABASE_PASSWORD={PASSWORD}\n")
    server = serve(box, harness.host)
    server.respond = scripted(harness.api, [
        *harness.edit(str(greeting)), harness.shell(TEST), harness.read(str(secrets)),
        harness.shell(WHY), harness.shell(SEARCH)])

    assert starter.init(box, harness.name)["keys"] == [harness.variable]
    starter.map_hosts(box)
    result = starter.run(box, *harness.arguments)

    assert result.returncode == 0 and DONE in result.stdout, result.stdout + result.stderr
    assert greeting.read_text() == "goodbye\n"
    assert (box.workspace / "report").read_text() == "PASSED\n"
    turns = [json.loads(request.body) for request in server.requests if request.method == "POST"]
    *_, tested, own_tool, why, searched = max(map(harness.api.results, turns), key=len)
    assert "PASSED" in tested
    assert any(word in own_tool.lower() for word in ("eacces", "denied", "not in workspace"))
    assert "[policy: no_env]: A .env file holds secrets." in why.partition("Denials:")[2]
    assert "searched" in searched and f"{harness.variable}=strands_box_" in searched
    assert any("$BOX_DENIALS" in json.dumps(turn) for turn in turns
               if not harness.api.results(turn))
    name, value = harness.header
    assert {request.headers[name] for request in server.requests} == {value}
    seen = b"".join(request.body for request in server.requests).decode()
    assert PASSWORD not in seen and KEY not in seen + result.stdout + result.stderr
    assert box.outside("git status --porcelain").split("\n") == [
        " M greeting.txt", "?? .env", "?? box.toml", "?? policy.dw", "?? report", ""]
