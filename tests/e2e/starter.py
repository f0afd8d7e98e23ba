"""An operator who uses only `box init`, `box trust` and a plain `box run`."""

import json
import os
import re
import subprocess
import tomllib

from harness import BOX, PATIENCE, WITHIN

GIT_CONFIG = ('[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n'
              '[protocol "file"]\nallow = always\n')
FALL_BACK = r"box: warning: namespaces cannot be used here .*\nbox: isolation = .*\n"


def command(box, *words, typed=None):
    """Runs box in the workspace. With `typed`, standard input is a terminal that holds it."""
    options = dict(env=box.env, cwd=box.workspace, capture_output=True, text=True, errors="replace",
                   timeout=3 * PATIENCE, start_new_session=True)
    if typed is None:
        return subprocess.run([BOX, *words], stdin=subprocess.DEVNULL, **options)
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, typed.encode())
        return subprocess.run([BOX, *words], stdin=terminal, **options)
    finally:
        os.close(keyboard)
        os.close(terminal)


def less_fall_back(result):
    """A run whose workload started under a wrapper must have said that it fell back."""
    result.stderr, count = re.subn(FALL_BACK, "", result.stderr)
    assert count == bool(WITHIN) or (WITHIN and result.returncode), result
    return result


def init(box, *words):
    """What `box init --json` reports. It must succeed without a warning."""
    result = command(box, "init", "--json", *words)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return json.loads(result.stdout)


def config(box):
    return tomllib.loads((box.workspace / "box.toml").read_text())


def map_hosts(box):
    """Adds the stand-ins of `serve` to box.toml, as an operator would."""
    hosts = "".join(f'"{name}" = "{address}"\n' for name, address in box.hosts.items())
    with open(box.workspace / "box.toml", "a") as file:
        file.write(f'\n[gateway]\nca_files = ["{box.authority.certificate}"]\n'
                   f"[gateway.hosts]\n{hosts}")
    assert command(box, "trust").returncode == 0


def run(box, *arguments):
    return less_fall_back(command(box, "run", "--quiet", "--", *arguments))


def shell(box, script):
    """Runs a script in a box made by `box init shell`."""
    return run(box, "-c", script)


def succeed(box, script):
    """The output of a script that must pass, and be refused nothing."""
    result = run(box, "-ec", f'{script}\ncat "$BOX_DENIALS" >&2; test ! -s "$BOX_DENIALS"')
    assert result.returncode == 0, result.stderr
    return result.stdout
