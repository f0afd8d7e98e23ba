"""Makes a seeded random sequence of file system calls, and prints each result and the final tree.

    shuffle.py FIRST_SEED SEEDS STEPS

It stays below the current directory, and removes what it made. It steers around the cases that the
manual lists under "Differences from outside".
"""

import ctypes
import errno
import fcntl
import os
import platform
import random
import stat
import struct
import sys

AT_FDCWD, NOFOLLOW, REMOVEDIR, FOLLOW, EMPTY_PATH, BAD_FLAG = -100, 0x100, 0x200, 0x400, 0x1000, 1
UNNAMED = os.O_TMPFILE & ~os.O_DIRECTORY
NAMES = "abcd"
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long

# Name: numbers on x86-64 and arm64, how often it is chosen, and its arguments. `at` is a directory
# descriptor and a path; each other word is a method of Shuffle.
CALLS = {
    "openat": (257, 56, 14, "at open_flags mode"),
    "open": (2, None, 3, "path open_flags mode"),
    "creat": (85, None, 2, "path mode"),
    "mkdirat": (258, 34, 5, "at mode"),
    "mkdir": (83, None, 2, "path mode"),
    "mknodat": (259, 33, 1, "at node zero"),
    "mknod": (133, None, 1, "path node zero"),
    "symlinkat": (266, 36, 3, "link_text at"),
    "symlink": (88, None, 1, "link_text path"),
    "linkat": (265, 37, 4, "at at link_flags"),
    "link": (86, None, 1, "path path"),
    "unlinkat": (263, 35, 4, "at unlink_flags"),
    "unlink": (87, None, 1, "path"),
    "rmdir": (84, None, 1, "path"),
    "renameat2": (316, 276, 6, "at at rename_flags"),
    "renameat": (264, 38, 2, "at at"),
    "rename": (82, None, 2, "path path"),
    "truncate": (76, 45, 2, "path length"),
    "fchmodat2": (452, 452, 1, "at mode at_flags"),
    "fchmodat": (268, 53, 2, "at mode"),
    "chmod": (90, None, 1, "path mode"),
    "fchmod": (91, 52, 1, "fd mode"),
    "fchownat": (260, 54, 1, "at user group at_flags"),
    "chown": (92, None, 1, "path user group"),
    "lchown": (94, None, 1, "path user group"),
    "fchown": (93, 55, 1, "fd user group"),
    "utimensat": (280, 88, 3, "at nanotimes at_flags"),
    "futimesat": (261, None, 1, "at microtimes"),
    "utimes": (235, None, 1, "path microtimes"),
    "utime": (132, None, 1, "path times"),
    "setxattr": (188, 5, 2, "path attribute value size attribute_flags"),
    "lsetxattr": (189, 6, 1, "path attribute value size attribute_flags"),
    "fsetxattr": (190, 7, 1, "fd attribute value size attribute_flags"),
    "removexattr": (197, 14, 1, "path attribute"),
    "lremovexattr": (198, 15, 1, "path attribute"),
    "fremovexattr": (199, 16, 1, "fd attribute"),
    "inotify_add_watch": (254, 27, 1, "watcher path watch_mask"),
    "chdir": (80, 49, 1, "path"),
    "umask": (95, 166, 1, "mask"),
}
COLUMN = ("x86_64", "aarch64").index(platform.machine())


def name_of(fd):
    return "/proc/self/cwd" if fd == AT_FDCWD else f"/proc/self/fd/{fd}"


def has_path(fd):
    try:
        return os.path.samestat(os.lstat(os.readlink(name_of(fd))), os.stat(name_of(fd)))
    except OSError:
        return False


def can_be_listed(path):
    return os.path.islink(path) or not os.path.isdir(path) or (
        os.access(path, os.R_OK | os.X_OK) and
        all(can_be_listed(f"{path}/{name}") for name in os.listdir(path)))


