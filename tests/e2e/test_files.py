"""Which events file operations become, and that permitted ones behave as they do outside."""

import os
import signal
import time

import pytest

import journal
from harness import ISOLATION, PATIENCE, PERMIT_ALL, PERMIT_LAUNCHES, PYTHON_TMP, TMP, forbid
from harness import permit


def file_events(box):
    return [f"{record['operation']} {record['resource'].removeprefix('~/my-project/')}"
            for record in box.decisions() if record["action"].startswith("fs:")]


@pytest.mark.parametrize("call, events", [
    ("open('a')", ["read_content a"]),
    ("open('link')", ["read_content a"]),
    ("open('d/../a', 'a')", ["write_content a"]),
    ("open('a', 'r+')", ["read_content a", "write_content a"]),
    ("os.open('a', os.O_RDONLY | os.O_TRUNC)", ["read_content a", "write_content a"]),
    ("open('dangling', 'w')", ["write_content d/missing"]),
    ("os.listdir('d')", ["enumerate d"]),
    ("os.open('b', os.O_RDONLY, dir_fd=os.open('d', os.O_PATH))", ["read_content d/b"]),
    ("os.mkdir('e/')", ["create_dir e"]),
    ("os.symlink('a', 'l')", ["symlink l"]),
    ("os.link('a', 'h')", ["read_content a", "write_content a", "write_content h"]),
    ("os.unlink('link')", ["remove_file link"]),
    ("os.chmod('link', 0o600)", ["set_permissions a"]),
    ("os.utime('link', follow_symlinks=False)", ["set_permissions link"]),
    ("os.rename('a', 'd/b')", ["rename a", "read_content a", "remove_file d/b", "rename d/b",
                               "write_content d/b"]),
    ("os.rename('d', 'e')", ["rename d", "read_content d", "rename e", "create_dir e",
                             "rename d/b", "read_content d/b", "rename e/b", "write_content e/b"]),
    ("os.stat('a'), os.readlink('link'), os.chdir('d')", []),
    ("os.makedirs('d', exist_ok=True), os.path.exists('x') or os.system('true < x')", []),
    (f"open('/etc/passwd'), open({PYTHON_TMP} + '/x', 'w'), open('/dev/null', 'w')", []),
])
def test_an_operation_becomes_its_events(box, call, events):
    box.write("a", "")
    box.write("d/b", "")
    (box.workspace / "link").symlink_to("a")
    (box.workspace / "dangling").symlink_to("d/missing")
    box.command = ["/usr/bin/python3", "-I", "-c"]
    box.output("import os; " + call)
    assert file_events(box) == events


