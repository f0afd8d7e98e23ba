#!/usr/bin/python3
"""Runs the end-to-end tests as an ordinary user, in a network namespace with only loopback.

    tests/e2e/run.py                                  every test, in every mode
    tests/e2e/run.py [--within docker|ubuntu] PYTEST_ARGUMENT...

With --within, every box runs under that wrapper (programs/within.c), and so without namespaces.
$BOX names the binary (default build/box). Started as root, it runs the tests as `nobody`, from a
copy that this user can read. $BOX_TEST_JOBS is how many files run at once.
"""

import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
ROOT = os.getuid() == 0
REPORTS_BYTES = 16 << 20  # As in tests/sanitized/reports.c.

# These start first, so that no core is left to finish one alone.
LONGEST = [f"test_{name}.py" for name in """
    real_work mcp_launch gateway_strain streaming mcp_sdk mcp_gates durability capture differential
    default_deny limits launches files gateway aws history_rules http2 examples mcp_faults
""".split()]

# Under this wrapper a box gets half way into its namespaces before it falls back. From there on it
# is the same mode, so a few tests of each part will do.
WITHIN_UBUNTU = """
    test_init.py::test_the_files_load_without_a_warning_and_are_trusted
    test_init.py::test_the_key_goes_to_the_configured_endpoint
    test_lifetime.py::test_every_process_ends_with_the_box
    test_lifetime.py::test_the_workload_has_no_privileges_and_no_stray_descriptor
    test_files.py::test_permitted_operations_give_the_kernels_own_results
    test_default_deny.py::test_without_a_permit_no_file_is_read_or_changed
    test_launches.py::test_a_forbidden_program_is_refused_on_every_route
    test_tools.py::test_a_tool_reads_what_the_agent_cannot_and_its_reads_are_history
    test_tools.py::test_a_tools_requests_go_through_the_gateway
    test_mcp_launch.py::test_a_server_has_its_own_files_and_its_own_secrets
    test_default_deny.py::test_without_a_permit_nothing_is_reached
    test_default_deny.py::test_the_gateway_is_the_only_way_out
    test_capture.py::test_servers_inside_need_no_set_up_on_any_port_or_name
    test_history_rules.py::test_the_demo_plays_through
""".split()

Result = namedtuple("Result", "name within failed counts exceptions cpu")


class Stage:
    """What the runs share: the project as the tests see it, and the programs built for them."""

    def __init__(self):
        self.project = PROJECT
        self.binary = Path(os.environ.get("BOX", PROJECT / "build/box")).resolve()
        found = re.search(rb"__([at]san)_init", self.binary.read_bytes())
        self.sanitizer = found[1].decode() if found else ""
        # Not under /tmp, which a box replaces: most real homes are elsewhere.
        self.dir = Path(tempfile.mkdtemp(prefix="box-e2e-",
                                         dir="/var/cache" if ROOT else self.binary.parent))

    def prepare(self):
        self.dir.chmod(0o755)
        if ROOT:
            self.copy_project()
        self.shared = self.make_dir()
        for name in ("launcher", "within"):
            subprocess.run(["cc", "-O1", "-static", "-D_GNU_SOURCE", "-o", self.dir / name,
                            PROJECT / f"tests/e2e/programs/{name}.c"], check=True)

    def copy_project(self):
        copy = self.dir / "project"
        for part in ("tests", "examples", "docs", "skills", "packaging", "src", "fuzz", "bench"):
            shutil.copytree(PROJECT / part, copy / part)
        (copy / "build").mkdir()
        shutil.copy(self.binary, copy / "build/box")
        for file in ("README.md", "LICENSE", "CMakeLists.txt"):
            shutil.copy(PROJECT / file, copy)
        subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
        for name in ("harnesses", "harnesses-large", "mcp"):
            if (packages := PROJECT / "build" / name).exists():
                flags = "-al" if packages.stat().st_dev == self.dir.stat().st_dev else "-a"
                subprocess.run(["cp", flags, packages, copy / "build"], check=True)
        self.project, self.binary = copy, copy / "build/box"

    def make_dir(self):
        path = Path(tempfile.mkdtemp(dir=self.dir))
        if ROOT:
            user = pwd.getpwnam("nobody")
            os.chown(path, user.pw_uid, user.pw_gid)
        return path

    def binary_with_reports(self):
        """A sanitized box reports to a file beside itself, so each run has a name of its own."""
        binary = self.make_dir() / "box"
        os.link(self.binary, binary)
        with binary.with_name("reports").open("wb") as reports:
            reports.truncate(REPORTS_BYTES)
            os.chown(reports.fileno(), binary.parent.stat().st_uid, -1)
        return binary

    def start_pytest(self, arguments, within, env=(), **options):
        scratch, launcher = self.make_dir(), self.make_dir() / "box"
        os.link(self.dir / "launcher", launcher)
        binary = self.binary_with_reports() if self.sanitizer else self.binary
        words = [self.dir / "within", within, binary] if within else [binary]
        launcher.with_name("line").write_text("".join(f"{word}\0" for word in words))
        env = dict(env, PATH="/usr/local/bin:/usr/bin:/bin", HOME=scratch, LANG="C.UTF-8",
                   BOX=launcher, BOX_TEST_BINARY=binary, BOX_TEST_WITHIN=within,
                   BOX_TEST_SCRATCH=scratch, BOX_TEST_SHARED=self.shared,
                   BOX_TEST_SANITIZER=self.sanitizer,
                   PYTHONDONTWRITEBYTECODE="1", PYTHONPATH=self.project / "examples/demo")
        given = {name: value for name, value in os.environ.items() if name.startswith("BOX_TEST_")}
        return subprocess.Popen(
            [sys.executable, "-S", "isolate.py", sys.executable, "-m", "pytest", "-q", "-ra",
             "-p", "no:cacheprovider", *arguments],
            cwd=self.project / "tests/e2e", env=given | env, **options)

    def remove(self):
        if not ROOT:
            subprocess.run(["chmod", "-R", "u+rwX", self.dir], check=False)
        shutil.rmtree(self.dir)


