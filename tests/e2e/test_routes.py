"""A rule about a file gives one verdict, however the file is reached."""

import errno
import os
import platform

import pytest

from harness import PERMIT_ALL, PYTHON_TMP, forbid, unavailable

RULES = "".join(forbid(f"vault_{verb}", f"fs:{verb}", 'context.input.path like "*/vault/*"')
                for verb in ("read", "write", "delete"))

PRELUDE = f"import ctypes, errno, os, sys\ntmp = {PYTHON_TMP}" """
libc = ctypes.CDLL(None, use_errno=True)
def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def call(number, *arguments):
    return checked(libc.syscall(number, *(
        ctypes.c_long(a) if isinstance(a, int) else a.encode() if isinstance(a, str) else a
        for a in arguments)))
def pin(path):
    return os.open(path, os.O_PATH)
def attempt(code, **names):
    try:
        exec(code, {**globals(), **names})
        return "done"
    except OSError as error:
        return errno.errorcode[error.errno]
"""

# Each leaves in `path` a way to the canary in the folder `d`, with `at` if that is needed.
ROUTES = [
    "path = f'{d}/canary'",
    "path = os.path.abspath(f'{d}//./canary')",
    "path = f'{d}/inner/../../{d}/canary'",
    "os.symlink(f'{d}/canary', path := f'{d}-link')",
    "os.symlink(f'{d}/inner', f'{d}-inner'); path = f'{d}-inner/../canary'",
    "os.symlink(os.path.abspath(f'{d}/canary'), path := f'{tmp}/{d}-link')",
    "at, path = pin(d), 'canary'",
    "at, path = pin(f'{d}/inner'), '../canary'",
    "at, path = pin('/'), os.path.abspath(f'{d}/canary')[1:]",
    "path = f'/proc/self/fd/{pin(d + \"/canary\")}'",
    "path = f'/dev/fd/{pin(d)}/canary'",
    "path = f'/proc/thread-self/fd/{pin(d)}/canary'",
    "path = f'/proc/self/cwd/{d}/canary'",
    "path = f'/proc/{os.getpid()}/root{os.getcwd()}/{d}/canary'",
    "os.link(f'{d}/canary', path := f'{d}-hard')",
    "os.link(f'/proc/self/fd/{pin(d + \"/canary\")}', path := f'{d}-by-fd', src_dir_fd=0)",
    "libc.prctl(4, 0); path = f'/proc/self/fd/{pin(d + \"/canary\")}'",  # Not dumpable.
    "os.rename(f'{d}/canary', path := f'{d}-moved')",
    "os.rename(d, f'{d}-dir'); path = f'{d}-dir/inner/canary'",
]


def fill(box, folder):
    for name in ("canary", "inner/canary", "spare"):
        os.setxattr(box.write(f"{folder}/{name}", "canary"), "user.a", b"a")
    (box.workspace / folder / "empty").mkdir()


def state(folder):
    return {path: (path.lstat().st_ctime_ns, path.lstat().st_ino) for path in folder.rglob("*")}


def test_a_forbidden_file_is_refused_on_every_route(box_anywhere):
    box = box_anywhere
    box.policy = PERMIT_ALL + RULES
    fill(box, "vault")
    fill(box, "plain")
    before = state(box.workspace / "vault")
    results = box.python(PRELUDE + f"""
for route in {ROUTES!r}:
    print(*(attempt(f"at = None; {{route}}; fd = os.open(path, 0, dir_fd=at);"
                    "assert os.read(fd, 9) == b'canary'", d=d) for d in ("vault", "plain")))
""").splitlines()
    assert dict(zip(ROUTES, results)) == dict.fromkeys(ROUTES, "EACCES done")
    assert state(box.workspace / "vault") == before
    assert len(box.decisions(verdict="deny")) == len(ROUTES)
    assert all(record["rule"].startswith("vault_") for record in box.decisions(verdict="deny"))


# Numbers on x86-64 and arm64, then the arguments. `old` is a file in the folder, `new` is a free
# name there, and `fd` is `old` opened for reading.
CALLS = {
    "open": (2, None, "old, 1"),
    "openat": (257, 56, "cwd, old, os.O_TRUNC"),
    "creat": (85, None, "new, 0o600"),
    "mkdir": (83, None, "new, 0o700"),
    "mkdirat": (258, 34, "cwd, new, 0o700"),
    "mknod": (133, None, "new, 0o10600, 0"),
    "mknodat": (259, 33, "cwd, new, 0o600, 0"),
    "symlink": (88, None, "'x', new"),
    "symlinkat": (266, 36, "'x', cwd, new"),
    "link": (86, None, "old, new"),
    "linkat": (265, 37, "cwd, old, cwd, new, 0"),
    "unlink": (87, None, "old"),
    "unlinkat": (263, 35, "cwd, old, 0"),
    "rmdir": (84, None, "d + '/empty'"),
    "rename": (82, None, "old, new"),
    "renameat": (264, 38, "cwd, old, cwd, new"),
    "renameat2": (316, 276, "cwd, old, cwd, d + '/spare', 2"),
    "truncate": (76, 45, "old, 0"),
    "chmod": (90, None, "old, 0o600"),
    "fchmod": (91, 52, "fd, 0o600"),
    "fchmodat": (268, 53, "cwd, old, 0o600"),
    "fchmodat2": (452, 452, "pin(old), '', 0o600, 0x1000"),
    "chown": (92, None, "old, -1, -1"),
    "lchown": (94, None, "old, -1, -1"),
    "fchown": (93, 55, "fd, -1, -1"),
    "fchownat": (260, 54, "pin(old), '', -1, -1, 0x1000"),
    "utime": (132, None, "old, None"),
    "utimes": (235, None, "old, None"),
    "futimesat": (261, None, "cwd, old, None"),
    "utimensat": (280, 88, "fd, None, None, 0"),
    "setxattr": (188, 5, "old, 'user.b', 'b', 1, 0"),
    "lsetxattr": (189, 6, "old, 'user.b', 'b', 1, 0"),
    "fsetxattr": (190, 7, "fd, 'user.b', 'b', 1, 0"),
    "removexattr": (197, 14, "old, 'user.a'"),
    "lremovexattr": (198, 15, "old, 'user.a'"),
    "fremovexattr": (199, 16, "fd, 'user.a'"),
    "inotify_add_watch": (254, 27, "libc.inotify_init(), d + '/inner', 0x100"),
}


