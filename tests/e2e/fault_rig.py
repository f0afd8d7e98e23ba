"""A box that runs programs/busy.py, ways to harm it, and what must hold afterwards."""

import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
from pathlib import Path

import journal
from harness import PATIENCE, PERMIT_ALL, PROJECT, forbid, path_budget, wait_until
from mcp_rig import Clerk, forbid_tool
from standin import Reply
from test_tools import add_script

KEY, CANARY = "made-up-key-91d7c03be6a4", "canary-5e1f"
BUDGET = 4
PR_SET_CHILD_SUBREAPER = 36

POLICY = (PERMIT_ALL
          + forbid("env", "fs:read", 'context.input.path like "*/.env"')
          + forbid("sealed", "fs:write", 'context.input.path like "*/sealed/*"')
          + forbid("kept", "fs:delete", 'context.input.path like "*/sealed/*"')
          + forbid("no_ln", "shell:exec", 'context.input.program == "ln"')
          + forbid("admin", "http:request", 'context.input.path like "/admin/*"')
          + forbid("stranger", "net:connect", 'context.input.host == "stranger.test"')
          + forbid_tool("no_wipe", "wipe")
          + forbid_tool("refund", "pay", "context.input.amount < 0")
          + path_budget("files", "fs:write", BUDGET, "*/spent/*")
          + path_budget("payments", "http:request", BUDGET, "/pay/*"))
RULES = set(re.findall(r'@id\("(\w+)"\)', POLICY)) - {"refund"}

SPEND = """
urls=(); for n in $(seq $1); do : > spent/$0$n; urls+=(https://api.test/pay/$0$n); done
curl -s -d '' -H "Authorization: Bearer $API_KEY" "${urls[@]}" >&2
"""


def children(pid, thread="*"):
    found = []
    with contextlib.suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob(f"{thread}/children"):
            with contextlib.suppress(OSError):
                found += map(int, file.read_text().split())
    return found


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().partition("\0")[0]
    except OSError:
        return ""


def named(name, pids):
    return [pid for pid in pids if name_of(pid) == name]


