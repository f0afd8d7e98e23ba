"""A box at ten times the usual files, processes, rules, connections and events, beside the usual.

Elapsed time, the processor time of box's own processes and their peak memory may each grow as fast
as the work does, and a quarter more for noise.
"""

import asyncio
import contextlib
import json
import resource
import shlex
import shutil
import ssl
import statistics
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import proxies
from proxies import HOST, KEY
from shells import PATH, Shell, box_processes, peak_megabytes, shell
from table import Bench, Bound, Row, scratch_home

FACTOR, NOISE, ROUNDS = 10, 0.25, 3
FILES_PER_FOLDER, EVENT_FILES, DECISIONS, REQUESTS_EACH = 100, 5000, 10_000, 20

# Every read and launch enters the history, and stays in its window.
POLICY = """\
permit (principal, action, resource);

@id("keep_what_was_read")
forbid (principal, action == Box::Action::"fs:delete", resource)
when temporal {
  formerly within 24h Box::Action::"fs:read"::response{ input.path: context.input.path }
};

@id("customer_data")
forbid (principal, action in [Box::Action::"net:connect", Box::Action::"http:request"], resource)
when temporal {
  formerly within 24h Box::Action::"fs:read"::response{ input.path like "~/customers/*" }
};
"""

BUDGET = """
forbid (principal, action == Box::Action::"ACTION", resource)
when temporal {
  (count for (t: Timepoint). where (formerly within 24h (
    Box::Action::"ACTION"::response{} && tp(t)))) > 100000000
};
"""
POLICY += BUDGET.replace("ACTION", "fs:read") + BUDGET.replace("ACTION", "shell:exec")

# What follows `forbid` on reads: a pattern, a test that no index covers, and two that look back.
RULES = [
    'when { context.input.path like "~/project/closed@/*" }',
    'unless { context.input.path != "~/project/closed@" }',
    'when temporal { formerly within 1h'
    ' Box::Action::"fs:read"::response{ input.path like "~/project/secret@/*" } }',
    'when temporal { (count for (t: Timepoint). where (formerly within 1h ('
    ' Box::Action::"fs:read"::response{ input.path like "*@" } && tp(t)))) > 100000000 }',
]

READ = """\
import os, sys
count, files, per_folder = map(int, sys.argv[1:])
for n in range(count):
    fd = os.open(f"tree/{n % files // per_folder}/{n % files}", os.O_RDONLY)
    os.read(fd, 1)
    os.close(fd)
"""

# Every process is alive from before the first begins its work until the last has finished. Ten work
# at a time: with hundreds, the kernel's own walk of the calls that await an answer is what grows.
CROWD = """\
import subprocess, sys
work = "echo; read _; for n in 1 2 3 4; do " + ": < tree/0/0; " * 10 + "env true; done; echo; cat"
crowd = []
for _ in range(int(sys.argv[1])):
    crowd.append(subprocess.Popen(["env", "sh", "-ec", work], stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, bufsize=0))
    assert crowd[-1].stdout.read(1)
for first in range(0, len(crowd), 10):
    for each in crowd[first:first + 10]:
        each.stdin.write(b"\\n")
    assert all(each.stdout.read(1) for each in crowd[first:first + 10])
for each in crowd:
    each.stdin.close()
    assert each.wait() == 0
"""

# The open that waits for a reader holds a permit, which each decision of the rename must suppose.
RENAME = """\
import os, threading, time
os.mkfifo("fifo")
writer = threading.Thread(target=lambda: open("fifo", "w").close())
writer.start()
time.sleep(0.01)
os.rename("moving", "moved")
open("fifo").close()
writer.join()
"""

CLIENTS = """\
import os, socket, ssl, sys
host, count, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
tls = ssl.create_default_context()
socket.setdefaulttimeout(300)
links = [tls.wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
         for _ in range(count)]
request = f"GET / HTTP/1.1\\r\\nHost: {host}\\r\\nAuthorization: Bearer {os.environ['TOKEN']}"
for _ in range(rounds):
    for link in links:
        link.sendall(request.encode() + b"\\r\\n\\r\\n")
    for link in links:
        assert link.recv(4096).startswith(b"HTTP/1.1 204")
"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def processor_seconds(box: Shell) -> float:
    """By the clocks that clock_getcpuclockid(3) gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in box_processes(box.pid))


def cost_of(box: Shell, program: str, *arguments: object) -> Cost:
    before = processor_seconds(box)
    seconds = box.run(shlex.join(["python3", "-ISc", program, *map(str, arguments)]))
    return Cost(seconds, processor_seconds(box) - before, peak_megabytes(box.pid))


def expect_refusal(box: Shell, command: str, rule: str) -> None:
    """The figures count only if the policy is in force."""
    box.run(f"! {{ {command}; }} 2>&- && grep -qF '[policy: {rule}]' \"$BOX_DENIALS\"")


