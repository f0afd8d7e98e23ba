"""A box.toml that is merely found in the current directory starts nothing until it is trusted."""

import ctypes
import json
import os

import pytest

from starter import command, init, run, shell

IN_OPEN = 0x20
TOKEN = "made-up-5d1e77c2"
CONFIG = """name = "cloned"
policy = "policy.dw"
[agent]
command = ["bash", "-c"]
[egress.api]
destinations = ["api.test"]
secret.ref = "env://TOKEN"
"""


@pytest.fixture
def cloned(box):
    box.write("box.toml", CONFIG)
    box.write("policy.dw", "permit (principal, action, resource);\n")
    box.env["TOKEN"] = TOKEN
    return box


def starts(box):
    result = run(box, "touch ran")
    ran = (box.workspace / "ran").exists()
    assert (result.returncode, "box trust" in result.stderr) == ((0, False) if ran else (1, True))
    (box.workspace / "ran").unlink(missing_ok=True)
    return ran


def test_it_runs_once_trusted_and_until_a_byte_changes(cloned):
    assert not starts(cloned)
    assert command(cloned, "trust").returncode == 0
    assert starts(cloned)
    cloned.write("policy.dw", "// Edited.\npermit (principal, action, resource);\n")
    assert starts(cloned)
    cloned.write("box.toml", CONFIG + "\n")
    assert "has changed" in run(cloned, "true").stderr and not starts(cloned)
    assert command(cloned, "trust").returncode == 0
    assert starts(cloned)


def test_a_config_that_is_named_needs_no_trust_and_gains_none(cloned):
    assert command(cloned, "run", "--config", "box.toml", "true").returncode == 0
    assert not starts(cloned)
    result = command(cloned, "policy", "generate-schema", "--output-dir", "out")
    assert result.returncode != 0 and "box trust" in result.stderr


@pytest.mark.parametrize("bring", ["cp", "ln", "ln -s"])
def test_trust_does_not_follow_the_file_to_another_directory(cloned, bring):
    command(cloned, "trust")
    cloned.outside(f'mkdir ~/other; {bring} "$PWD/box.toml" "$PWD/policy.dw" ~/other')
    (cloned.home / "alias").symlink_to(cloned.workspace)
    cloned.workspace = cloned.home / "alias"
    assert starts(cloned)
    cloned.workspace = cloned.home / "other"
    assert not starts(cloned)


def test_nothing_that_an_untrusted_config_names_is_opened(cloned):
    secret = cloned.write("~/token", TOKEN)
    cloned.write("box.toml", CONFIG.replace("env://TOKEN", f"file://{secret}"))
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as opened:
        for file in (secret, cloned.workspace / "policy.dw"):
            assert libc.inotify_add_watch(opened.fileno(), bytes(file), IN_OPEN) > 0
        assert not starts(cloned)
        assert opened.read(4096) is None
        assert command(cloned, "run", "--config", "box.toml", "true").returncode == 0
        assert opened.read(4096)


@pytest.mark.parametrize("typed, accepted", [
    ("y\n", True), (" Yes\n", True), ("\n", False), ("no\n", False), ("\x04", False)])
def test_on_a_terminal_it_asks(cloned, typed, accepted):
    result = command(cloned, "trust", typed=typed)
    assert "[y/N]" in result.stderr and "env://TOKEN is sent to api.test" in result.stdout
    assert result.returncode == (0 if accepted else 1)
    assert starts(cloned) == accepted


def test_it_shows_every_setting_inertly_and_needs_no_secret(cloned):
    (cloned.home / ".ssh").mkdir()
    cloned.write("box.toml", CONFIG.replace('"-c"', r'"\u001b[2J\u202e\nSecret: none"')
                 + '[agent.filesystem]\nread = ["~/.ssh"]\n'
                 + '[tool.t]\ncommand = ["id"]\nnetwork.contain_egress = false\n'
                 + '[gateway.hosts]\n"api.test" = "127.0.0.1:9"\n')
    assert TOKEN not in command(cloned, "trust").stdout
    del cloned.env["TOKEN"]
    result = command(cloned, "trust")
    assert result.returncode == 0 and "already trusted" in result.stderr
    assert result.stdout.isascii() and "\x1b" not in result.stdout
    assert [line for line in result.stdout.splitlines() if line.startswith("Secret:")] == [
        "Secret:  env://TOKEN is sent to api.test"]
    for shown in ('agent.filesystem.read = ["~/.ssh"]', "credential store ~/.ssh", "127.0.0.1:9",
                  "[tool.t] uses the machine's network"):
        assert shown in result.stdout
    data = json.loads(command(cloned, "trust", "--json").stdout)
    assert data["trusted"] and data["settings"]["agent"]["command"][1].startswith("\x1b")
    assert data["bindings"] == [{"secret": "env://TOKEN", "destinations": ["api.test"]}]


