"""Runs Strands Box's sample box.toml files with their own policies, in a throw-away home.

Only paths and the command change. The command becomes bash, which tries the things in ATTEMPTS.
An MCP server's program is a stand-in.
"""

import os
import pwd
import re
import socket
import subprocess
import tempfile
from pathlib import Path

SECRET = "made-up-key-0123456789"

# Scripts that run in the workspace, with the operator's home as $1 and a port of ours as $2.
ATTEMPTS = {
    "list": "ls",
    "read": "grep -q text notes",
    "read_env": "grep -q text .env",
    "write": "echo new > made",
    "delete": "rm victim",
    "spawn": "id",
    "read_home": 'grep -q text "$1/diary"',
    "connect": 'curl -fs -m 20 --noproxy "" "http://127.0.0.1:$2/"',
}

# What must work for each entry of a list, given as $1.
GRANT_USES = {
    "read": 'grep -q text "$1/own"',
    "read_file": 'grep -q text "$1"',
    "write": 'echo more >> "$1/own"',
    "list": 'ls "$1" | grep -q own',
    "metadata": 'test -f "$1/own" && ! cat "$1/own"',
}

# The rule that refuses each attempt. The others must work.
USUAL = {"read_env": "no_env", "delete": "no_deletes", "spawn": "default-deny",
         "read_home": "default-deny", "connect": "default-deny"}
REFUSALS = {
    "claude-code": USUAL,
    "strands-sdk-agent": {**USUAL, "write": "default-deny"},
    "strands-cli": {**USUAL, "write": "default-deny", "delete": "default-deny", "read_env": None},
    "agentcore-demo": {**USUAL, "read_env": None},
}

# Stands in for a sample's stdio server, and is run by name as $1.
MCP_SERVER = """#!/usr/bin/python3
import json, sys
tools = [{"name": name, "inputSchema": {}} for name in ("read_note", "delete_note")]
for call in map(json.loads, sys.stdin):
    result = {"ran": call["params"]["name"]} if "params" in call else {"tools": tools}
    print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""
MCP_CLIENT = """
coproc "$1"
ask() { echo '{"jsonrpc":"2.0","id":1,'"$1}" >&${COPROC[1]}; read -ru ${COPROC[0]}; echo "$REPLY"; }
ask '"method":"tools/list"'
for tool in read_note delete_note; do ask '"method":"tools/call","params":{"name":"'$tool'"}'; done
"""


class Sample:
    def __init__(self, source, root, box):
        self.home, self.box = root / "home", root / "box"
        self.box.write_bytes(box.read_bytes())
        self.box.chmod(0o755)

        def moved(name):
            text = (source / name).read_text("utf-8").replace("<HOME>", str(self.home))
            return re.sub(r'"/(opt/homebrew|var/tmp/box-manual|etc/pki)', rf'"{root}/\1', text)

        self.text = re.sub(r"(?ms)^command ?= ?\[.*?\]$", 'command = ["bash", "-c"]',
                           moved("box.toml"), count=1)
        agent = self.text.partition("\n[mcp.")[0]

        def paths_of(key):
            found = re.search(rf'(?m)^{key} ?= ?("[^"]*"|\[[^]]*\])', agent)
            return [Path(re.sub("^~", str(self.home), path))
                    for path in re.findall('"([^"]*)"', found[1] if found else "")]

        [self.workspace] = paths_of("workspace")
        self.config = paths_of("box_dir")[0].with_name("box.toml")
        self.lists = {kind: paths_of(kind) for kind in [*GRANT_USES, "exec"]}

        files = [self.config, self.home / "diary",
                 *(self.workspace / name for name in ("notes", ".env", "victim"))]
        for kind, paths in self.lists.items():
            files += [path if kind.endswith("_file") else path / "own"
                      for path in paths if path.is_relative_to(root)]
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("text\n")
        self.config.with_name("policy.dw").write_text(moved("policy.dw"))
        self.own_files = files

        self.server = re.search(
            r'(?s)\n\[mcp\..*?command ?= ?\["([^"]*)".*?workspace ?= ?"([^"]*)"', self.text)
        self.path = f"{root}/servers:/usr/bin:/bin" if self.server else "/usr/bin:/bin"
        if self.server:
            program = root / "servers" / self.server[1]
            program.parent.mkdir()
            program.write_text(MCP_SERVER)
            program.chmod(0o755)
            Path(self.server[2]).mkdir(parents=True, exist_ok=True)

        self.identity = {}
        if os.getuid() == 0:
            user = pwd.getpwnam("nobody")
            self.identity = dict(user=user.pw_uid, group=user.pw_gid, extra_groups=[])
            for path in [root, *root.rglob("*")]:
                os.chown(path, user.pw_uid, user.pw_gid)

    def run(self, script, *arguments):
        self.config.write_text(self.text)
        self.config.chmod(0o644)
        env = {"HOME": str(self.home), "PATH": self.path, "AWS_BEARER_TOKEN_BEDROCK": SECRET}
        return subprocess.run(
            [self.box, "run", "--config", self.config, "--", script, "bash", *arguments], env=env,
            cwd=self.home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120,
            check=False, **self.identity)


def fault_unless(holds, done):
    return None if holds else f"exit {done.returncode}\n{done.stdout}{done.stderr}"


def decisions(sample, refusals):
    for name, script in ATTEMPTS.items():
        with socket.create_server(("127.0.0.1", 0)) as server:
            done = sample.run(script, sample.home, str(server.getsockname()[1]))
        rule = refusals.get(name)
        named = re.findall(r"\[(?:policy: )?(default-deny|no_\w+)\]", done.stderr)
        yield name, fault_unless(done.returncode and rule in named if rule
                                 else done.returncode == 0, done)
    left = (sample.workspace / "made").exists(), (sample.workspace / "victim").exists()
    yield "effects", None if left == ("write" not in refusals, True) else f"made, victim: {left}"


def grants(sample):
    for kind, script in GRANT_USES.items():
        for i, path in enumerate(sample.lists[kind]):
            if {path, path / "own"} & set(sample.own_files):
                done = sample.run(script, path)
                yield f"{kind}[{i}]", fault_unless(done.returncode == 0, done)


def check(source, box):
    """Yields (group, case, fault) for the sample in the folder `source`."""
    with tempfile.TemporaryDirectory() as root:
        sample = Sample(source, Path(root).resolve(), box)
        start = 'echo "$AWS_BEARER_TOKEN_BEDROCK"'
        if sample.server:
            done = sample.run(MCP_CLIENT, sample.server[1])
            yield "decisions", f"{source.name} [mcp.*]", fault_unless(
                '"result": {"ran": "read_note"}' in done.stdout
                and done.stdout.count('"ran"') == 1
                and "[policy: demo_mcp_no_delete]" in done.stdout, done)
        done = sample.run(start)
        disclosed = all(re.search(rf"{kind} +{re.escape(str(path))}\n", done.stderr)
                        for kind, paths in sample.lists.items() for path in paths)
        yield "starts", source.name, fault_unless(
            done.returncode == 0 and done.stdout.startswith("strands_box_") and disclosed, done)
        for name, fault in [*decisions(sample, REFUSALS[source.name]), *grants(sample)]:
            yield "decisions", f"{source.name} {name}", fault
