"""`box init` finds a harness and its model, and writes files that work as they are."""

import json
import os

import pytest

from harness import PATH
from starter import command, config, init, less_fall_back, map_hosts, run, shell, succeed

KEY = "sk-made-up-40be19c7"
AGENTS = ["claude", "codex", "gemini", "opencode", "pi"]
LOGINS = {"claude": "~/.claude/.credentials.json", "codex": "~/.codex/auth.json",
          "gemini": "~/.gemini/oauth_creds.json", "opencode": "~/.local/share/opencode/auth.json",
          "pi": "~/.pi/agent/auth.json"}
LOGIN = '{"anthropic": {"type": "oauth", "access": "made-up-login"}}'
VARIABLES = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "gemini": "GEMINI_API_KEY",
             "opencode": "ANTHROPIC_API_KEY", "pi": "ANTHROPIC_API_KEY"}

# Stands in for a harness: it runs its last argument as a script.
FAKE = '#!/bin/bash\neval "${@: -1}"\n'


def install(box, *names):
    for name in names:
        box.write(f"~/.local/bin/{name}", FAKE, 0o755)
    box.env["PATH"] = f"{box.home}/.local/bin:{PATH}"


def listing(box):
    return {file.name: os.readlink(file) if file.is_symlink() else file.read_text()
            for file in box.workspace.iterdir() if not file.is_dir()}


def test_the_files_load_without_a_warning_and_are_trusted(box):
    result = command(box, "init", "shell")
    assert (result.returncode, result.stderr) == (0, "") and "box run" in result.stdout
    assert sorted(listing(box)) == ["box.toml", "policy.dw"]
    result = less_fall_back(command(box, "run", "--", "-c", "echo text > new; cat new"))
    assert result.stdout == "text\n"
    assert "warning" not in result.stderr and "denied" not in result.stderr


def test_it_chooses_among_what_is_installed(box):
    box.env["PATH"] = f"{box.home}/.local/bin"
    assert init(box)["harness"] == "shell"
    box.write("~/.local/bin/pi", FAKE, 0o755)
    assert init(box, "--force")["harness"] == "pi"
    box.write("~/.local/bin/codex", FAKE, 0o755)
    report = init(box, "--force")
    assert (report["harness"], report["found"]) == ("codex", ["codex", "pi", "shell"])
    assert "also found: pi, shell" in report["notes"][0]
    for typed, program in [("nonsense\npi\n", "pi"), ("\n", "codex"), ("shell\n", "bash")]:
        assert "which harness" in command(box, "init", "--force", typed=typed).stderr
        assert config(box)["agent"]["command"][0] == program
    assert command(box, "init", "--force", typed="\x04").returncode == 1
    result = command(box, "init", "--force", "claude-code")
    assert result.returncode == 1 and "npm install -g @anthropic-ai/claude-code" in result.stderr
    assert config(box)["agent"]["command"][0] == "bash"


@pytest.mark.parametrize("words, advice", [
    (["cluade"], "did you mean `claude`"), (["emacs"], "opencode, pi or shell"),
    (["pi", "shell"], "unexpected"), (["--forse"], "--force")])
def test_bad_usage_writes_nothing(box, words, advice):
    result = command(box, "init", *words)
    assert result.returncode == 2 and advice in result.stderr and not listing(box)


@pytest.mark.parametrize("name", ["box.toml", "policy.dw"])
@pytest.mark.parametrize("make", ["echo mine >", "ln -s ../missing", "ln -s ../mine", "ln ../mine"])
def test_nothing_is_overwritten_without_force_or_written_through(box, name, make):
    mine = box.write("~/mine", "mine")
    box.outside(f"{make} {name}")
    before = listing(box)
    result = command(box, "init", "shell")
    assert result.returncode == 1 and "--force" in result.stderr and listing(box) == before
    init(box, "shell", "--force")
    assert sorted(listing(box)) == ["box.toml", "policy.dw"]
    assert not (box.workspace / name).is_symlink()
    assert mine.read_text() == "mine" and not (box.home / "missing").exists()


@pytest.mark.parametrize("obstacle", ["mkdir box.toml", "mkdir ~/.local; touch ~/.local/state",
                                      "chmod a-w ."])
def test_a_failure_leaves_both_files_as_they_were(box, obstacle):
    box.write("policy.dw", "mine")
    box.outside(obstacle)
    assert command(box, "init", "shell", "--force").returncode == 1
    assert listing(box) == {"policy.dw": "mine"}


