"""The manual's commands run as they are written, and its pieces of box.toml load."""

import re
import socket
import tomllib

import pytest

import starter
from harness import BOX, PROJECT
from mcp_rig import Clerk, tool
from pages import PAGES, blocks

# Each block of commands, by its first line, with the test that runs it or the reason why none can.
ELSEWHERE = {
    "make && sudo make install": "test_manual.py, and tests/packaging",
    "$ cat shop.cedarschema": "test_manual.py",
    "docker build -f": "needs Docker; tests/packaging follows the same steps",
    "sudo ln -sf /usr/local/share/boxwood/apparmor": "needs AppArmor",
    "systemd-run --user": "needs a systemd session",
    "make bench": "needs a quiet machine",
    "make fuzz": "takes over an hour; make test-unit replays the same targets",
    "build/fuzz/fuzz/fuzz_http": "needs a finding",
    "agent$ ": "test_examples.py",
}
HERE = ["$ cd ~/my-project", "$ box trust", "jq -r", "box log --denied",
        "box policy suggest ", "box policy generate-schema", "cp examples/"]
COMMANDS = [text for page in PAGES for tag in ("sh", "bash", "console")
            for text in blocks(page, tag).values()]
CONFIGS = {f"{page.relative_to(PROJECT)}:{line}": text
           for page in PAGES for tag in ("toml", "toml fields", "toml servers")
           for line, text in blocks(page, tag).items()}


def block(start):
    assert start in HERE
    found, = [text for text in COMMANDS if text.startswith(start)]
    return found


def typed(box, script):
    return box.outside(f'box() {{ {BOX} "$@"; }}\nexec </dev/null\n{script}')


def test_every_block_of_commands_is_accounted_for():
    starts = (*HERE, *ELSEWHERE)
    assert [text for text in COMMANDS if not text.startswith(starts)] == []
    assert [start for start in starts if not any(t.startswith(start) for t in COMMANDS)] == []


def test_getting_started_prints_what_it_shows(box):
    lines = block("$ cd ~/my-project").splitlines(True)
    box.write("~/.local/bin/claude", "#!/bin/sh\ntouch ran\n", 0o755)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    assert typed(box, script.replace("...", "made-up-key-91c3")) == "".join(
        line for line in lines if not line.startswith("$ "))
    assert (box.workspace / "ran").exists()


def test_trust_prints_what_is_shown(box):
    _, *shown, question = block("$ box trust").replace("/home/me/cloned", str(box.workspace)
                                                       ).splitlines(True)
    box.write("box.toml", "".join(line.lstrip() for line in shown if line.startswith("  ")))
    box.write("policy.dw", "")
    result = starter.command(box, "trust", typed="y\n")
    assert (result.returncode, result.stdout) == (0, "".join(shown))
    assert result.stderr.startswith(question.strip())


def test_a_refusal_is_found_and_then_permitted_while_the_box_runs(box):
    box.config_dir = box.workspace
    box.write("notes", "text\n")
    box.policy = ""
    with box.start("while read; do echo $(<notes); done") as running:
        def notes():
            print(file=running.stdin)
            return running.stdout.readline()

        assert notes() == "\n"
        assert "'~/my-project/notes'" in typed(box, f"cd {box.dir}\n" + block("jq -r"))
        shown = typed(box, block("box log --denied"))
        assert "deny " in shown and "permit (" in shown and notes() == "\n"
        typed(box, block("box policy suggest ") + "box reload")
        assert notes() == "text\n"


def test_generated_schemas_catch_a_misspelt_argument(box, serve):
    Clerk(box, serve, "stdio", "billing", [tool("refund", ["amount"], amount="number")])
    box.policy += ('forbid (principal, action == billing::Action::"refund", resource)'
                   " when { context.input.amount < 0 };\n")
    script = f"cd {box.config_dir}\n" + block("box policy generate-schema")
    box.save()
    assert typed(box, script).startswith("OK: ")
    box.policy = box.policy.replace("input.amount", "input.amonut")
    box.save()
    assert "amonut" in typed(box, script.strip() + " || true")


def test_an_example_is_copied_and_run(box):
    box.write("~/.aws/credentials",
              "[on-call]\naws_access_key_id = AKIDMADEUP\naws_secret_access_key = made-up-51\n")
    box.env["SLACK_TOKEN"] = "made-up-key-91c3"
    script = block("cp examples/").replace("box run", "box run <<< 'echo $SLACK_TOKEN'")
    assert "\nstrands_box_" in typed(box, f"cd {PROJECT}\n{script}")


def moved_home(box, text):
    """Moves each path of a config into the test's home, and puts something fitting there."""
    def move(found):
        path = box.home / found["path"].lstrip("~/")
        if path.suffix == ".pem":
            box.write(str(path), box.authority.certificate.read_text())
        elif path.name == "ssh-agent" and not path.exists():
            path.parent.mkdir(parents=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
        elif found["scheme"]:
            box.write(str(path), "made-up-key-91c3")
        elif not path.suffix and not path.exists():
            path.mkdir(parents=True)
        return f'"{found["scheme"] or ""}{path}'

    return re.sub(r'"(?P<scheme>file://)?'
                  r'(?P<path>(?:~|/(?:etc|home|opt|run|srv))/[^":]*|[\w-]+\.pem)', move, text)


@pytest.mark.parametrize("place", CONFIGS)
def test_a_piece_of_config_loads(box, place):
    text = moved_home(box, CONFIGS[place])
    box.write("~/opt/mcp/node_modules/.bin/mcp-server-filesystem", "#!/bin/sh\n", 0o755)
    box.env["PATH"] += f":{box.write('~/bin/gh', '#!/bin/sh', 0o755).parent}"
    box.write("policy.dw", "")
    given = tomllib.loads(text)
    if "command" not in given.get("agent", {}):
        text = '[agent]\ncommand = ["bash"]\n' + text.replace("[agent]\n", "")
    box.write("box.toml", text if "name" in given else 'name = "a"\n' + text)
    result = starter.command(box, "trust")
    assert result.returncode == 0, result.stderr