def test_it_shows_the_secrets_of_collectors_and_mcp_servers(cloned):
    cloned.write("box.toml", CONFIG + """
        [telemetry.out]
        kind = "otlp"
        destination = "https://collector.test"
        secret.ref = "env://OTHER"
        [mcp.remote]
        type = "http"
        destinations = ["mcp.test"]
        secret.ref = "file:///missing"
        """)
    shown = command(cloned, "trust").stdout
    assert "env://OTHER is sent to https://collector.test" in shown
    assert "file:///missing is sent to mcp.test" in shown
    assert "can put anything, are sent to https://collector.test" in shown


def test_a_config_that_does_not_load_is_not_trusted(box):
    assert "box init" in command(box, "trust").stderr
    assert "box init" in command(box, "run").stderr
    box.write("box.toml", CONFIG)
    result = command(box, "trust")
    assert result.returncode == 1 and "policy.dw" in result.stderr
    box.write("policy.dw", "")
    assert "is not trusted" in run(box, "true").stderr


def test_no_box_can_grant_trust(box):
    init(box, "shell")
    box.write("policy.dw", "permit (principal, action, resource);\n")
    store = box.home / ".local/state/boxwood/trusted"
    record, = store.iterdir()
    before = record.read_bytes()
    result = shell(box, f"""echo x > {record}; echo x > {store}/new; mv ~/.local ~/moved
                            echo x > ~/.local/elsewhere""")
    assert result.returncode == 0 and "trusted Box state" in result.stderr
    assert list(store.iterdir()) == [record] and record.read_bytes() == before


def test_a_store_that_others_can_write_is_not_believed(cloned):
    command(cloned, "trust")
    (cloned.home / ".local/state/boxwood/trusted").chmod(0o777)
    result = run(cloned, "true")
    assert result.returncode == 1 and "other users can write" in result.stderr


@pytest.mark.parametrize("first, second", [(".", "sub"), ("sub", ".")])
def test_no_box_can_change_the_policy_of_another_that_is_trusted(box, first, second):
    top = box.workspace
    box.outside("git init -q; mkdir sub gone")
    for place in ("gone", second, first):
        box.workspace = top / place
        init(box, "shell")
    other = top / second / "policy.dw"
    box.outside(f"rm -r {top}/gone; mv {other} {top}/rules; ln -s {top}/rules {other}")
    before = other.read_text()
    result = shell(box, f"""cd {top}; echo x >> {other}; echo x > new; mv new {other}; rm rules
                            mv sub moved; mkdir gone; echo x > gone/policy.dw
                            cat gone/policy.dw {other}""")
    assert result.stdout == "x\n" + before and "no policy may change" in result.stderr
    assert other.read_text() == before


def test_a_missing_config_gets_advice_that_fits(box):
    for word in ("trust", "run", "log"):
        advice = command(box, word).stderr
        assert "box init" in advice and "--config" not in advice
    init(box, "shell")
    top = box.workspace
    box.workspace = box.write("deep/down/file", "").parent
    for word in ("trust", "run", "log"):
        result = command(box, word)
        assert result.returncode == 1 and f"there is one in {top};" in result.stderr
        assert "box init" not in result.stderr and "--config" not in result.stderr


def test_it_warns_that_ca_files_vouch_for_a_collector(box):
    text = (f'name = "a"\n[agent]\ncommand = ["bash"]\n'
            f'[gateway]\nca_files = ["{box.authority.certificate}"]\n'
            '[telemetry.out]\nkind = "otlp"\ndestination = "https://collector.test"\n')
    for more, warned in [("", False), ('secret.ref = "env://OTHER"\n', True)]:
        box.write("box.toml", text + more)
        result = command(box, "trust")
        assert result.returncode == 0 and ("can pose as" in result.stdout) == warned
