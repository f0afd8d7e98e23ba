"""[limits] bounds the whole box. Every workload here is bounded too, should a limit fail."""

import os
import signal
import subprocess

import pytest

from harness import BOX, ISOLATION, PATIENCE, descendants, needs_landlock, needs_namespaces
from harness import process_table, wait_until
from test_tools import add_script

# Holds $1 MiB for $2 seconds.
HOLD = ("python3 -c 'import sys, time; held = b\"x\" * (int(sys.argv[1]) << 20);"
        " time.sleep(float(sys.argv[2])); print(\"held\")'")

# Without namespaces, scratch files are memory only where the machine's /tmp is.
TMP_IN_MEMORY = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
                 'mount -t tmpfs none /tmp && head -c 110M /dev/zero > /tmp/foreign && '
                 'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]


def scratch_in_memory(wanted):
    return TMP_IN_MEMORY if wanted and ISOLATION == "landlock" else []


def limit(box, line):
    box.tables += f"[limits]\n{line}\n"


def assert_ended_by(result, line):
    assert (result.returncode, result.stdout) == (1, ""), result
    last = result.stderr.splitlines()[-1]
    assert last.startswith("box: error: ") and last.endswith(f"[limits] {line}")


@pytest.mark.parametrize("script", [
    "hold $(($0 * 2)) $1",
    "hold $0 $1 > /dev/null & hold $0 $1; wait",
    "head -c $0M /dev/zero > /dev/shm/file; hold $0 $1",
    "holder $0 $1 > /dev/null & hold $0 $1; wait",
], ids=["one process", "two processes", "scratch files", "a tool"])
def test_memory_is_added_up_across_the_box(box, script):
    add_script(box, "holder", f'exec {HOLD} "$@"')
    limit(box, 'memory = "100M"')
    script = f'hold() {{ {HOLD} "$@"; }}; {script}'
    wrapper = scratch_in_memory("/dev/shm" in script)
    assert box.output(script, 25, 0.5, wrapper=wrapper) == "held\n"
    assert_ended_by(box.run(script, 60, 20, wrapper=wrapper), 'memory = "100M"')


def test_pages_shared_after_a_fork_count_once(box):
    limit(box, 'memory = "100M"')
    assert box.python("""
import os, time
held = b"x" * (50 << 20)
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.6)
        os._exit(0)
print([os.wait()[1] for _ in range(4)])""") == "[0, 0, 0, 0]\n"


@pytest.mark.parametrize("file", ["os.open('/dev/shm/file', os.O_RDWR | os.O_CREAT)",
                                  "os.open('/dev/shm', os.O_RDWR | os.O_TMPFILE)",
                                  "os.memfd_create('file')"], ids=["scratch", "unnamed", "memfd"])
def test_a_mapped_file_in_memory_counts_once(box, file):
    limit(box, 'memory = "100M"')
    box.command = ["python3", "-c", f"""
import mmap, os, sys, time
size, file = int(sys.argv[1]) << 20, {file}
os.ftruncate(file, size)
pages = mmap.mmap(file, size)
for at in range(0, size, mmap.PAGESIZE):
    pages[at] = 1
held = b"x" * (int(sys.argv[2]) << 20)
time.sleep(float(sys.argv[3]))"""]
    wrapper = scratch_in_memory("/dev/shm" in file)
    box.output(60, 0, 0.5, wrapper=wrapper)
    assert_ended_by(box.run(60, 60, 20, wrapper=wrapper), 'memory = "100M"')


def test_a_process_cannot_hide_by_refusing_to_be_dumped(box):
    limit(box, 'memory = "100M"')
    box.command = ["python3", "-c", """
import ctypes, sys, time
PR_SET_DUMPABLE = 4
assert ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, ctypes.c_long(0)) == 0
held = b"x" * (int(sys.argv[1]) << 20)
time.sleep(float(sys.argv[2]))"""]
    box.output(20, 0.3)
    assert_ended_by(box.run(120, 20), 'memory = "100M"')


def test_a_child_that_has_yet_to_exec_is_not_charged_for_its_parent(box):
    limit(box, 'memory = "100M"')
    assert box.python("""
import os, subprocess
os.mkfifo("gate")
subprocess.Popen("sleep 1; echo open > gate", shell=True)
held = b"x" * (60 << 20)
wait = [(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)]
os.waitpid(os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=wait), 0)""") == "open\n"


def test_memory_counts_after_the_first_thread_has_ended(box):
    limit(box, 'memory = "100M"')
    source = """
import ctypes, os, sys, threading, time
def hold():
    time.sleep(0.2)
    held = b"x" * (int(sys.argv[1]) << 20)
    time.sleep(float(sys.argv[2]))
    os._exit(0)
threading.Thread(target=hold).start()
ctypes.CDLL(None).pthread_exit(0)"""
    box.command = ["python3", "-c", source]
    box.output(20, 0.3)
    assert_ended_by(box.run(120, 20), 'memory = "100M"')


