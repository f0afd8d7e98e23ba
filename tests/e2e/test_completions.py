"""Completion in an interactive bash and zsh, driven by keys on a terminal."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from approver import answer, ask, held
from harness import BOX, PATH, PATIENCE, PROJECT
from usage import COMMANDS, HELP

COMPLETIONS = PROJECT / "packaging/completions"
INSERT_ALL, LINE_START = "\x0f", "\x01"
READY = b"<ready>"

# Each shell's arguments, and a start-up file that makes INSERT_ALL put every match on the line.
SHELLS = {
    "bash": (["--noprofile", "--rcfile", "../.bashrc"], ".bashrc", f"""
        source {COMPLETIONS}/box.bash
        bind '"\\C-o": insert-completions'"""),
    "zsh": (["--no-globalrcs"], ".zshrc", f"""
        fpath=({COMPLETIONS} $fpath)
        autoload -U compinit; compinit -u -D
        insert-all() {{ _main_complete; compstate[insert]=all }}
        zle -C insert-all complete-word insert-all
        bindkey -e; bindkey '^O' insert-all"""),
}
COMMON = """
    PS1=
    words() { printf '%s\\n' "$@" > ~/words; echo '<rea''dy>'; }
    words
"""


class Shell:
    def __init__(self, box, name):
        arguments, file, text = SHELLS[name]
        box.write(f"~/{file}", text + COMMON)
        self.home = box.home
        self.terminal, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", name, *arguments, "-i"], cwd=box.workspace,
            env={**box.env, "TERM": "xterm", "PATH": f"{Path(BOX).parent}:{PATH}"},
            stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.wait_for(READY)

    def wait_for(self, text):
        """Also waits for the line editor, which turns bracketed paste on."""
        shown = b""
        while b"\x1b[?2004h" not in shown.partition(text)[2]:
            assert select.select([self.terminal], [], [], PATIENCE)[0], shown
            shown += os.read(self.terminal, 65536)
        assert b"not found" not in shown and b"_box:" not in shown, shown

    def type(self, keys):
        """The words of the line, after these keys."""
        os.write(self.terminal, f"{keys}{LINE_START}words \n".encode())
        self.wait_for(READY)
        return (self.home / "words").read_text().splitlines()

    def offers(self, line):
        before = len(line.rpartition(" ")[0].split())
        return {word.rstrip("=") for word in self.type(line + INSERT_ALL)[before:]}

    def close(self):
        os.close(self.terminal)
        self.process.wait(PATIENCE)


@pytest.fixture(params=SHELLS)
def shell(request, box):
    running = Shell(box, request.param)
    yield running
    running.close()


def test_the_commands_and_flags_are_those_of_the_help(shell):
    below = {}
    for command in filter(None, COMMANDS):
        first, _, second = command.partition(" ")
        below.setdefault("", set()).add(first)
        if second:
            below.setdefault(first, set()).add(second)
    assert {parent: shell.offers(f"box {parent} ") for parent in below} == below
    assert {command: shell.offers(f"box {command} --") for command in COMMANDS} == {
        command: flags | {"--help"} for command, flags in COMMANDS.items()}


def test_tab_completes_what_fits_its_place(box, shell):
    for name in ("draft one.dw", "other.toml", "out.txt", "outbox/file"):
        box.write(name, "")
    for keys, last in [
            ("box pol\tgen\t", "generate-schema"),
            ("box policy validate dr\t", "draft one.dw"),
            ("box policy validate --json --config other.toml dr\t", "draft one.dw"),
            ("box policy replay x --trace out.\t", "out.txt"),
            ("box run --config oth\t", "other.toml"),
            ("box run --config=oth\t", "--config=other.toml"),
            ("box run --config ~/my-project/oth\t", f"{box.workspace}/other.toml"),
            ("box run --config=other.toml --q\t", "--quiet"),
            ("box run --config log --q\t", "--quiet"),
            ("box policy generate-schema --output-dir ou\t", "outbox"),
            ("box init --force cl\t", "claude"),
            ("box run -- oth\t", "other.toml"),
            # Nothing fits these.
            ("box run -- --q\t", "--q"),
            ("box run task --q\t", "--q"),
            ("box run --quiet --q\t", "--q"),
            ("box log verify --fo\t", "--fo"),
            ("box log --json ver\t", "ver"),
            ("box init pi cl\t", "cl"),
            ("box trust oth\t", "oth"),
            ("box nonsense ru\t", "ru")]:
        assert shell.type(keys)[-1].rstrip("/") == last, keys


def test_the_harnesses_are_those_of_the_help(shell):
    named = re.search(r"box init .*\n.* for (.*)\.", HELP)[1]
    assert shell.offers("box init ") == set(re.split(", | or ", named))


def test_the_ids_of_held_operations_are_offered(box, shell):
    box.policy += ask("writes", "fs:write")
    with box.start("touch a & touch b; wait") as running:
        try:
            first, second = held(box, 2)
            assert shell.offers("box approve --config ~/conf/box.toml ") == {
                first["id"], second["id"]}
            answer(box, "deny", first)
            (box.workspace / "my conf").symlink_to(box.config_dir)
            for config in (r"=my\ conf/box.toml", " 'my conf/box.toml'"):
                assert shell.type(f"box deny --config{config} \t")[-1] == second["id"]
            assert shell.type(f"box deny {second['id'][:4]}\t")[-1] == second["id"][:4]
        finally:
            running.terminate()