OPERATIONS = """
import ctypes, errno, fcntl, os, stat
libc = ctypes.CDLL(None, use_errno=True)
def rename2(a, b, flags):
    if libc.renameat2(-100, a.encode(), -100, b.encode(), flags):
        raise OSError(ctypes.get_errno(), "")
def opened(*args):
    os.close(os.open(*args))
def unnamed():
    fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666)
    os.write(fd, b"was unnamed")
    os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd, follow_symlinks=True)
def relock():
    for _ in range(300):
        with open("f") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
os.umask(0o027)
for step in '''
os.mkdir("d"); os.mkdir("d"); os.mkdir("d/e/"); os.mkdir("x/y"); os.mkdir("d/."); os.mkdir("")
opened("f", os.O_CREAT | os.O_WRONLY, 0o666); opened("f", os.O_CREAT | os.O_EXCL); opened("f/", 0)
opened("f", os.O_DIRECTORY); opened("d", os.O_WRONLY); opened("d", os.O_CREAT); opened("f/..", 0)
opened("g/", os.O_CREAT); opened("g/.", os.O_CREAT); opened("x/../f", 0); opened("d/e/../../f", 0)
opened("n" * 300, 0); opened("d/" * 3000, 0); opened("ro", os.O_CREAT | os.O_RDWR, 0o400)
opened("ro", os.O_WRONLY); os.symlink("f", "l"); os.symlink("f", "l"); os.symlink("d", "ld")
os.symlink("loop", "loop"); opened("loop", 0); opened("l", os.O_NOFOLLOW); os.symlink("f", "s/")
opened("ld/", os.O_NOFOLLOW); opened("l/", 0); os.symlink("new", "dang"); os.symlink("", "empty")
opened("dang", os.O_CREAT | os.O_EXCL); opened("dang", os.O_CREAT, 0o666); os.unlink("d")
os.unlink("f/"); os.unlink("ld/"); os.unlink("x"); os.unlink("."); os.rmdir("f"); os.rmdir("d")
os.rmdir("ld"); os.rmdir("ld/"); os.rmdir("."); os.rmdir("d/e/.."); os.link("f", "h")
os.link("f", "h"); os.link("d", "hd"); os.link("l", "hl", follow_symlinks=False)
os.rename("f", "h"); os.rename("f", "f"); os.rename("f", "d"); os.rename("d", "f")
os.rename("d", "d/e/z"); os.rename("d/e", "d"); os.rename("f", "z/"); os.rename("x", "y")
os.rename(".", "y"); os.rename("d/", "d2/"); rename2("f", "d2", 1); rename2("h", "d2", 2)
rename2("f", "x", 2); os.truncate("l", 3); os.truncate("h", 0); os.chmod("l", 0o4711)
os.chown("f", -1, os.getgid()); os.utime("f", (1, 2)); os.stat("f").st_mtime; os.mkfifo("p")
os.utime("l", (3, 4), follow_symlinks=False); os.lstat("l").st_mtime; os.stat("l").st_mtime
opened("p", os.O_WRONLY | os.O_NONBLOCK); opened("p", os.O_RDWR); os.mknod("c", stat.S_IFCHR, 259)
os.setxattr("f", "user.a", b"v"); os.getxattr("f", "user.a"); os.removexattr("f", "user.a")
os.removexattr("f", "user.a"); unnamed(); open("named").read(); relock()
os.open("f", 0, dir_fd=99); os.open("x", 0, dir_fd=os.open("f", 0)); os.fchmod(99, 0)
os.get_inheritable(libc.open(b"f", 0)); fcntl.fcntl(os.open("f", os.O_APPEND), fcntl.F_GETFL)
open("/proc/self/comm").read(); open(f"/proc/self/task/{os.getpid()}/../../comm").read()
open(f"/dev/fd/{os.memfd_create('m')}").read(); os.ttyname(os.openpty()[1])[:9]
os.utime("/dev/null"); opened("/dev/ptmx", os.O_ACCMODE)
'''.replace("\\n", ";").strip(";").split(";"):
    try:
        print(step, repr(eval(step)))
    except OSError as error:
        print(step, errno.errorcode[error.errno])
for parent, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        found = os.lstat(f"{parent}/{name}")
        print(parent, name, oct(found.st_mode), found.st_nlink)
"""


def test_permitted_operations_give_the_kernels_own_results(box_anywhere):
    box = box_anywhere
    script = box.write("~/operations.py", OPERATIONS)
    expected = box.outside(f"mkdir outside; cd outside; python3 {script}")
    assert "ENOTEMPTY" in expected and "was unnamed" in expected
    assert box.output(f"mkdir inside; cd inside; python3 {script}") == expected


def test_pipes_fifos_and_standard_streams_work(box):
    assert box.output(f"""
        cat <(echo one) /dev/stdin <<< two | cat > /dev/stdout
        mkfifo fifo; (cat fifo &); echo three > fifo; sleep 0.1
        printf '#!/bin/sh\\necho four' > {TMP}/s; chmod +x {TMP}/s; {TMP}/s
        """).split() == ["one", "two", "three", "four"]


def test_a_process_blocked_on_a_fifo_stalls_no_other_and_takes_signals(box):
    assert box.output("""mkfifo fifo; for i in 1 2 3 4 5 6 7 8; do cat fifo & done
        python3 -c 'if True:
            import signal
            signal.signal(signal.SIGALRM, lambda *_: exit(print("interrupted")))
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            open("fifo")'""") == "interrupted\n"


def test_a_directory_cannot_be_renamed_around_a_rule(box):
    box.write("src/deep/.env", "canary")
    box.write("doc/deep/readme", "plain")
    box.policy += forbid("no_env", "fs:read", 'context.input.path like "*/src/deep/.env"')
    result = box.run("mv src other; mv doc manual; cat other/deep/.env manual/deep/readme")
    assert result.stdout == "plain" and "[policy: no_env]" in result.stderr
    assert sorted(os.listdir(box.workspace)) == ["manual", "src"]