@contextlib.contextmanager
def gathering_server(home: Path, count: int) -> Iterator[int]:
    """Answers nothing until it has `count` requests, so that many connections are open to it."""
    waiting: list[asyncio.StreamWriter] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while KEY.encode() in await reader.readuntil(b"\r\n\r\n"):
                waiting.append(writer)
                if len(waiting) == count:
                    while waiting:
                        waiting.pop().write(b"HTTP/1.1 204 No Content\r\n\r\n")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "both.pem")
    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls, backlog=count))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()


class Trials(NamedTuple):
    bench: Bench
    home: Path

    @contextlib.contextmanager
    def box(self, policy: str = POLICY, port: int = 1) -> Iterator[Shell]:
        """With no history."""
        with tempfile.TemporaryDirectory(dir=self.home) as state:
            (self.home / "policy.dw").write_text(policy)
            (self.home / "box.toml").write_text(
                f'name = "scale"\nbox_dir = {json.dumps(state)}\npolicy = "policy.dw"\n'
                f'isolation = "{self.bench.isolation}"\n[agent]\ncommand = ["bash"]\n'
                f'workspace = {json.dumps(str(self.home / "project"))}\n'
                f'[agent.env]\nPATH = "{PATH}"\n'
                f'[gateway]\nca_files = ["cert.pem"]\nhosts = {{ "{HOST}" = "127.0.0.1:{port}" }}\n'
                f'[egress.api]\ndestinations = ["{HOST}"]\nsecret.ref = "env://TOKEN"\n')
            with shell(self.home, "env", f"TOKEN={KEY}", str(self.bench.box), "run", "--quiet",
                       "--config", str(self.home / "box.toml")) as inside:
                inside.run(":")
                yield inside

    def make_files(self, count: int) -> None:
        for n in range(count):
            file = self.home / f"project/tree/{n // FILES_PER_FOLDER}/{n}"
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()

    def reads(self, count: int, files: int, policy: str = POLICY) -> Cost:
        self.make_files(files)
        with self.box(policy) as box:
            cost = cost_of(box, READ, count, files, FILES_PER_FOLDER)
            expect_refusal(box, "rm tree/0/0", "keep_what_was_read")
        return cost

    def files(self, count: int) -> Cost:
        return self.reads(count, count)

    def events(self, count: int) -> Cost:
        """An open is two events: the request and its response."""
        return self.reads(count // 2, EVENT_FILES)

    def renamed(self, count: int) -> Cost:
        project = self.home / "project"
        (project / "moving").mkdir()
        for n in range(count):
            (project / f"moving/{n}").touch()
        with self.box() as box:
            cost = cost_of(box, RENAME)
        shutil.rmtree(project / "moved")
        (project / "fifo").unlink()
        return cost

    def processes(self, count: int) -> Cost:
        self.make_files(1)
        with self.box() as box:
            cost = cost_of(box, CROWD, count)
            expect_refusal(box, "rm tree/0/0", "keep_what_was_read")
        return cost

    def loading(self, count: int) -> Cost:
        policy = with_rules(count)
        start = time.perf_counter()
        with self.box(policy) as box:
            cost = Cost(time.perf_counter() - start, processor_seconds(box),
                        peak_megabytes(box.pid))
            (self.home / f"project/closed{count - 3}").touch()
            expect_refusal(box, f"cat closed{count - 3}", f"rule{count - 3}")
        return cost

    def deciding(self, count: int) -> Cost:
        return self.reads(DECISIONS, EVENT_FILES, with_rules(count))

    def connections(self, count: int, policy: str = POLICY) -> Cost:
        with gathering_server(self.home, count) as port, self.box(policy, port) as box:
            return cost_of(box, CLIENTS, HOST, count, REQUESTS_EACH)

    def counted(self, count: int) -> Cost:
        return self.connections(count, POLICY + BUDGET.replace("ACTION", "http:request"))


def with_rules(count: int) -> str:
    return POLICY + "".join(
        f'@id("rule{n}") forbid (principal, action == Box::Action::"fs:read", resource)\n'
        f'{RULES[n % len(RULES)].replace("@", str(n))};\n' for n in range(count))


def rows(bench: Bench) -> Iterator[Row]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with scratch_home() as home:
        proxies.make_certificate(home)
        trials = Trials(bench, home)
        cases: list[tuple[str, int, Callable[[int], Cost]]] = [
            ("files read", 10_000, trials.files),
            ("files in a rename", 1000, trials.renamed),
            ("processes alive", 50, trials.processes),
            ("rules, loading", 100, trials.loading),
            ("rules, deciding", 100, trials.deciding),
            ("connections", 100, trials.connections),
            ("connections under a limit", 100, trials.counted),
            ("events", 100_000, trials.events),
        ]
        for work, usual, measure in cases:
            pairs = [(measure(usual * FACTOR), measure(usual)) for _ in range(ROUNDS)]
            for i, (name, unit, scale) in enumerate(
                    [("elapsed", "ms", 1e3), ("processor", "ms", 1e3), ("memory", "MB", 1)]):
                large, small = (statistics.median(cost[i] for cost in side) * scale
                                for side in zip(*pairs))
                yield Row(f"{usual * FACTOR:,} {work}: {name}", unit, large, f"{usual:,}", small,
                          Bound(most=FACTOR * (1 + NOISE)))
