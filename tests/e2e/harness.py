"""One throw-away operator, with a home, a project and a box to run in it."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

BOX = os.environ["BOX"]  # To run: it starts BINARY under the mode's wrapper.
BINARY = Path(os.environ["BOX_TEST_BINARY"])  # To read or copy.
SANITIZED = os.environ["BOX_TEST_SANITIZER"]  # "asan", "tsan" or none.
REPORTS = BINARY.with_name("reports")  # See sanitizers.py.
PROJECT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ["BOX_TEST_SHARED"])  # For what is built once for every file and mode.
PATH = "/usr/local/bin:/usr/bin:/bin"
WITHIN = os.environ["BOX_TEST_WITHIN"]  # The wrapper: "docker", "ubuntu" or none.
ISOLATION = "landlock" if WITHIN else os.environ.get("BOX_TEST_ISOLATION", "namespaces")
PATIENCE = 240 if SANITIZED else 60  # Seconds after which something is taken to hang.

# The workload's own scratch space, in either mode: for bash, and for Python with `os` imported.
TMP = "${TMPDIR:-/tmp}"
PYTHON_TMP = "os.environ.get('TMPDIR', '/tmp')"

PERMIT_ALL = "permit (principal, action, resource);\n"


def permit(*actions, when="true"):
    names = ", ".join(f'Box::Action::"{action}"' for action in actions)
    return f"permit (principal, action in [{names}], resource) when {{ {when} }};\n"


def forbid(rule, action, when="true", temporal=None):
    return (f'@id("{rule}") forbid (principal, action == Box::Action::"{action}", resource)'
            f" when {{ {when} }}" + (f" when temporal {{ {temporal} }};\n" if temporal else ";\n"))


def budget(rule, action, limit, counted="", when="true", window="1h"):
    """Forbids the action once `limit` of its responses have matched the field pattern `counted`."""
    return forbid(rule, action, when, f"(count for (t: Timepoint). where (formerly within {window} "
                  f'(Box::Action::"{action}"::response{{ {counted} }} && tp(t)))) >= {limit}')


def path_budget(rule, action, limit, paths):
    return budget(rule, action, limit, f'input.path like "{paths}"',
                  f'context.input.path like "{paths}"')


PERMIT_LAUNCHES = permit("shell:exec", "shell:spawn")


def unavailable(reason):
    """Skips the test, except where nothing may be skipped."""
    (pytest.fail if os.environ.get("BOX_TEST_NO_SKIP") else pytest.skip)(reason)


def needs_namespaces(reason):
    """Marks a test, or one pytest.param, as an exception: the Landlock mode leaves it out."""
    return pytest.mark.only_with("namespaces", reason)


def needs_landlock(reason):
    """Marks a test that pins what is different without namespaces."""
    return pytest.mark.only_with("landlock", reason)


def not_under(sanitizers, reason):
    """Marks a test that cannot hold under "asan", "tsan" or "asan tsan", which leave it out."""
    return pytest.mark.not_under(sanitizers.split(), reason)


def copy_binary(path):
    shutil.copy(BINARY, path)
    if SANITIZED:
        path.with_name("reports").symlink_to(REPORTS)


def wrapped(argv, *wrapper):
    """To replace a box's `argv`, so that every start of it goes under the wrapper."""
    return lambda *arguments: [*map(str, wrapper), *argv(*arguments)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def process_table():
    """Maps each live process's id to its name and its parent's id."""
    table = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, _, tail = stat.read_text().rpartition(")")
        except OSError:
            continue
        state, parent = tail.split()[:2]
        if state != "Z":
            table[int(stat.parent.name)] = (head.partition("(")[2], int(parent))
    return table


def descendants(pid, table=None):
    """Maps the id of each process below `pid` to its name."""
    table = table or process_table()
    found = {}
    for child, (name, parent) in table.items():
        if parent == pid:
            found.update({child: name, **descendants(child, table)})
    return found


class Box:
    """Set `policy`, `command`, `agent_env`, `filesystem`, `tables` and `env`, then run."""

    def __init__(self, root, authority):
        self.root = root
        self.home = root / "home"
        self.workspace = self.home / "my-project"
        self.config_dir = self.home / "conf"
        self.dir = self.home / "state"
        self.workspace.mkdir(parents=True)
        self.config_dir.mkdir()
        self.authority = authority
        self.isolation = "auto" if WITHIN == "ubuntu" else ISOLATION
        self.policy = PERMIT_ALL
        self.command = ["bash", "-c"]
        self.agent_env = {"PATH": PATH, "LANG": "C.UTF-8"}
        self.filesystem = {}  # The lists of [agent.filesystem].
        self.hosts = {}  # Name to "127.0.0.1:port".
        self.agent = ""  # Further lines of [agent].
        self.gateway = ""  # Further lines of [gateway].
        self.tables = ""  # Further TOML.
        self.env = {"HOME": str(self.home), "PATH": PATH}  # The operator's.

    @property
    def config(self):
        return self.config_dir / "box.toml"

    def write(self, path, text, mode=0o644):
        """Makes a file, by a path relative to the workspace or starting with ~/."""
        file = self.home / path[2:] if path.startswith("~/") else self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        file.chmod(mode)
        return file

    def bind(self, variable, secret, *destinations, extra=""):
        self.env[variable] = secret
        self.tables += (f"[egress.{variable.lower()}]\ndestinations = {json.dumps(destinations)}\n"
                        f'secret.ref = "env://{variable}"\n{extra}\n')

    def save(self):
        def pairs(table):
            return "".join(f"{json.dumps(key)} = {json.dumps(value, default=str)}\n"
                           for key, value in table.items())

        (self.config_dir / "policy.dw").write_text(self.policy)
        self.config.write_text(
            f'name = "test"\nbox_dir = "{self.dir}"\npolicy = "policy.dw"\n'
            f'isolation = "{self.isolation}"\n'
            f"[agent]\ncommand = {json.dumps(self.command, default=str)}\n"
            f'workspace = "{self.workspace}"\n{self.agent}'
            f"[agent.env]\n{pairs(self.agent_env)}[agent.filesystem]\n{pairs(self.filesystem)}"
            f'[gateway]\nca_files = ["{self.authority.certificate}"]\n{self.gateway}'
            f"[gateway.hosts]\n{pairs(self.hosts)}{self.tables}")

    def argv(self, *arguments):
        return [BOX, "run", "--quiet", "--config", str(self.config), "--", *map(str, arguments)]

    def run_saved(self, *arguments, wrapper=(), **options):
        """Runs the files as they are on disk."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run([*wrapper, *self.argv(*arguments)], env=self.env, cwd=self.home,
                              capture_output=True, text=True, errors="replace", timeout=PATIENCE,
                              start_new_session=True, **options)

    def run(self, *arguments, **options):
        """With the default command, the first argument is a bash script."""
        self.save()
        return self.run_saved(*arguments, **options)

    def output(self, *arguments, **options):
        """Standard output of a run that must succeed."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result
        return result.stdout

    def python(self, source, **options):
        return self.output('exec python3 -c "$0"', source, **options)

    def start(self, *arguments):
        """Runs in the background, with pipes. Use it in a `with`; closing stdin should end it."""
        self.save()
        return subprocess.Popen(self.argv(*arguments), env=self.env, cwd=self.home, text=True,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1,
                                stderr=subprocess.PIPE, start_new_session=True)

    def operate(self, *words):
        """Runs another of box's commands on this box, as its operator."""
        return subprocess.run([BOX, *words, "--config", self.config], env=self.env, cwd=self.home,
                              capture_output=True, text=True, timeout=PATIENCE)

    def outside(self, script):
        """Runs a bash script in the workspace, with no box."""
        return subprocess.run(["bash", "-ec", script], env=self.env, cwd=self.workspace, text=True,
                              check=True, capture_output=True, timeout=PATIENCE).stdout

    def decisions(self, action=None, verdict=None):
        """The attributes of each decision record, less the prefix `strands.box.policy.`."""
        def plain(value):
            (kind, content), = value.items()
            if kind == "arrayValue":
                return [plain(item) for item in content["values"]]
            return int(content) if kind == "intValue" else content

        found = []
        for line in (self.dir / "private/telemetry/records.jsonl").read_text().splitlines():
            for resource in json.loads(line).get("resourceLogs", []):
                for scope in resource["scopeLogs"]:
                    if scope["scope"]["name"] == "strands-box.policy":
                        found += [{item["key"].removeprefix("strands.box.policy."):
                                   plain(item["value"]) for item in record["attributes"]}
                                  for record in scope["logRecords"]]
        return [record for record in found
                if action in (None, record["action"]) and verdict in (None, record["verdict"])]