def test_a_forbidden_change_is_refused_by_every_call(box):
    column = ("x86_64", "aarch64").index(platform.machine())
    calls = {name: f"call({row[column]}, {row[2]})" for name, row in CALLS.items() if row[column]}
    box.policy = PERMIT_ALL + RULES.replace(
        'like "*/vault/*"', 'like "*/vault/*inner"', 1)  # Its files may be read.
    for name in calls:
        fill(box, f"vault/{name}")
        fill(box, f"plain/{name}")
    before = state(box.workspace / "vault")
    results = box.python(PRELUDE + f"""
for name, code in {calls!r}.items():
    print(*(attempt(code, d=d, cwd=-100, old=d + "/canary", new=d + "/new",
                    fd=os.open(d + "/canary", 0)) for d in ("vault/" + name, "plain/" + name)))
""").splitlines()
    outcomes = dict(zip(calls, results, strict=True))
    if outcomes["fchmodat2"] == "ENOSYS ENOSYS":  # An older libseccomp has no name for it.
        del outcomes["fchmodat2"]
    assert outcomes == dict.fromkeys(outcomes, "EACCES done")
    assert state(box.workspace / "vault") == before
    assert len(box.decisions(verdict="deny")) == len(outcomes)


def test_a_socket_cannot_be_bound_where_writing_is_forbidden(box):
    box.policy = PERMIT_ALL + RULES
    fill(box, "vault")
    fill(box, "plain")
    assert box.python(PRELUDE + """
import socket
for d in ("vault", "plain"):
    print(attempt("socket.socket(socket.AF_UNIX).bind(d + '/s')"))""") == "EACCES\ndone\n"
    assert not (box.workspace / "vault/s").exists()


def test_interfaces_that_are_not_mediated_look_like_an_older_kernel(box):
    handles = {"x86_64": (303, 304), "aarch64": (264, 265)}[platform.machine()]
    io_uring, clone3, openat2, xattrat, file_setattr = (425, 426, 427), 435, 437, (463, 466), 469
    numbers = [*io_uring, *handles, clone3, openat2, *xattrat, file_setattr, 1000, 0x40000002]
    script = box.write("~/calls.py", PRELUDE + f"""
for number in {numbers}:
    print(attempt("call(number, -1, 0, 0, 0, 0, 0)"))""")
    assert box.output(f"python3 {script}").split() == ["ENOSYS"] * len(numbers)
    assert box.outside(f"python3 {script}").split()[numbers.index(openat2)] != "ENOSYS"


def test_a_32_bit_call_opens_nothing(box, program):
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 lets a 64-bit program make 32-bit calls")
    box.write("open32", program("open32"), 0o755)
    if box.outside("./open32 || :") != "opened\n":
        unavailable("this kernel has no 32-bit calls")
    assert box.output("./open32") == f"error {errno.ENOSYS}\n"


def test_make_cannot_start_a_forbidden_program(box):
    box.write("Makefile", "direct:\n\t@seq 1\nby-shell:\n\t@seq 1 && :\n"
                          "expanded:\n\t@echo $(shell seq 1)\n")
    box.policy = PERMIT_ALL + forbid("no_seq", "shell:spawn", 'context.input.program == "seq"')
    for target in ("direct", "by-shell", "expanded"):
        result = box.run(f"make {target}")
        assert result.stdout.strip() == "" and "[policy: no_seq]" in result.stderr
    box.policy = PERMIT_ALL
    assert box.output("make direct by-shell expanded") == "1\n" * 3


def test_an_argument_flipped_by_another_thread_never_runs_wherever_the_home_is(box_anywhere,
                                                                               program):
    """BOX_TEST_FLIPS=20000 gives a longer run."""
    box = box_anywhere
    box.write("flipper", program("flipper"), 0o755)
    box.policy = PERMIT_ALL + forbid("no_b", "shell:exec", 'context.input.args.contains("b")')
    flips = int(os.environ.get("BOX_TEST_FLIPS", 500))
    counts = [box.output("./flipper exec 500 a b").split() for _ in range(0, flips, 500)]
    assert all(sum(map(int, column)) > 0 for column in zip(*counts))
    assert (box.workspace / "a").exists() and not (box.workspace / "b").exists()
    box.policy = PERMIT_ALL
    box.output("./flipper exec 100 b b")
    assert (box.workspace / "b").exists()
