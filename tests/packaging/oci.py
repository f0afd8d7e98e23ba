"""Containers under crun, whose root is a Machine's, set up as an engine such as Docker would."""

import json
import re
import subprocess
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from machine import ENV, PATIENCE, PROJECT, children

RECIPES = PROJECT / "packaging/container"
PODMAN_PROFILE = Path("/usr/share/containers/seccomp.json")
NAMESPACE_FLAGS = 0x7E020000

# What Podman's default profile allows a process with no capabilities, and Docker's does not.
NOT_IN_DOCKER = set("""
    clone clone3 unshare setns mount umount umount2 pivot_root fsopen fsconfig fsmount fspick
    move_mount open_tree mount_setattr pidfd_getfd kcmp keyctl get_mempolicy set_mempolicy mbind
    name_to_handle_at reboot syslog userfaultfd""".split())


def seccomp(engine):
    """An allow-list: Podman's default, or that narrowed to Docker's."""
    withheld = NOT_IN_DOCKER if engine == "docker" else set()
    rules = [{"names": names, "action": rule["action"], "args": rule.get("args") or []}
             for rule in json.loads(PODMAN_PROFILE.read_text())["syscalls"]
             if rule["action"] == "SCMP_ACT_ALLOW" and not rule["includes"].get("caps")
             and (names := sorted(set(rule["names"]) - withheld))]
    if engine == "docker":
        rules += [{"names": ["clone"], "action": "SCMP_ACT_ALLOW",
                   "args": [{"index": 0, "value": NAMESPACE_FLAGS, "op": "SCMP_CMP_MASKED_EQ"}]},
                  {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}]
    return {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules}


@dataclass
class Image:
    user: str = "0:0"
    env: dict = field(default_factory=lambda: dict(ENV))
    cwd: str = "/"
    entrypoint: list = field(default_factory=list)
    volumes: list = field(default_factory=list)


def build(machine):
    """Carries out the Containerfile's last stage on the machine. `make package` was its first."""
    text = (RECIPES / "Containerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
    image = Image()
    for verb, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        words = rest.split()
        if verb == "RUN":
            machine.output(rest)
        elif verb == "COPY" and words[0] == "--from=build":
            machine.fetch(Path(words[1]).name, words[2])
        elif verb == "COPY":
            for source in map(PROJECT.joinpath, words[1:-1]):
                machine.write(words[-1] + source.name, source.read_bytes())
        elif verb == "ENV":
            image.env.update([rest.split("=")])
        elif verb in ("USER", "WORKDIR"):
            setattr(image, {"USER": "user", "WORKDIR": "cwd"}[verb], rest)
        elif verb in ("ENTRYPOINT", "VOLUME"):
            setattr(image, {"ENTRYPOINT": "entrypoint", "VOLUME": "volumes"}[verb],
                    json.loads(rest))
        else:
            assert (verb, rest) == ("CMD", "[]")
    machine.output("mkdir /run/rootfs; mount --bind / /run/rootfs")
    return image


class Container:
    """No capabilities, a read-only root, a masked /proc and only loopback.

    Each volume is empty, root's and open to all, as a Kubernetes emptyDir is.
    """

    def __init__(self, machine, args, user, env, volumes, cwd="/", engine="docker", terminal=False):
        self.machine, self.name, self.user = machine, uuid.uuid4().hex, user
        self.bundle = f"/run/{self.name}"
        uid, gid = map(int, user.split(":"))
        mounts = [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
             "options": ["newinstance", "ptmxmode=0666", "mode=0620"]},
            {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["noexec"]},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
        ]
        for volume in volumes:
            self.file(volume).mkdir(parents=True)
            self.file(volume).chmod(0o777)
            mounts.append({"destination": volume, "type": "bind", "options": ["rbind"],
                           "source": f"{self.bundle}{volume}"})
        machine.write(f"{self.bundle}/config.json", json.dumps({
            "ociVersion": "1.0.2",
            "root": {"path": "/run/rootfs", "readonly": True},
            "hostname": "container",
            "mounts": mounts,
            "process": {"args": args, "cwd": cwd, "user": {"uid": uid, "gid": gid},
                        "env": [f"{name}={value}" for name, value in env.items()],
                        "terminal": terminal, "noNewPrivileges": True,
                        "capabilities": {"bounding": [], "permitted": [], "effective": []}},
            "linux": {
                "namespaces": [{"type": kind} for kind in "pid network ipc uts mount".split()],
                "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
                "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"],
                "seccomp": seccomp(engine)}}))

    def file(self, path):
        """A path in one of its volumes."""
        return self.machine.path(f"{self.bundle}{path}")

    def crun(self, *words):
        return self.machine.argv("crun", "--cgroup-manager=disabled", *words)

    def start(self, **streams):
        streams = streams or dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                  stderr=subprocess.PIPE)
        self.process = subprocess.Popen(
            self.crun("run", "--no-new-keyring", "--bundle", self.bundle, self.name), env=ENV,
            text=True, bufsize=1, start_new_session=True, **streams)
        return self.process

    def run(self):
        output, errors = self.start().communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(self.name, self.process.returncode, output, errors)

    def control(self, verb, *words):
        options = [f"--user={self.user}"] if verb == "exec" else []
        return subprocess.run(self.crun(verb, *options, self.name, *words), env=ENV, check=True,
                              text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              timeout=PATIENCE).stdout

    @property
    def first(self):
        """Its process 1, by the number that it has out here."""
        runtime, = children(self.process.pid)
        first, = children(runtime)
        return first

    def has_started(self):
        """Whether process 1 is past the runtime's own code."""
        return any(Path(f"/proc/{first}/comm").read_text().startswith("box")
                   for runtime in children(self.process.pid) for first in children(runtime))