def test_a_deleted_file_cannot_be_reopened_for_more_than_its_descriptor_allows(box):
    box.write("secret", "canary")
    box.write("plain", "plain")
    box.policy += forbid("hidden", "fs:read", 'context.input.path like "*/secret"')
    assert box.python("""
import os
import signal
import time
for name, flags in (("secret", os.O_PATH), ("plain", os.O_RDONLY)):
    fd = os.open(name, flags)
    os.unlink(name)
    try:
        print(open(f"/proc/self/fd/{fd}").read())
    except PermissionError:
        print("refused")
""") == "refused\nplain\n"


def test_a_grant_stands_in_for_a_permit_but_not_against_a_forbid(box):
    for name in ("read/a", "read/.env", "read/denied", "write/a", "list/a"):
        box.write(f"~/{name}", name + "\n")
    box.filesystem = {"read": ["~/read"], "write": ["~/write"], "list": ["~/list"],
                      "deny": ["~/read/denied"]}
    box.policy = PERMIT_LAUNCHES + forbid("no_env", "fs:read", 'context.input.path like "*.env"')
    result = box.run("cd; cat read/a read/.env read/denied write/a list/a; ls list;"
                     "echo changed | tee read/a write/a list/a > /dev/null")
    assert result.stdout == "read/a\na\n"
    assert [(box.home / name / "a").read_text() for name in ("read", "write", "list")] == [
        "read/a\n", "changed\n", "list/a\n"]


def test_a_path_flipped_by_another_thread_never_opens_the_forbidden_file(box_anywhere, program):
    box = box_anywhere
    box.write("flipper", program("flipper"), 0o755)
    box.write("a", "allowed")
    box.write("b", "forbidden")
    box.policy = PERMIT_ALL + forbid("no_b", "fs:read", 'context.input.path like "*/b"')
    allowed, forbidden = map(int, box.output("./flipper open 20000 a b").split())
    assert allowed > 0 and forbidden == 0 and box.decisions(verdict="deny")
    box.policy = PERMIT_ALL
    assert int(box.output("./flipper open 20000 a b").split()[1]) > 0


def test_a_refusal_is_explained_in_the_denials_file(box):
    box.write("new\nline", "")
    box.policy = permit("shell:exec")
    script = 'cat "$0" 2>&-; cat "$BOX_DENIALS"; echo x >> "$BOX_DENIALS"'
    assert box.run(script, "new\nline").stdout == (
        "policy denied this operation on '~/my-project/new\\nline' [default-deny]: "
        "No permit policy matched this request.\n")
    assert "\nx\n" not in (box.dir / "run/denials.log").read_text()


def test_scratch_space_is_private_and_the_workspace_is_left_clean(box):
    name = f"{TMP}/box-test-{os.getpid()}"
    text, path = box.output(f"echo kept > {name}; cat {name}; echo {name}").split()
    assert text == "kept" and not os.path.exists(path)
    assert box.run(f"cat {name} || cat {path}").returncode == 1
    assert os.listdir(box.workspace) == []


def test_a_blocked_process_takes_signals_while_others_keep_launching(box):
    assert box.output("""mkfifo fifo; for i in 1 2; do while :; do sh -c :; done & done
        python3 -c 'if True:
            import signal
            signal.signal(signal.SIGALRM, lambda *_: exit(print("interrupted")))
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            open("fifo")'""") == "interrupted\n"


def test_too_many_blocked_calls_are_refused_by_name_and_stall_nothing(box):
    result = box.run('exec python3 -c "$0"', """
import os, queue, threading
os.mkfifo("fifo")
results = queue.Queue()
def wait():
    try:
        results.put(open("fifo").close())
    except OSError as error:
        results.put(type(error).__name__)
for _ in range(513):
    threading.Thread(target=wait).start()
print(results.get())
os.open("fifo", os.O_RDWR | os.O_NONBLOCK)
print({results.get() for _ in range(512)})""")
    assert result.stdout == "BlockingIOError\n{None}\n" and "512 already wait" in result.stderr