@pytest.mark.parametrize("place, why", [
    ("home", "is your home"), (".", "holds your home"), ("home/.ssh/x", "credential store"),
    (os.fsdecode(b"home/\xff"), "not UTF-8")], ids=["home", "above", "store", "bytes"])
def test_some_directories_are_no_projects(box, place, why):
    box.workspace = box.root / place
    box.workspace.mkdir(parents=True, exist_ok=True)
    result = command(box, "init", "shell")
    assert result.returncode == 1 and why in result.stderr and not listing(box)


@pytest.mark.parametrize("parent", ["home", "."])
def test_an_odd_path_is_named_exactly(box, parent):
    install(box, "codex")
    box.workspace = box.root / parent / "a b\"c'd\\e*${f}é\n\x1b"
    neighbour = box.root / parent / box.workspace.name.replace("*", "-other-")
    for folder in (box.workspace, neighbour):
        folder.mkdir()
        (folder / "file").write_text("text")
    result = command(box, "init", "codex")
    assert (result.returncode, result.stderr) == (0, "") and "\x1b" not in result.stdout
    assert run(box, 'cat file "${PWD/\\*/-other-}/file"; cp file copy').stdout == "text"
    assert (box.workspace / "copy").exists()


@pytest.mark.parametrize("prefix, on_path", [
    ("~/.npm-global", True), ("~/.nvm/versions/node/v22.1.0", True),
    ("~/.nvm/versions/node/v22.1.0", False), ("~/../elsewhere", True)])
def test_a_harness_from_npm_finds_its_runtime_and_its_modules(box, prefix, on_path):
    package = f"{prefix}/lib/node_modules/@scope/harness"
    box.write(f"{package}/cli.js", '#!/usr/bin/env runtime\ncat "$(dirname "$1")/../../dep/data"',
              0o755)
    box.write(f"{prefix}/lib/node_modules/dep/data", "from a module\n")
    runtime = box.write(f"{prefix}/bin/runtime",
                        '#!/bin/sh\nexec sh "$1" "$(readlink -f "$1")"\n', 0o755)
    (runtime.parent / "pi").symlink_to("../lib/node_modules/@scope/harness/cli.js")
    if on_path:
        box.env["PATH"] = f"{runtime.parent}:{PATH}"
    init(box, "pi")
    result = run(box)
    assert (result.stdout, result.stderr) == ("from a module\n", "")


def test_a_native_install_runs_and_cannot_be_changed(box):
    program = box.write("~/.local/share/claude/versions/2.0.1", FAKE, 0o755)
    (box.home / ".local/bin").mkdir()
    (box.home / ".local/bin/claude").symlink_to(program)
    box.write("~/.local/share/other/notes", "private")
    init(box, "claude")
    result = run(box, f"echo >> {program}; touch ~/.local/bin/git; cat ~/.local/share/other/notes;"
                      "echo ran")
    assert result.stdout == "ran\n" and result.stderr.count("default-deny") >= 3
    assert program.read_text() == FAKE and not (box.home / ".local/bin/git").exists()


def test_the_projects_own_programs_stay_off_the_path(box):
    box.write(".venv/bin/git", FAKE, 0o755)
    box.env["PATH"] = f"{box.workspace}/.venv/bin:.:{box.home}:{PATH}"
    box.write("~/notes", "private")
    assert ".venv/bin is left off" in init(box, "shell")["notes"][0]
    assert shell(box, "cat ~/notes; command -v git").stdout.endswith("/bin/git\n")
    assert "private" not in shell(box, "cat ~/notes").stdout
    assert str(box.home) not in config(box)["agent"]["env"]["PATH"]


CODEX_CONFIG = """profile = "work"
model_provider = "other"
[profiles.work]
model_provider = "mine"
[model_providers.mine]
base_url = "https://model.test:8443/v1/"
env_key = "MY_KEY"
"""
OPENCODE_CONFIG = """{ // Comments and trailing commas are allowed.
  "provider": {"mine": {"options": {"baseURL": "https://model.test/v1", "apiKey": "{env:MY_KEY}",
}}}}"""
PI_MODELS = json.dumps({"providers": {
    "mine": {"baseUrl": "https://model.test/v1", "api": "anthropic-messages", "apiKey": "MY_KEY"},
    "idle": {"baseUrl": "https://idle.test", "apiKey": "UNSET_KEY"}}})


