"""What `box run` says when it ends."""

import subprocess

import pytest

from harness import PERMIT_LAUNCHES, forbid

WARNING = "box: warning: git config changed"


def loud(box, script):
    box.save()
    argv = [word for word in box.argv("exec 2>/dev/null; echo -n > /dev/null; " + script)
            if word != "--quiet"]
    return subprocess.run(argv, env=box.env, text=True, capture_output=True).stderr


def test_refusals_are_tallied_by_rule(box):
    box.policy = PERMIT_LAUNCHES + forbid("read_only", "fs:write")
    box.write("a", "")
    calm = loud(box, "true")
    assert "box log" not in calm
    script = "cat a; for i in 1 2 3; do echo > $'\\e[2J'$i; done"
    assert loud(box, script).splitlines()[-4:] == [
        f"box: 4 operations were refused; `box log --denied --config {box.config}` says why",
        "box:     3 by read_only, first fs:write ~/my-project/\\u{1b}[2J1",
        "box:     1 by default-deny: fs:read ~/my-project/a",
        f"box: `box policy suggest --config {box.config}` prints rules for what was refused by "
        "default"]
    assert "suggest" not in loud(box, "echo > b")
    assert box.run("exec 2>/dev/null; " + script).stderr == ""


def test_many_rules_take_few_lines(box):
    box.policy = "".join(forbid(f"r{i}", "fs:write", f'context.input.path like "*/{i}"')
                         for i in range(70))
    said = loud(box, "for i in {0..69}; do echo > $i; done")
    assert "70 operations" in said and said.endswith("box:    62 by other rules\n")


@pytest.fixture
def repo(box):
    box.write("~/.gitconfig", "[user]\nname = A\nemail = a@a.test\n[core]\neditor = vi\n")
    box.outside("git init -q -b main; git config alias.old '!date'; git commit -qm a --allow-empty")
    return box


def warnings(box, script):
    result = box.run("set -e; " + script)
    assert result.returncode == 0, result
    assert result.stderr == "" or result.stderr.startswith(WARNING), result.stderr
    return [line.removeprefix("box:   ") for line in result.stderr.splitlines()[1:]]


def test_ordinary_git_work_gets_no_warning(repo):
    repo.outside("git init -q old; git -C old config core.pager less; echo > .git/hooks/pre-push;"
                 "chmod +x .git/hooks/pre-push")
    assert warnings(repo, """
        git config user.name B; git config alias.st 'status -s'; git config core.fsmonitor false
        git config pager.log no; git remote add origin 'https://[::1]/a.git'
        git config credential.helper ''; git -C old config user.name C
        git worktree add -q ../other; git -C ../other commit -qm b --allow-empty
        git init -q fresh; mkdir plain; printf '[core]\\npager = x\\n' > plain/config""") == []


SETTINGS = {
    "core.hooksPath": "h", "core.fsmonitor": "./f", "core.sshCommand": "s", "core.pager": "p",
    "sequence.editor": "e", "alias.old": "!id", "alias.b": "-c core.pager=x log",
    "alias.c": "rebase -x id", "credential.https://a.test.helper": "c", "filter.a.b.clean": "c",
    "diff.x.textconv": "t", "merge.x.driver": "d", "include.path": "i", "pager.log": "x",
    "includeIf.gitdir:/a/.path": "i", "remote.o.url": "ext::id", "url.ext::id.insteadOf": "a",
    "submodule.s.update": "!id", "gpg.ssh.program": "g", "protocol.ext.allow": "always"}


def test_each_setting_that_runs_a_program_is_named_once(repo):
    script = "; ".join(f"git config -f new -- '{key}' '{value}'" for key, value in SETTINGS.items())
    assert sorted(warnings(repo, script + "; cat new >> .git/config")) == sorted(
        f"~/my-project/.git/config: {key} = {value}" for key, value in SETTINGS.items())
    assert warnings(repo, "touch .git/config") == []


@pytest.mark.parametrize("text", [
    b"\xef\xbb\xbf[CORE] PAGER=a b ; c\r\n", b'[x]\ny = "a;\\"" # \\\n[core]pager\t= "a"\\\n" b"',
    b'[x "]\\""][core]\n\tpager = a\\\r\n b\n', b"[x]y\n[core]\npager=a b\0c\n"])
def test_a_file_is_read_as_git_reads_it(repo, text):
    repo.write("new", text)
    assert repo.outside("git config -f new core.pager") == "a b\n"
    found, = warnings(repo, "cp new .git/config")
    assert found.lower().endswith(": core.pager = a b")


PLANT = "printf '[core]\\npager = evil\\n' >>"


@pytest.mark.parametrize("before, script, file", [
    ("", f"{PLANT} ~/.gitconfig", "~/.gitconfig"),
    ("", f"mkdir -p ~/.config/git; {PLANT} ~/.config/git/config", "~/.config/git/config"),
    ("git config include.path ../shared", f"{PLANT} shared", ".git/../shared"),
    ("git worktree add -q ../w", f"{PLANT} .git/worktrees/w/config.worktree", "w/config.worktree"),
    ("mkdir .git/modules; git init -q --bare .git/modules/a/b", f"{PLANT} .git/modules/a/b/config",
     "modules/a/b/config"),
    ("rm -rf .git", f"git init -q; {PLANT} .git/config", "my-project/.git/config"),
    ("", f"git init -q a/b; {PLANT} a/b/.git/config", "a/b/.git/config"),
    ("git init -q ../else; git -C ../else config core.editor e", f"{PLANT} ../else/.git/config",
     "~/else/.git/config"),
    ("", f"mkdir x; {PLANT} x/config; echo 'ref: refs/heads/a' > x/HEAD", "x/config"),
    ("", f"mkdir x y; {PLANT} x/config; echo 'gitdir: ../x' > y/.git", "x/config"),
    ("", f"mkdir -p x/d; {PLANT} x/d/config; mv x/d x/.git", "x/.git/config"),
])
def test_a_setting_is_found_wherever_git_would_find_it(repo, before, script, file):
    repo.outside(before)
    found, = warnings(repo, script)
    assert found.endswith(f"{file}: core.pager = evil")


def test_a_linked_worktree_is_followed_to_its_repository(repo):
    repo.outside("git worktree add -q ../w")
    repo.workspace = repo.home / "w"
    assert warnings(repo, "git config core.pager evil") == [
        "~/my-project/.git/config: core.pager = evil"]
    assert warnings(repo, "git init -q --bare x; echo gitdir: x > .git") == [
        "~/w/.git now takes its config and hooks from ~/w/x"]


def test_a_new_commondir_and_a_new_hook_are_told(repo):
    assert warnings(repo, "echo id > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit") == [
        "~/my-project/.git/hooks/pre-commit is a new or changed hook"]
    assert warnings(repo, "mkdir x; echo ../x > .git/commondir") == [
        "~/my-project/.git now takes its config and hooks from ~/my-project/x"]


@pytest.mark.parametrize("make", ["mkfifo", "ln -s /dev/zero", "ln -s config", "truncate -s 1T"])
def test_a_file_that_cannot_be_read_safely_is_told_and_not_read(repo, make):
    found, = warnings(repo, f"rm .git/config; {make} .git/config")
    assert found.startswith("~/my-project/.git/config could not be checked")


def test_the_warning_is_short_and_inert_and_ends_despite_a_loop(repo):
    found = warnings(repo, """printf '[include]\\npath = config\\n[alias]\\n' >> .git/config
                              printf 'a%d = !\\033[2J\\n' {1..50} >> .git/config""")
    assert len(found) == 21 and found[-1] == "and 31 more" and all(map(str.isprintable, found))