def test_an_open_survives_the_monitor_being_suspended(box):
    """A system file, and one of a quick series, are handed over in another way than the rest."""
    box.write("file", "content")
    with box.start('exec python3 -c "$0"', """
import os, select
seen = set()
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    for mode in ("r", "r+"):
        with open("file", mode) as file:
            seen.add(file.fileno() and file.read())
    for path in ["file", "/etc/passwd"] * 50:
        fd = os.open(path, os.O_RDONLY)
        assert fd > 2
        os.close(fd)
print(seen)""") as running:
        running.stdout.readline()
        for _ in range(300):
            for sent, report in ((signal.SIGSTOP, os.WSTOPPED), (signal.SIGCONT, os.WCONTINUED)):
                running.send_signal(sent)
                os.waitid(os.P_PID, running.pid, report)
            time.sleep(0.001)
        assert running.communicate(timeout=PATIENCE)[0] == "{'content'}\n"


def test_the_machines_ipc_objects_are_not_listed(box):
    """Without namespaces it can make none of its own either."""
    outer = box.outside("ipcmk -M 1234").split()[-1]
    try:
        assert " 1234 " in box.outside("ipcs -m")
        listed = box.output("ipcmk -M 4321; ipcs -m")
        assert " 4321 " not in box.outside("ipcs -m")
    finally:
        box.outside(f"ipcrm -m {outer}")
    assert " 1234 " not in listed and (" 4321 " in listed) == (ISOLATION == "namespaces")


def test_an_open_with_no_descriptor_left_changes_nothing(box):
    box.write("old", "content")
    assert box.python("""
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (8, 8))
spare = [os.dup(0) for _ in range(5)]
for name in ("old", "new"):
    try:
        open(name, "w")
    except OSError as error:
        print(error.strerror)
os.close(spare[1])
open("fits", "w")""") == "Too many open files\n" * 2
    assert {path.name: path.read_text() for path in box.workspace.iterdir()} == {
        "old": "content", "fits": ""}


def test_a_process_that_is_not_dumpable_reopens_its_own_descriptors(box):
    box.write("file", "named")
    assert box.python("""
import ctypes, os
assert ctypes.CDLL(None).prctl(4, 0) == 0
for path in ("/dev/stdin", f"/proc/self/fd/{os.open('file', 0)}",
             f"/proc/thread-self/fd/{os.open('.', 0)}/file"):
    print(open(path).read())""", input="piped").split() == ["piped", "named", "named"]


def test_a_removed_program_can_start_itself_again(box):
    assert box.output("""cp /bin/bash gone
        ./gone -c 'rm gone; exec /proc/self/exe -c "echo again"'""") == "again\n"


def test_records_name_the_program_that_a_process_runs_at_the_time(box):
    for name in ("by-bash", "by-cat"):
        box.write(name, "")
    # Each launch changes which of the monitor's threads serves the next call.
    box.output("""for steps in "" env "env env" "env env env" "env env env env"; do
        (for i in {1..50}; do : < by-bash; done; exec $steps cat by-cat by-cat); done""")
    assert {(record["resource"].rpartition("-")[2],
             os.path.basename(record["process.executable.path"]))
            for record in box.decisions("fs:read")} == {("bash", "bash"), ("cat", "cat")}


def test_a_move_is_in_history_before_its_files_can_be_read(box):
    for number in range(1500):
        box.write(f"data/{number}", "text")
    last = os.listdir(box.workspace / "data")[-1]
    box.policy = PERMIT_ALL + f"""@id("has_read")
        forbid (principal, action == Box::Action::"shell:exec", resource) when temporal {{
          formerly within 1h Box::Action::"fs:read"::response{{ input.path like "*/data/{last}" }}
        }};"""
    result = box.run(f"""/bin/echo before
        (until [ -e moved ]; do :; done; read < moved/{last}; exec /bin/echo $REPLY) &
        mv data moved; wait""")
    assert result.stdout == "before\n" and "[policy: has_read]" in result.stderr