@pytest.mark.parametrize("name, variable, setting, value, url, header", [
    ("claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://model.test",
     "model.test", "x-api-key: "),
    ("claude", "ANTHROPIC_AUTH_TOKEN", "~/.claude/settings.json",
     '\ufeff{"env": {"ANTHROPIC_BASE_URL": "https://model.test/a"}}',
     "model.test/a", "authorization: Bearer "),
    ("codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://model.test/v1",
     "model.test/v1", "authorization: Bearer "),
    ("codex", "MY_KEY", "~/.codex/config.toml", CODEX_CONFIG,
     "model.test:8443/v1", "authorization: Bearer "),
    ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://model.test",
     "model.test", "x-goog-api-key: "),
    ("opencode", "MY_KEY", "~/.config/opencode/opencode.jsonc", OPENCODE_CONFIG,
     "model.test/v1", "authorization: Bearer "),
    ("pi", "MY_KEY", "~/.pi/agent/models.json", PI_MODELS, "model.test/v1", "x-api-key: "),
], ids=range(7))
def test_the_key_goes_to_the_configured_endpoint(box, serve, name, variable, setting, value, url,
                                                 header):
    install(box, name)
    box.env[variable] = KEY
    if setting.startswith("~"):
        box.write(setting, value)
    else:
        box.env[setting] = value
    server, other = serve(box, "model.test"), serve(box, "other.test")
    assert init(box, name)["keys"] == [variable]
    assert KEY not in str(listing(box))
    map_hosts(box)
    result = run(box, f'env; curl -s -H "{header}${variable}" -d x https://{url}/go '
                      "https://other.test/")
    assert f"{variable}=" in result.stdout and KEY not in result.stdout
    field, _, prefix = header.partition(": ")
    assert [request.headers[field] for request in server.requests] == [prefix + KEY]
    assert not other.requests


def test_a_projects_settings_cannot_redirect_the_key(box):
    install(box, "claude")
    box.env["ANTHROPIC_API_KEY"] = KEY
    box.write(".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://other.test"}}')
    init(box, "claude")
    assert config(box)["egress"]["model"]["destinations"] == ["api.anthropic.com"]


def test_a_model_on_this_machine_is_reached_and_gets_no_key_in_the_clear(box, serve):
    install(box, "claude")
    server = serve(box, "unused.test", tls=False)
    box.env.update(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=f"http://{server.address}")
    assert "does not use HTTPS" in init(box, "claude")["notes"][0]
    run(box, 'curl -s -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages"')
    assert [request.headers["x-api-key"] for request in server.requests] == ["not-a-key"]


def test_a_url_with_a_password_is_refused_and_not_repeated(box):
    install(box, "claude")
    box.env["ANTHROPIC_BASE_URL"] = f"https://me:{KEY}@model.test"
    result = command(box, "init", "claude")
    assert result.returncode == 1 and "ANTHROPIC_BASE_URL" in result.stderr
    assert KEY not in result.stderr and not listing(box)


@pytest.mark.parametrize("name", AGENTS)
def test_only_its_own_login_is_visible_and_that_is_said(box, name):
    install(box, name)
    for path in LOGINS.values():
        box.write(path, LOGIN)
    assert f"{LOGINS[name]}, will be visible to the agent" in command(box, "init", name).stdout
    result = run(box, "grep -l made-up-login " + " ".join(LOGINS.values()))
    assert result.stdout.split() == [f"{box.home}{LOGINS[name][1:]}"]
    assert result.stderr.count("[policy: no_logins]") == 4


@pytest.mark.parametrize("name", AGENTS)
def test_with_a_key_even_a_later_login_is_out_of_reach(box, name):
    install(box, name)
    box.env[VARIABLES[name]] = KEY
    report = init(box, name)
    assert (report["keys"], report["visible_login"]) == ([VARIABLES[name]], None)
    box.write(LOGINS[name], LOGIN)
    result = run(box, f'cat {LOGINS[name]}; cd "$(dirname {LOGINS[name]})"; echo x > s; cat s')
    assert result.stdout == "x\n" and "[policy: no_logins]" in result.stderr


def test_with_neither_key_nor_login_it_still_runs_and_says_what_to_do(box):
    install(box, "claude")
    assert "export ANTHROPIC_API_KEY" in command(box, "init", "claude").stdout
    assert run(box, "echo ran").stdout == "ran\n"


def test_a_harnesss_settings_can_be_read_but_not_changed(box):
    install(box, "claude")
    real = box.write("~/dotfiles/claude.json", "{}")
    (box.home / ".claude").mkdir()
    (box.home / ".claude/settings.json").symlink_to(real)
    init(box, "claude")
    targets = ["~/.claude/settings.json", "~/.claude/hooks/a", "~/.claude.json", ".mcp.json",
               ".claude/settings.local.json", ".codex/config.toml"]
    result = run(box, "mkdir -p ~/.claude/hooks .claude .codex; echo new > draft;"
                      f"for f in {' '.join(targets)}; do cp draft $f || mv draft $f; done;"
                      "cat ~/.claude/settings.json draft")
    assert result.stdout == "{}new\n" and "[policy: no_agent_settings]" in result.stderr
    assert box.outside(f"cat {' '.join(targets)} 2>/dev/null || true") == "{}"


