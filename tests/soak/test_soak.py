"""One box does every kind of work for ten minutes, and none of its own processes may grow.

`make soak` runs this, with the rigs of tests/e2e. It needs Linux 6.2, where /proc gives the number
of a process's descriptors to one that may not list them.
"""

import json
import os
import re
import select
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

import conftest
import wire
from fault_rig import KEY, children, name_of
from harness import PATIENCE, PERMIT_ALL, budget, forbid
from mcp_rig import Clerk, forbid_tool
from test_tools import add_script

authority, box, serve = conftest.authority, conftest.box, conftest.serve

SECONDS = float(os.environ.get("BOX_TEST_SOAK_SECONDS", 600))
SAMPLES, WARM_UP, COMPARED = 40, 10, 10

# The least of the last COMPARED samples may exceed the most of the first by this much.
ALLOWANCE = {"memory KiB": 256, "descriptors": 0, "threads": 0, "processes": 0}


def repeated(action, field):
    return (f'formerly within 10s Box::Action::"{action}"::response'
            f"{{ input.{field}: context.input.{field} }}")


POLICY = (PERMIT_ALL
          + forbid("env", "fs:read", 'context.input.path like "*/.env"')
          + forbid("no_ln", "shell:exec", 'context.input.program == "ln"')
          + forbid("admin", "http:request", 'context.input.path like "/admin/*"')
          + forbid("other", "net:connect", 'context.input.host == "other.test"')
          + forbid_tool("no_wipe", "wipe") + forbid_tool("no_bank_wipe", "wipe", space="bank")
          + forbid("just_read", "fs:write", 'context.input.path like "*/notes/*" && '
                   'context.input.operation == Box::FsWriteOperation::"write_content"',
                   temporal=repeated("fs:read", "path"))
          + forbid("resent", "http:request", 'context.input.path like "/kept*"',
                   temporal=repeated("http:request", "path"))
          + forbid("customers", "net:connect", temporal="formerly within 10s Box::Action::"
                   '"fs:read"::response{ input.path like "~/customers/*" }')
          + "".join(budget(f"rate{n}", action, 10**6, window="5s") for n, action in enumerate(
              ["fs:read", "fs:write", "shell:exec", "shell:spawn", "http:request", "mcp:call"])))

MAKEFILE = "main: main.o $(patsubst %,part%.o,0 1 2 3 4 5 6 7)\n"


def write_program(box):
    box.write("program/Makefile", MAKEFILE)
    calls = [f"part{n}()" for n in range(8)]
    for n, call in enumerate(calls):
        box.write(f"program/part{n}.c", f"#include <stdlib.h>\nint {call} {{ return abs(N); }}\n")
    box.write("program/main.c", f"#include <stdio.h>\nint {', '.join(calls)};\n"
              f'int main(void) {{ printf("%d\\n", {" + ".join(calls)}); }}\n')


class Api:
    """one.test speaks HTTP/1.1 and two.test HTTP/2. Each answers a request with its path."""

    def __init__(self, box):
        self.servers, self.answered = [], Counter()
        for host, version in (("one.test", wire.H1), ("two.test", wire.H2)):
            self.servers.append(wire.Server(version, box.authority.server_context([host])))
            box.hosts[host] = self.servers[-1].address
        box.bind("API_KEY", KEY, "one.test", "two.test")

    def answer(self):
        for server in self.servers:
            for request in [request for request in server.requests if request.ending]:
                assert request.fields["authorization"] == f"Bearer {KEY}"
                request.reply(request.fields[":path"].encode())
                self.answered[request.fields[":path"].split("/")[1]] += 1
                server.requests.remove(request)
            for link in [link for link in server.links if link.ending]:
                link.close()
                server.links.remove(link)


def tree(pid):
    return [pid] + [below for child in children(pid) for below in tree(child)]


