"""Bad input gets one message, with its place and its fix, and changes nothing."""

import re
import subprocess

import pytest

from harness import BOX, ISOLATION


def state(box):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in [box.dir, *box.dir.rglob("*")]}


def refusal(box):
    """Runs the saved files, expecting one error. Gives its file, line, column and text."""
    result = box.run_saved("touch ran")
    assert result.returncode == 1 and result.stdout == "", result
    assert not (box.workspace / "ran").exists()
    assert result.stderr.count("box: ") == 1, result.stderr
    file, line, column, text = re.match(r"box: error: (\S+):(\d+):(\d+): (.*)",
                                        result.stderr).groups()
    return file.rpartition("/")[2], int(line), int(column), text


def replace(file, old, new):
    """Edits a file, and gives the line and column at which the new text begins."""
    before, found, after = file.read_text().partition(old)
    assert found
    file.write_text(before + new + after)
    return before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1


RULE = """
permit (principal, action == Box::Action::"fs:read", resource)
when { context.input.path like "~/x/*" }
when temporal { formerly within 5m Box::Action::"shell:spawn"::response{ output.status: 0 } };
"""

MISTAKES = [
    ("box.toml", "command", "comand", "did you mean `command`"),
    ("box.toml", '"test"', "test", "quot"),
    ("box.toml", '"policy.dw"', '"polcy.dw"', "polcy.dw"),
    ("box.toml", '"bash"', '"no-such-program"', "no-such-program"),
    ("box.toml", f'"{ISOLATION}"', '"chroot"', "landlock"),
    ("policy.dw", 'Box::Action::"fs:read"', 'Box::Action::"fs:raed"', "fs:read"),
    ("policy.dw", "path", "pth", "did you mean `path`"),
    ("policy.dw", "formerly", "formely", "did you mean `formerly`"),
    ("policy.dw", "output.status", "output.stauts", "status`"),
    ("policy.dw", "5m", "5w", "`m`"),
]


@pytest.mark.parametrize("name, old, new, advice", MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_located_and_leaves_the_state_untouched(box, name, old, new, advice):
    box.policy = box.policy.replace("action,", 'action in [Box::Action::"shell:exec", '
                                    'Box::Action::"fs:write"],') + RULE
    box.output("touch ran && :")
    (box.workspace / "ran").unlink()
    before = state(box)
    line, column = replace(box.config_dir / name, old, new)
    file, at_line, at_column, text = refusal(box)
    assert (file, at_line) == (name, line) and column <= at_column < column + len(new)
    assert advice in text
    assert state(box) == before


def test_a_mistake_on_the_first_run_creates_nothing(box):
    box.policy = "permit (principal, action, resource)"
    box.save()
    assert "`;`" in refusal(box)[3]
    assert not box.dir.exists()


def test_an_unset_secret_is_named(box):
    box.bind("API_KEY", "made-up-key", "api.test")
    box.save()
    del box.env["API_KEY"]
    assert "API_KEY is not set; export" in refusal(box)[3]


def test_a_missing_config_is_named(box):
    result = box.run_saved()
    assert result.returncode == 1
    assert re.fullmatch(rf"box: error: .*{box.config}: No such file or directory.*\n",
                        result.stderr)


def test_a_second_run_on_one_directory_is_refused_and_the_first_goes_on(box):
    with box.start('echo; read; cat "$SSL_CERT_FILE" && touch first') as first:
        first.stdout.readline()
        before = {path: path.read_bytes() for path in (box.dir / "trust").iterdir()}
        file, line, _, text = refusal(box)
        assert (file, line) == ("box.toml", 2) and "box_dir" in text
        assert first.communicate("\n")[0].encode() in before.values()
    assert (box.workspace / "first").exists()
    box.output("touch ran")


def test_a_damaged_journal_stops_the_run(box):
    box.output("cat /dev/null; ls; ls")
    segment = max((box.dir / "private").glob("journal/*"), key=lambda path: path.stat().st_size)
    whole = segment.read_bytes()
    middle = len(whole) // 2
    segment.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:])
    before = state(box)
    assert "damaged" in refusal(box)[3]
    assert state(box) == before
    segment.write_bytes(whole)
    box.output("touch ran")


@pytest.mark.parametrize("words, advice", [
    ([], "no command"), (["rnu"], "did you mean `run`"),
    (["run", "--config"], "needs a value"), (["run", "--config", "a", "-x"], "after `--`"),
    (["run", "--config=a", "--config", "b"], "twice"),
])
def test_bad_usage_exits_2(words, advice):
    result = subprocess.run([BOX, *words], capture_output=True, text=True)
    assert result.returncode == 2 and result.stdout == ""
    assert result.stderr.startswith("box: error: ") and advice in result.stderr