def test_an_orphan_in_a_session_of_its_own_still_counts(box):
    limit(box, 'memory = "100M"')
    script = f"(setsid {HOLD} $0 $1 &) | cat"
    assert box.output(script, 20, 0.3) == "held\n"
    assert_ended_by(box.run(script, 120, 20), 'memory = "100M"')


def test_address_space_is_free(box):
    limit(box, 'memory = "100M"')
    assert box.python("""
import mmap, time
untouched = mmap.mmap(-1, 500 << 20, mmap.MAP_PRIVATE)
time.sleep(0.3)
print(len(untouched) >> 20)""") == "500\n"


@needs_namespaces("scratch space is a mount of its own")
def test_scratch_space_is_sized(box):
    limit(box, 'memory = "100M"')
    assert box.python("""
import os
for path in "/tmp", "/var/tmp", "/dev/shm":
    print(os.statvfs(path).f_blocks * os.statvfs(path).f_frsize >> 20)""").split() == ["100"] * 3


@needs_namespaces("RLIMIT_NPROC counts by user namespace")
@pytest.mark.parametrize("start", [
    "os.fork() or (time.sleep(30), os._exit(0))",
    "threading.Thread(target=time.sleep, args=[30], daemon=True).start()",
], ids=["processes", "threads"])
def test_exactly_the_allowed_number_of_processes_start(box, start):
    source = f"""
import os, resource, threading, time
resource.setrlimit(resource.RLIMIT_NPROC, [resource.getrlimit(resource.RLIMIT_NPROC)[1]] * 2)
running = 1
try:
    while running < 20:
        {start}
        running += 1
except (BlockingIOError, RuntimeError):
    time.sleep(0.3)
print(running)"""
    assert box.python(source) == "20\n"
    limit(box, "processes = 8")
    assert box.python(source) == "8\n"


@needs_landlock("processes are sampled")
def test_without_namespaces_only_the_boxs_own_processes_count(box):
    limit(box, "processes = 4")
    script = "for ((i = 0; i < $0; i++)); do sleep $1 & done; wait; echo rested"
    result = box.run(script, 3, 0.5)
    assert result.stdout == "rested\n" and "[limits] processes = 4 is sampled" in result.stderr
    assert_ended_by(box.run(script, 4, 20), "processes = 4")


def test_the_processes_of_tools_count_toward_the_total(box):
    naps = "for i in $(seq $1); do sleep $2 & done; wait"
    add_script(box, "napper", naps)
    limit(box, "processes = 12")
    script = f"napper $1 $2 & {naps}; echo rested"
    assert box.output(script, "agent", 3, 0.5) == "rested\n"
    assert_ended_by(box.run(script, "agent", 7, 20), "processes = 12")


def test_time_ends_the_box_with_a_chance_to_clean_up(box):
    limit(box, 'time = "2s"')
    script = "trap 'echo > cleaned; exit 0' TERM; sleep $0 & wait; echo finished"
    assert box.output(script, 0) == "finished\n" and not (box.workspace / "cleaned").exists()
    assert_ended_by(box.run(script, 30), 'time = "2s"')
    assert (box.workspace / "cleaned").exists()
    assert_ended_by(box.run("trap '' TERM; sleep 30; echo finished"), 'time = "2s"')


def test_time_runs_out_while_the_monitor_is_suspended(box):
    limit(box, 'time = "3s"')
    with box.start("sleep 100; :") as running:
        wait_until(lambda: "sleep" in descendants(running.pid).values())
        os.kill(running.pid, signal.SIGSTOP)
        try:
            wait_until(lambda: "sleep" not in descendants(running.pid).values())
            assert running.pid in process_table()
        finally:
            os.kill(running.pid, signal.SIGCONT)
        assert running.wait(PATIENCE) == 1
        assert '[limits] time = "3s"' in running.stderr.read()


@needs_namespaces("processes are exact")
def test_a_limit_that_is_only_sampled_is_disclosed_even_when_quiet(box):
    limit(box, 'memory = "4G"\nprocesses = 512\ntime = "2h"')
    warning, = box.run(":").stderr.splitlines()
    assert warning.startswith('box: warning: [limits] memory = "4G" is sampled')
    loud = subprocess.run([BOX, "run", f"--config={box.config}", ":"], env=box.env,
                          capture_output=True, text=True, check=True).stderr
    assert "box: [limits] processes = 512" in loud and 'box: [limits] time = "2h"' in loud
    add_script(box, "helper", ":")
    assert "the total with tools is sampled" in box.run(":").stderr


def test_agent_and_tools_get_the_operators_limit_on_open_files(box):
    add_script(box, "files", "ulimit -Sn; ulimit -Hn")
    output = box.output("ulimit -Sn; ulimit -Hn; files", wrapper=["prlimit", "--nofile=300:900"])
    assert output.split() == ["300", "900"] * 2
