"""The man page and docs/commands.md have the commands and flags of `box --help`, and no others."""

import re
import subprocess

import pytest

from harness import BOX, PATIENCE, PROJECT
from pages import PAGES, anchors, blocks
from usage import COMMANDS, HELP, flags_in, synopses

MAN_PAGE = PROJECT / "docs/box.1"
REFERENCE = PROJECT / "docs/commands.md"
FLAGS = set().union(*COMMANDS.values())


def mandoc(*options):
    result = subprocess.run(["mandoc", *options, MAN_PAGE], capture_output=True, text=True,
                            timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, ""), result
    return re.sub(".\b", "", result.stdout)


def section(name):
    return re.search(rf"^{name}\n(.*?)^\S", mandoc("-Tascii", "-Owidth=200"), re.M | re.S)[1]


def test_all_of_the_help_is_understood():
    assert {"run", "log verify", "policy generate-schema"} <= COMMANDS.keys()
    assert FLAGS == flags_in(HELP)


@pytest.mark.parametrize("command", filter(None, COMMANDS))
def test_a_command_takes_each_flag_that_the_help_gives_it(box, command):
    def complaint(flag):
        """The last word is never an option, so nothing is run."""
        result = subprocess.run([BOX, *command.split(), flag, "--nonsense", "--nonsense"],
                                env=box.env, cwd=box.workspace, capture_output=True, text=True,
                                timeout=PATIENCE)
        assert result.returncode == 2, result
        return result.stderr

    assert "unknown option `--nonsense" in complaint("--nonsense")
    for flag in COMMANDS[command]:
        assert f"unknown option `{flag}" not in complaint(flag)


def test_the_man_page_is_clean():
    assert mandoc("-Tlint", "-Wwarning") == ""


def test_the_man_page_shows_and_describes_each_command_and_flag():
    assert synopses(section("SYNOPSIS")) == COMMANDS
    described = re.findall(r"^ {5}(\S.*)", section("COMMANDS"), re.M)
    assert [command for command in COMMANDS if command
            and not any(f"{line} ".startswith(f"{command} ") for line in described)] == []
    assert set(re.findall(r"^ {5}(--\S+)", section("OPTIONS"), re.M)) == FLAGS


def test_the_reference_shows_and_describes_each_command_and_flag():
    assert synopses("".join(blocks(REFERENCE, "text").values())) == COMMANDS
    assert {f"box {command}".replace(" ", "-") for command in COMMANDS if command} <= anchors(
        REFERENCE)
    assert set(re.findall(r"^\| `(--[a-z-]+)", REFERENCE.read_text(), re.M)) == FLAGS


def test_no_page_shows_a_command_or_flag_that_the_help_lacks():
    shown = [(page.name, words.split(), flags_in(rest.partition(" -- ")[0]))
             for page in PAGES for words, rest in re.findall(
                 r"(?:^|`|\$ )box((?: [a-z][a-z-]*)+)([^`\n#|>]*)", page.read_text(), re.M)]
    assert len(shown) > 50

    def known(words, flags):
        return words == ["policy"] or any(
            flags <= COMMANDS[command] | {"--help"}
            for command in (" ".join(words[:2]), words[0]) if command in COMMANDS)

    assert [use for use in shown if not known(*use[1:])] == []