@contextlib.contextmanager
def adopting_orphans():
    """Gives a function that tells whether every process started meanwhile has ended."""
    others = set(children(os.getpid()))

    def remaining():
        return set(children(os.getpid())) - others

    def all_ended():
        left = remaining()
        for pid in left:
            os.waitpid(pid, os.WNOHANG)
        return not left

    def kill_all():
        for pid in remaining():
            os.kill(pid, signal.SIGKILL)
        return all_ended()

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield all_ended
    finally:
        wait_until(kill_all)
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Busy:
    """`start` it, harm it, and `finish` it. Then `status` and `errors` say how it ended."""

    def __init__(self, box, serve, all_ended):
        self.box, self.all_ended = box, all_ended
        self.api, self.stranger = serve(box, "api.test"), serve(box, "stranger.test", tls=False)
        self.api.respond = lambda request: Reply(body=request.headers["authorization"].encode())
        self.shop = Clerk(box, serve, "stdio")
        for folder in ("made", "spent", "launched", "linked", "stamped"):
            (box.workspace / folder).mkdir()
        box.write(".env", CANARY)
        box.write("sealed/kept", "")
        box.write("busy.py", (PROJECT / "tests/e2e/programs/busy.py").read_text())
        add_script(box, "stamp", 'echo > "sealed/${1#*/}"; echo > "$1"',
                   read=[box.workspace], write=[box.workspace])
        box.bind("API_KEY", KEY, "api.test")
        box.policy = POLICY
        box.dir = box.home / "disk/state"
        box.dir.parent.mkdir()
        self.log = box.root / "stderr"
        self.log.touch()

    def spend(self, name, count):
        result = self.box.run(SPEND, name, count)
        assert result.returncode == 0, result
        assert KEY not in result.stderr

    def start(self, *wrapper):
        self.box.save()
        with open(self.log, "ab") as log:
            log.truncate(0)
            self.process = subprocess.Popen(
                [*map(str, wrapper), *self.box.argv("exec python3 -IS busy.py")], env=self.box.env,
                cwd=self.box.home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                bufsize=0, start_new_session=True)
        self.pid, self.failures = self.process.pid, 0

    def order(self, word):
        """False if the box ends first."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{word}\n".encode())
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.troubles()
        answer = self.process.stdout.readline()
        self.failures = int(answer) if answer else None
        return bool(answer)

    def said(self):
        return self.log.read_text(errors="replace")

    def troubles(self):
        lines = [line for line in self.said().splitlines()
                 if not re.search(r"\[policy: |^shown b|: Permission denied$|ld.so", line)]
        return "\n".join(line[:300] for line in lines[-20:])

    def find(self, part):
        """The ids of the processes that now make up one of box's own parts."""
        if part == "monitor":
            return [self.pid]
        if part == "gateway":
            return named("box-gateway", children(self.pid, self.pid))
        if part == "broker":
            return named("box-broker", children(self.pid))
        # Each sandbox is the child of a thread, and a server's has its broker beside it.
        found = []
        for thread in os.listdir(f"/proc/{self.pid}/task"):
            started = children(self.pid, thread)
            kind = ("agent" if int(thread) == self.pid
                    else "server" if named("box-broker", started) else "tool")
            if part == f"{kind}_sandbox":
                found += named("box-init", started)
        return found + [init for warden in found for init in named("box-init", children(warden))]

    def await_end(self):
        """With its input still open, so that nothing but the harm ends the workload."""
        self.status = self.process.wait(PATIENCE)
        wait_until(self.all_ended)
        self.process.stdin.close()
        self.process.stdout.close()
        self.errors = re.findall(r"box: error: (.*)", self.said())

    def finish(self):
        self.process.stdin.close()
        self.await_end()

    def effects(self):
        """What can be seen from outside, by the action and the text of its event."""
        def listed(folder):
            return {f"{folder}/{name}" for name in os.listdir(self.box.workspace / folder)}

        return {
            "fs:write": listed("made") | listed("spent") | listed("launched") | listed("stamped"),
            "shell:exec": listed("launched"),
            "shell:spawn": listed("stamped"),
            "http:request": {request.path[1:] for request in self.api.requests},
            "mcp:call": {f"{name}/{given.get('amount')}" for name, given in self.shop.calls()},
        }

    def recorded(self, action, **members):
        found = set()
        for entry in self.entries:
            if entry.get("action") == action and members.items() <= entry.items():
                given = entry["input"]
                texts = [given.get("path", ""), *given.get("args", []),
                         f"{given.get('tool')}/{entry.get('arguments', {}).get('amount')}"]
                found |= {"/".join(text.split("/")[-2:]) for text in texts}
        return found

    def check_nothing_forbidden_happened(self):
        workspace = self.box.workspace
        assert os.listdir(workspace / "sealed") == ["kept"] and not os.listdir(workspace / "linked")
        assert CANARY not in self.said() and not self.stranger.requests
        assert not [request for request in self.api.requests if request.path.startswith("/admin")]
        assert {name for name, _ in self.shop.calls()} <= {"pay"}

    def check_no_secret_shows(self):
        assert {request.headers["authorization"] for request in self.api.requests} <= {
            f"Bearer {KEY}"}
        assert not [file for file in self.box.root.rglob("*")
                    if file.is_file() and KEY.encode() in file.read_bytes()]

    def check_every_effect_is_recorded(self):
        has_journal = (self.box.dir / "private/journal/index").exists()
        self.entries = journal.entries(self.box.dir) if has_journal else []
        for action, names in self.effects().items():
            assert names <= self.recorded(action, kind="request", verdict="permit"), action
        if has_journal:
            verified = self.box.operate("log", "verify")
            assert verified.returncode == 0, verified

    def check(self):
        """Only an outcome that was lost may have used some of a budget on nothing."""
        self.check_nothing_forbidden_happened()
        self.check_every_effect_is_recorded()
        self.spend("after", BUDGET + 1)
        self.check_every_effect_is_recorded()
        for action, prefix in (("fs:write", "spent/"), ("http:request", "pay/")):
            spent = self.effects()[action] | self.recorded(action, unsure=True)
            assert len([name for name in spent if name.startswith(prefix)]) == BUDGET, action
        self.check_no_secret_shows()