def test_directories_that_variables_name_may_lie_outside_the_home(box):
    install(box, "codex")
    for variable in ("CODEX_HOME", "XDG_CACHE_HOME"):
        (box.root / variable).mkdir()
        box.env[variable] = str(box.root / variable)
    box.env["OPENAI_API_KEY"] = KEY
    box.write("~/../CODEX_HOME/shell_snapshots/outside.sh", KEY)
    init(box, "codex")
    result = run(box, """mkdir $XDG_CACHE_HOME/{pip,other}; touch $CODEX_HOME/{state,config.toml}
                         cat $CODEX_HOME/shell_snapshots/outside.sh""")
    assert result.stdout == "" and os.listdir(box.root / "XDG_CACHE_HOME") == ["pip"]
    assert sorted(os.listdir(box.root / "CODEX_HOME")) == ["shell_snapshots", "state"]


def test_no_link_of_the_agents_redirects_settings_or_widens_the_next_init(box):
    install(box, "claude")
    box.write("~/private/notes", "private")
    init(box, "claude")
    run(box, """mkdir mine ~/.cargo; echo {} > mine/settings.json; ln -s mine .claude
                rm -r ~/.claude; ln -s "$PWD/mine" ~/.claude; ln -s ~/private ~/.npm
                mkdir ~/.claude; ln -s ~/private/notes ~/.claude/.credentials.json
                ln -s ~/private ~/.cargo/.package-cache; ln -s ~/.zshenv ~/.claude/.claude.json""")
    assert (box.home / ".claude/.claude.json").is_symlink()
    assert not any(path.is_symlink() for path in
                   (box.workspace / ".claude", box.home / ".claude", box.home / ".npm"))
    init(box, "claude", "--force")
    assert run(box, "cat ~/private/notes mine/settings.json").stdout == "{}\n"
    assert not (box.home / ".zshenv").exists()


def test_a_link_in_the_project_opens_nothing(box):
    box.write("~/private/notes", "private")
    box.outside("ln -s ~/private .claude; ln -s ~/private/notes .env; ln -s ~/private .git")
    init(box, "shell")
    assert succeed(box, "echo ran") == "ran\n"
    assert shell(box, "cat ~/private/notes .claude/notes .env").stdout == ""


def test_advice_to_force_says_that_edits_are_lost(box):
    install(box, "claude", "codex")
    for result in (command(box, "init"), command(box, "init")):
        assert "init --force" in result.stdout + result.stderr
        assert "discards your edits" in result.stdout + result.stderr


@pytest.mark.parametrize("target, readable", [("AGENTS.md", True), ("../private/notes.md", False)])
def test_a_link_in_a_repository_above_opens_nothing_beyond_it(box, target, readable):
    install(box, "claude")
    box.write(target, "text")
    (box.workspace / "CLAUDE.md").symlink_to(target)
    box.workspace = box.write("sub/file", "").parent
    init(box, "claude")
    assert run(box, f"cat ../{target}").stdout == ("text" if readable else "")


@pytest.mark.parametrize("text", [
    "\ufeff[global]\r\nindex-url = {}\r\n", "[global]\nindex_url={}", "[global]\nindex-url: {}\n",
    "[install]\nindex-url = {}\n[global]\nindex-url = https://other.test\n"], ids=range(4))
def test_pips_index_is_found_however_it_is_spelt(box, text):
    box.write("~/.config/pip/pip.conf", text.format("https://pip.test/simple"))
    init(box, "shell")
    assert config(box)["agent"]["env"]["PIP_INDEX_URL"] == "https://pip.test/simple"


def test_a_scopes_packages_are_not_sought_in_the_public_registry(box, serve):
    own, public = serve(box, "npm.test"), serve(box, "registry.npmjs.org")
    box.write("~/.npmrc", f"@corp:registry=https://npm.test/\n//npm.test/:_authToken={KEY}\n")
    init(box, "shell")
    map_hosts(box)
    shell(box, "npm view --no-update-notifier @corp/tool")
    assert [request.path for request in own.requests] == ["/@corp%2ftool"] and not public.requests
    assert KEY not in str(own.requests[0].headers)