class Shuffle:
    def __init__(self, seed, top):
        self.random = random.Random(seed)
        self.top = top
        self.fds = []
        self.inotify = libc.inotify_init()
        self.spelt = []  # The paths of the call being made, from the root.

    def pick(self, usual, odd=()):
        return self.random.choice(odd if odd and self.random.random() < 0.15 else usual)

    def text(self):
        parts = [self.pick(NAMES, (".", ".", "..", "..", "..", "", "n" * 256))
                 for _ in range(self.pick((1, 1, 1, 2, 2), (3, 4)))]
        return "/".join(parts).lstrip("/") + self.pick([""], ("/", "/", "/.", "//")) * any(parts)

    def spell(self, start):
        if self.random.random() < 0.05:
            return self.pick(("", "", None), [1])
        through = [name_of(fd) for fd in (AT_FDCWD, *self.fds)]
        prefix = self.pick([""], (self.top, f"/proc/self/root{self.top}", *through))
        path = prefix + self.pick([f"/{self.text()}"], [""]) if prefix else self.text()
        self.spelt.append(os.path.join(name_of(start), path))
        return path

    def path(self):
        return self.spell(AT_FDCWD)

    def at(self):
        start = self.fd() if self.random.random() < 0.3 else AT_FDCWD
        return start, self.spell(start)

    def fd(self):
        return self.pick(self.fds or [99], (99, -1, *self.fds))

    def link_text(self):
        return self.pick([""], [f"{self.top}/"]) + self.text()

    def open_flags(self):
        # Without O_NONBLOCK, opening a FIFO would wait for ever.
        flags = self.pick((os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR), [3]) | os.O_NONBLOCK
        for flag, chance in ((os.O_CREAT, 0.35), (os.O_EXCL, 0.15), (os.O_TRUNC, 0.15),
                             (os.O_APPEND, 0.1), (os.O_NOFOLLOW, 0.15), (os.O_DIRECTORY, 0.1),
                             (os.O_PATH, 0.1), (os.O_CLOEXEC, 0.5), (os.O_TMPFILE, 0.04),
                             (UNNAMED, 0.01), (os.O_NOATIME, 0.05), (1 << 30, 0.02)):
            flags |= flag * (self.random.random() < chance)
        return flags

    def mode(self):
        return self.pick((0o777, 0o755, 0o700, 0o2775),
                         (0, 0o111, 0o300, 0o444, 0o555, 0o644, 0o7777, 0o170777))

    def node(self):
        kind = self.pick((0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK),
                         (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFBLK))
        return kind | self.mode() & 0o7777

    def clock(self, fractions):
        seconds = self.random.randrange(1000)
        return self.pick([struct.pack("4q", 1, self.pick([5], fractions), seconds,
                                      self.pick([7], fractions))], (None, None, 1))

    def nanotimes(self):
        now, omit = (1 << 30) - 1, (1 << 30) - 2
        return self.pick([self.clock((now, omit, -1))], [struct.pack("4q", 0, omit, 0, omit)])

    def microtimes(self):
        return self.clock((-1, 1_000_000))

    def times(self):
        return self.clock([0])

    def __getattr__(self, name):
        usual, odd = {
            "zero": ([0], ()),
            "at_flags": ((0, 0, NOFOLLOW, EMPTY_PATH), (NOFOLLOW | EMPTY_PATH, BAD_FLAG)),
            "link_flags": ((0, FOLLOW), (FOLLOW, BAD_FLAG)),
            "unlink_flags": ((0, REMOVEDIR), (0, BAD_FLAG)),
            "rename_flags": ((0, 1, 2), (3, 8)),
            "length": ((0, 3, 5000), [-1]),
            "user": ((-1, os.getuid()), ()),
            "group": ((-1, os.getgid()), ()),
            "attribute": (("user.a", "user.b"), ("", "other.a", "trusted.a", "u" * 300, None)),
            "value": ([b"value"], (b"other", None)),
            "size": ((0, 5), (5, 1 << 20)),
            "attribute_flags": ((0, 0, 1, 2), (3, 4)),
            "watcher": ([self.inotify], (99, *self.fds)),
            "watch_mask": ((0x100, 0x1000100, 0x2000100), (0, 0x2000000, 0x30000100)),
            "mask": ((0, 0o022, 0o077), (0o027, 0o277)),
        }[name]
        return lambda: self.pick(usual, odd)

    def suits(self, call, path):
        parent = os.path.dirname(path.rstrip("/"))
        magic = parent in ("/proc/self", "/proc/self/fd")
        if not all(f"{os.path.realpath(place)}/".startswith(f"{self.top}/")
                   for place in ([path] if magic else [path, parent])):
            return False
        if magic:  # These could act on the link itself, in /proc.
            return not call.startswith(("rename", "unlink", "rmdir", "lchown", "lsetxattr",
                                        "lremovexattr", "fchmodat2", "fchownat", "utimensat",
                                        "creat"))
        if call == "creat":  # It would wait for a reader.
            return not (os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode))
        return not call.startswith("rename") or can_be_listed(path)

    def step(self):
        name, = self.random.choices(list(CALLS), [call[2] for call in CALLS.values()])
        self.spelt, arguments = [], []
        for word in CALLS[name][3].split():
            arguments += self.at() if word == "at" else [getattr(self, word)()]
        if CALLS[name][COLUMN] is None or not all(self.suits(name, path) for path in self.spelt):
            return
        result = libc.syscall(CALLS[name][COLUMN], *(
            ctypes.c_long(value) if isinstance(value, int) else
            value.encode() if isinstance(value, str) else value for value in arguments))
        shown = errno.errorcode[ctypes.get_errno()] if result < 0 else result
        if result >= 0 and name in ("open", "openat", "creat"):
            shown = self.keep(result)
        print(name, [hex(value) if isinstance(value, int) else value for value in arguments],
              "=", shown)
        self.forget_the_pathless()

    def keep(self, fd):
        flags, found = fcntl.fcntl(fd, fcntl.F_GETFL), os.fstat(fd)
        if stat.S_ISREG(found.st_mode) and flags & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR):
            os.write(fd, b"%d" % self.random.randrange(1000))
        self.fds.append(fd)
        path = os.readlink(name_of(fd)) if found.st_nlink else "unnamed"
        if path.startswith("/proc/"):
            return os.close(self.fds.pop())
        # The kernel keeps O_NOFOLLOW among the flags, where it has no further meaning.
        return fd, path, hex(flags & ~os.O_NOFOLLOW), os.get_inheritable(fd), oct(found.st_mode)

    def forget_the_pathless(self):
        os.chmod(self.top, 0o755)
        if len(self.fds) > 5:
            os.close(self.fds.pop(self.random.randrange(5)))
        for fd in [fd for fd in self.fds if not has_path(fd)]:
            self.fds.remove(fd)
            os.close(fd)
        if not has_path(AT_FDCWD):
            os.chdir(self.top)

    def close(self):
        for fd in (*self.fds, self.inotify):
            os.close(fd)


