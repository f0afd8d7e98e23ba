"""A throw-away copy of this machine: an overlay on its root, in private namespaces.

It has only loopback, no package sources, and no sight of the project.
"""

import subprocess
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PACKAGES = PROJECT / "build/package"
PATIENCE = 60  # Seconds after which something is taken to hang.
ENV = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
USER = 20001  # Named `tester`.

BOOT = f"""
mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root && cd root
mount -t proc proc proc && mount -t sysfs -o ro sysfs sys && mount --rbind /dev dev
mount -t cgroup2 -o ro cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run && mount -t tmpfs tmpfs tmp
mkdir -p ".$2" && mount -t tmpfs tmpfs ".$2"
mkdir run/old && pivot_root . run/old && cd / && umount -l run/old
ip link set lo up
rm -rf /etc/apt/sources.list /etc/apt/sources.list.d /var/lib/man-db/auto-update
rm -f /usr/bin/box /usr/local/bin/box /etc/apparmor.d/boxwood
echo 'tester:x:{USER}:{USER}::/home/tester:/bin/sh' >> /etc/passwd
install -d -o {USER} -g {USER} /home/tester
echo ready && read -r _
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def children(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


class Machine:
    def __init__(self, scratch):
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "--pid", "--kill-child", "bash", "-ec",
             BOOT.replace(" && ", "; "), "boot", scratch, PROJECT],
            env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, umask=0o022)
        assert self.holder.stdout.readline() == "ready\n"
        self.pid, = children(self.holder.pid)

    def close(self):
        self.holder.communicate("\n", timeout=PATIENCE)

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")

    def write(self, inside, content, mode=0o644):
        file = self.path(inside)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)

    def argv(self, *words, user=0):
        return ["nsenter", f"--target={self.pid}", "--mount", "--net", "--pid", f"--setuid={user}",
                f"--setgid={user}", *words]

    def run(self, script, user=0, patience=PATIENCE):
        """Runs a shell script as root or as USER, in that user's home."""
        return subprocess.run(self.argv("sh", "-ec", f"cd\n{script}", user=user), text=True,
                              env={**ENV, "HOME": "/home/tester" if user else "/root"},
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=patience,
                              start_new_session=True, umask=0o022)

    def output(self, script, user=0, patience=PATIENCE):
        result = self.run(script, user, patience)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def fetch(self, pattern, inside):
        """Copies in the package that `make package` made."""
        package, = PACKAGES.glob(pattern)
        self.write(inside, package.read_bytes())