def own_processes(monitor):
    """Names them. Those of the server that stays connected are started by a thread of its own."""
    def label(pid):
        name = Path(f"/proc/{pid}/comm").read_text().strip().removeprefix("box-")
        owner = "agent's" if pid in agents else "server's"
        return "monitor" if pid == monitor else name if name == "gateway" else f"{owner} {name}"

    agents = [pid for child in children(monitor, monitor) for pid in tree(child)]
    return {label(pid): pid for pid in tree(monitor)
            if pid == monitor or name_of(pid).startswith("box-")}


def measure(pid):
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    return {"memory KiB": sum(int(status[key]) for key in ("RssAnon", "RssShmem", "VmSwap")),
            "descriptors": os.stat(f"/proc/{pid}/fd").st_size, "threads": int(status["Threads"])}


def work(running, api, seconds):
    """Returns, once the agent is at rest, how often it has done each job so far."""
    print(seconds, file=running.stdin, flush=True)
    end = time.monotonic() + seconds
    wire.until(lambda: api.answer() or time.monotonic() > end)
    wire.until(lambda: api.answer() or select.select([running.stdout], [], [], 0)[0])
    return json.loads(running.stdout.readline() or "null")


def judge(samples):
    """Prints the table, and gives the figures that have grown."""
    grown = []
    print(f"\n{'':32}{'at first':>10}{'after warm-up':>18}{'at the end':>18}")
    for (process, figure), values in samples.items():
        early, late = values[WARM_UP:][:COMPARED], values[-COMPARED:]
        grew = min(late) > max(early) + ALLOWANCE[figure]
        ranges = "".join(f"{min(part)} to {max(part)}".rjust(18) for part in (early, late))
        print(f"{process:18}{figure:14}{values[0]:10}{ranges}{'  GREW' if grew else ''}")
        grown += [(process, figure, values)] * grew
    return grown


def test_nothing_grows(box, serve):
    assert os.stat("/proc/self/fd").st_size, "the soak needs Linux 6.2"
    api = Api(box)
    shop, bank = Clerk(box, serve, "stdio"), Clerk(box, serve, "events", "bank")
    stamps = box.write("stamps", "")
    add_script(box, "stamp", 'echo "$1" >> stamps && echo "stamped $1"',
               read=[box.workspace], write=[box.workspace])
    write_program(box)
    box.write(".env", "")
    (box.workspace / "notes").mkdir()
    box.write("agent.py", Path(__file__).with_name("agent.py").read_text())
    box.policy, box.command = POLICY, ["/usr/bin/python3", "agent.py"]
    box.save()

    samples, log, own = defaultdict(list), box.root / "stderr", None
    with open(log, "w") as errors, subprocess.Popen(
            box.argv(), env=box.env, cwd=box.home, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=errors, start_new_session=True) as running:
        try:
            for _ in range(SAMPLES):
                done = work(running, api, SECONDS / SAMPLES)
                assert done, log.read_text()[-3000:]
                own = own or own_processes(running.pid)
                for process, pid in own.items():
                    for figure, value in measure(pid).items():
                        samples[process, figure].append(value)
                samples["the whole box", "processes"].append(len(tree(running.pid)))
            running.stdin.close()
            assert running.wait(PATIENCE) == 0
        finally:
            running.kill()
            wire.close_all()

    grown = judge(samples)
    print(f"In {SECONDS:.0f} s:", ", ".join(f"{count:,} {job}" for job, count in done.items()))
    assert own.keys() >= {"monitor", "gateway", "agent's init", "server's init", "server's broker"}
    assert min(done.values()) >= SAMPLES
    assert api.answered == {job: count * (2 if job.startswith("new") else 1)
                            for job, count in done.items() if job.startswith(("new", "kept"))}
    assert stamps.read_text().split() == [str(n + 1) for n in range(done["tools"])]
    assert [name for name, _ in shop.calls() + bank.calls()] == ["pay"] * (
        done["local calls"] + done["reconnections"] + done["remote calls"])
    assert not re.search("box: (error|warning)", log.read_text())
    assert box.operate("log", "verify").returncode == 0
    assert not grown