def run_quietly(stage, name, arguments, within, env=()):
    pytest = stage.start_pytest(arguments, within, env, text=True, errors="replace",
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with pytest:
        output = pytest.stdout.read()
        _, status, usage = os.wait4(pytest.pid, 0)
    cpu = usage.ru_utime + usage.ru_stime
    summary = output.strip().rpartition("\n")[2]
    title = f"{name} within {within}" if within else name
    plain = status == 0 and "skipped" not in summary
    print(f"{title}: {summary}, {cpu:.1f}s of CPU" if plain else f"{title}:\n{output}", flush=True)
    counts = Counter({word: int(count) for count, word in re.findall(r"(\d+) (\w+)", summary)})
    return Result(title, within, status != 0, counts, re.findall(r"^only with.*", output, re.M),
                  cpu)


def run_in_both_modes(stage, name):
    """The first run lists the tests that started no sandbox, and the second leaves them out."""
    ledger = stage.shared / f"{name}.once"
    env = {"BOX_TEST_LEDGER": ledger}
    first = run_quietly(stage, name, [name], "", env)
    once = len(ledger.read_text().splitlines()) if ledger.exists() else 0
    if once == first.counts.total() and not first.exceptions:
        return [first]
    return [first, run_quietly(stage, name, [name], "docker", env)]


def report(results, seconds):
    for line in sorted({line for result in results for line in result.exceptions}):
        print(line)
    counts, cpu = defaultdict(Counter), Counter()
    for result in results:
        counts[result.within] += result.counts
        cpu[result.within] += result.cpu
    for within in sorted(counts):
        print(f"within {within}:" if within else "with namespaces:",
              *(f"{count} {word}," for word, count in counts[within].items()),
              f"{cpu[within]:.0f}s of CPU")
    failed = [result.name for result in results if result.failed]
    print(f"{seconds:.0f}s in all" + ("; see " + ", ".join(failed) if failed else ""))
    return int(bool(failed))


def run_all(stage):
    started = time.monotonic()
    os.environ.pop("BOX_TEST_ISOLATION", None)
    names = {file.name for file in PROJECT.glob("tests/e2e/test_*.py")}
    # Many tests mostly wait, so each core takes two files.
    jobs = int(os.environ.get("BOX_TEST_JOBS", 2 * len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        files = [pool.submit(run_in_both_modes, stage, name)
                 for name in LONGEST + sorted(names - set(LONGEST))]
        ubuntu = pool.submit(run_quietly, stage, "a selection", WITHIN_UBUNTU, "ubuntu")
    results = [result for file in files for result in file.result()] + [ubuntu.result()]
    return report(results, time.monotonic() - started)


def main(arguments):
    within = ""
    if arguments[:1] == ["--within"]:
        if arguments[1:2] not in (["docker"], ["ubuntu"]):
            sys.exit("--within takes docker or ubuntu")
        within, arguments = arguments[1], arguments[2:]
    os.umask(0o022)
    stage = Stage()
    try:
        stage.prepare()
        if not within and not arguments:
            return run_all(stage)
        with stage.start_pytest(arguments, within) as pytest:
            return pytest.wait()
    finally:
        stage.remove()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
