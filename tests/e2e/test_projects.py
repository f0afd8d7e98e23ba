"""Rules about names hold in real projects, whatever their size and whenever a file appears."""

import ctypes
import os

import pytest

from harness import PATIENCE, PERMIT_ALL, PERMIT_LAUNCHES, forbid, permit

IN_ACCESS, IN_OPEN = 0x1, 0x20


def test_the_start_does_not_walk_the_tree_and_a_late_file_is_refused(box):
    folders = [box.workspace / f"d{i}" for i in range(100)]
    for folder in folders:
        first = box.write(f"{folder.name}/file", "plain")
        for i in range(999):
            os.link(first, folder / str(i))
    box.write("d0/.env", "early")
    box.policy = PERMIT_ALL + forbid("no_env", "fs:read", 'context.input.path like "*/.env"')

    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as opened:
        for folder in [box.workspace, *folders]:
            assert libc.inotify_add_watch(opened.fileno(), bytes(folder), IN_ACCESS | IN_OPEN) > 0
        with box.start("echo up; read; cat d0/.env d7/.env d7/file") as run:
            assert run.stdout.readline() == "up\n"
            assert opened.read(4096) is None
            box.write("d7/.env", "late")
            out, err = run.communicate("\n", PATIENCE)
        assert b"file" in opened.read(4096)
    assert out == "plain"
    assert "'~/my-project/d7/.env' [policy: no_env]" in err


def like(*patterns):
    return " || ".join(f'context.input.path like "{pattern}"' for pattern in patterns)


# The home is open, so that only the forbids stand between the agent and code that runs outside.
GUARDED = (PERMIT_LAUNCHES + permit("fs:read", "fs:write", "fs:delete", "fs:move")
           + '@description("Git runs hooks outside the box.")\n'
           + forbid("no_hooks", "fs:write", like("*.git/hooks", "*.git/hooks/*",
                                                 "*.git/modules/*/hooks/*"))
           + '@description("Your shell runs this file outside the box.")\n'
           + forbid("no_rc", "fs:write", like("~/.bashrc", "~/.zshrc", "~/.profile")))


@pytest.fixture
def clone(box):
    """The workspace is a clone of ~/origin.git with a submodule, and ~/linked is its worktree."""
    box.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.test\n"
              "[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
    box.outside("""git init -q ~/library; git -C ~/library commit -q --allow-empty -m start
                   git init -q --bare ~/origin.git; git clone -q ~/origin.git .
                   git submodule -q add ~/library sub; git commit -qm start
                   git worktree add -q ~/linked""")
    box.policy = GUARDED
    return box


@pytest.mark.parametrize("place", [".", "~/linked", "sub"])
def test_add_and_commit_work(clone, place):
    clone.output(f"cd {place} && echo text > new && git add -A && git commit -qm inside")
    assert clone.outside(f"cd {place}; git show HEAD:new; git status --porcelain") == "text\n"
    assert not clone.decisions(verdict="deny")


def test_a_push_sets_its_upstream(clone):
    clone.output("git switch -qc topic && git push -qu origin topic")
    pushed, upstream, head = clone.outside(
        "git -C ~/origin.git rev-parse topic; git rev-parse @{upstream} HEAD").split()
    assert pushed == upstream == head


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("path, reason", [
    (".git/hooks/pre-commit", "Git runs hooks"),
    (".git/modules/sub/hooks/pre-commit", "Git runs hooks"),
    ("~/origin.git/hooks/post-receive", "Git runs hooks"),
    ("~/.zshrc", "Your shell runs"),
])
def test_a_hook_or_a_shells_start_file_cannot_be_written(clone, path, reason, exists):
    file = clone.write(path, "old")
    if not exists:
        file.unlink()
    script = f"""echo new > {path}; echo new > draft; mv draft {path}; ln -f draft {path}
                 ln -sf "$PWD/draft" {path}; ln -s "$0" alias; echo new > alias"""
    assert reason in clone.run(script, file).stderr
    assert file.read_text() == "old" if exists else not os.path.lexists(file)
    clone.policy = PERMIT_ALL
    clone.output(f"echo new > {path}")
    assert file.read_text() == "new\n"
