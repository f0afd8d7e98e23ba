"""The commands and flags that `box --help` shows."""

import re
import subprocess

from harness import BOX, PATIENCE


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def synopses(text):
    """Maps each command, such as "policy replay", to its flags. That of `box --version` is ""."""
    found = {}
    for words, rest in re.findall(r"^ *(?:usage: )?box((?: [a-z][a-z-]*)*)(.*(?:\n +(?:\[|--).*)*)",
                                  text, re.M):
        found.setdefault(words.strip(), set()).update(flags_in(rest))
    return found


HELP = subprocess.run([BOX, "--help"], capture_output=True, text=True, check=True,
                      timeout=PATIENCE).stdout
COMMANDS = synopses(HELP)