def test_a_link_is_in_history_before_it_can_be_read(box):
    rounds = 300
    box.write("source", "")
    box.python(f"""
import os
done, tell = os.pipe()
if os.fork():
    for round in range({rounds}):
        os.link("source", str(round)), os.read(done, 1)
else:
    for round in range({rounds}):
        while not os.path.exists(str(round)):
            pass
        open(str(round)), os.write(tell, b".")""")
    reads = [(entry["kind"], os.path.basename(entry["input"]["path"]))
             for entry in journal.entries(box.dir) if entry.get("action") == "fs:read"]
    steps = [(kind, name == "source") for kind, name in reads if name == "source" or name.isdigit()]
    assert steps == [("request", True), ("response", True),
                     ("request", False), ("response", False)] * rounds


def test_another_boxs_state_stays_closed_while_a_mode_above_it_changes(box):
    box.write("other/private/boxwood", "boxwood 1\n")
    box.write("other/private/journal", "canary")
    box.write("other/notes", "notes")
    assert box.python("""
import os, signal
flipper = os.fork()
while not flipper:
    os.chmod("other", 0), os.chmod("other", 0o700)
seen = set()
for name in ["notes", *["private/journal"] * 9] * 300:
    try:
        seen.add(open("other/" + name).read())
    except PermissionError:
        pass
os.kill(flipper, signal.SIGKILL)
print(*seen)""") == "notes\n"


def test_a_folder_named_private_is_ordinary_whatever_its_mode(box):
    assert box.output("mkdir private run; chmod 0 private; touch run/file; rmdir private; ls") == (
        "run\n")


@pytest.mark.parametrize("call", ["os.truncate('leased', 0)", "subprocess.run('./leased')"])
def test_a_call_that_waits_for_a_lease_stalls_no_other(box, call):
    box.write("leased", "#!/bin/sh\n", 0o755)
    assert box.python(f"""
import fcntl, os, signal, subprocess, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
held = os.open("leased", os.O_RDONLY)
while True:  # The monitor's own copy may still be open.
    try:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        break
    except BlockingIOError:
        pass
if not os.fork():
    {call}
    print("done")
else:
    signal.sigwait([signal.SIGIO])
    os.mkdir("a"), os.rename("a", "b")
    print(*open(f"/proc/self/fdinfo/{{held}}").read().split("LEASE")[-1].split()[:1], flush=True)
    fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    os.wait()""") == "BREAKING\ndone\n"  # And not timed out.


def test_a_removed_directory_is_not_taken_for_one_with_the_kernels_name_for_it(box):
    kept = box.write("gone (deleted)/file", "kept")
    result = box.run("mkdir gone; cd gone; rmdir ../gone; rm file; : > new; cat ../*/file")
    assert result.stdout == "kept" and os.listdir(kept.parent) == ["file"]


def test_the_device_that_stands_for_every_terminal_cannot_be_watched(box):
    result = box.run('exec python3 -c "$0"', """import ctypes, os
libc = ctypes.CDLL(None)
for path in "/dev/tty", os.ttyname(os.openpty()[1]):
    print(libc.inotify_add_watch(libc.inotify_init(), path.encode(), 3) > 0)""")
    assert result.stdout.split() == ["False", "True"] and "[enforcement:watch]" in result.stderr


def test_no_delegation_is_given_and_dnotify_needs_namespaces(box):
    assert box.python("""
import errno, fcntl, os, struct
F_SETDELEG = 1040
for command, value in [(fcntl.F_GETLEASE, 0), (fcntl.F_DUPFD_CLOEXEC, 0),
                       (F_SETDELEG, struct.pack("IHH", 0, fcntl.F_RDLCK, 0)),
                       (fcntl.F_NOTIFY, fcntl.DN_DELETE)]:
    try:
        fcntl.fcntl(os.open(".", os.O_RDONLY), command, value)
        print("done")
    except OSError as error:
        print(errno.errorcode[error.errno])""").split() == [
        "done", "done", "EINVAL", "done" if ISOLATION == "namespaces" else "EINVAL"]


def test_a_guarded_file_cannot_be_watched(box):
    box.write("~/.ssh/key", "made up")
    box.write("~/notes", "")
    assert box.python("""if True:
        import ctypes, os
        libc = ctypes.CDLL(None)
        print(*(libc.inotify_add_watch(libc.inotify_init(), os.path.expanduser(path).encode(), 1)
                for path in ("~/notes", "~/.ssh/key")))""") == "1 -1\n"
    assert [record["resource"] for record in box.decisions(verdict="deny")] == ["~/.ssh/key"]