def print_and_remove(path):
    found = os.lstat(path)
    facts = [oct(found.st_mode), found.st_mtime_ns if found.st_mtime < 1000 else "now"]
    if stat.S_ISLNK(found.st_mode):
        facts.append(os.readlink(path))
    else:
        os.chmod(path, 0o700)
        facts.append({name: os.getxattr(path, name) for name in sorted(os.listxattr(path))})
    if stat.S_ISREG(found.st_mode):
        with open(path, "rb") as file:
            facts += [found.st_nlink, found.st_size, file.read().rstrip(b"\0")[-20:]]
    print("tree", path, *facts)
    if not stat.S_ISDIR(found.st_mode):
        return os.unlink(path)
    for name in sorted(os.listdir(path)):
        print_and_remove(f"{path}/{name}")
    os.rmdir(path)


def main():
    first, seeds, steps = map(int, sys.argv[1:])
    start = os.getcwd()
    top = f"{start}/shuffled"
    for seed in range(first, first + seeds):
        print("seed", seed)
        os.umask(0o022)
        os.makedirs(f"{top}/a/b")
        os.chdir(top)
        shuffle = Shuffle(seed, top)
        for _ in range(steps):
            shuffle.step()
        shuffle.close()
        os.chdir(start)
        print_and_remove("shuffled")


main()
