"""Under the policy that `box init` writes, ordinary work works and the protections hold."""

import io
import json
import os
import tarfile

import pytest

from standin import Reply
from starter import GIT_CONFIG, init, map_hosts, shell, succeed

SECRET = "made-up-c90a41"


@pytest.fixture
def clone(box):
    """The workspace is a clone of ~/origin.git with a submodule, and ~/linked is its worktree."""
    box.write("~/.gitconfig", GIT_CONFIG)
    box.outside("""git init -q ~/library; git -C ~/library commit -q --allow-empty -m start
                   git init -q --bare ~/origin.git; git clone -q ~/origin.git . 2>&1
                   mkdir deep; echo text > deep/file; git add deep
                   git submodule -q add ~/library sub; git commit -qm start
                   git worktree add -q ~/linked""")
    return box


@pytest.mark.parametrize("where", [".", "../linked", "sub", "deep"])
def test_add_and_commit_work_wherever_init_was_run(clone, where):
    clone.workspace = (clone.workspace / where).resolve()
    clone.write(".env", SECRET)
    clone.write("~/neighbour/file", SECRET)
    init(clone, "shell")
    succeed(clone, "echo text > new; echo A= > .env.example; git add -A; git commit -qm inside")
    assert clone.outside("git show HEAD:./new HEAD:./.env.example; git status -s") == (
        "text\nA=\n?? .env\n")
    result = shell(clone, 'cat ~/neighbour/file; echo x > "$(git rev-parse --git-path hooks)/new"')
    assert result.stdout == "" and "[policy: no_git_hooks]" in result.stderr


def test_worktrees_submodules_and_a_push_work_from_the_main_tree(clone):
    init(clone, "shell")
    succeed(clone, """git worktree add -q .worktrees/new
                      for place in ~/linked sub .worktrees/new; do
                          (cd $place; echo text > new; git add -A; git commit -qm inside)
                      done
                      git worktree remove .worktrees/new
                      git switch -qc topic; git push -qu origin topic; git gc -q""")
    assert clone.outside("git -C ~/linked show HEAD:new; git -C sub show HEAD:new") == "text\n" * 2
    pushed, upstream, head = clone.outside(
        "git -C ~/origin.git rev-parse topic; git rev-parse @{upstream} HEAD").split()
    assert pushed == upstream == head


def test_a_repository_and_a_remote_outside_the_home_work(box):
    box.write("~/.gitconfig", GIT_CONFIG)
    box.outside(f"""cd {box.root}; git init -q --bare origin.git; git clone -q origin.git main 2>&1
                    cd main; git commit -q --allow-empty -m start; git worktree add -q ../linked""")
    box.workspace = box.root / "linked"
    init(box, "shell")
    succeed(box, "git commit -q --allow-empty -m inside; git push -qu origin linked")
    assert box.outside("git -C ../origin.git log -1 --format=%s linked") == "inside\n"


def test_many_worktrees_fit_in_the_policy(clone):
    clone.outside("for i in $(seq 130); do git worktree add -q --no-checkout ~/tree$i; done")
    init(clone, "shell")
    succeed(clone, "touch ~/tree{1,50,130}/new")


def test_a_git_config_that_is_made_later_is_read(box):
    init(box, "shell")
    box.write("~/.gitconfig", GIT_CONFIG)
    assert succeed(box, "git config user.name") == "Test\n"


def test_an_empty_directory_can_become_a_repository(box):
    box.write("~/dotfiles/git", "[include]\npath = ~/.gitconfig.local\n[commit]\ngpgsign = true\n"
                                "[core]\nexcludesFile = ~/.ignored\n")
    box.write("~/.gitconfig.local", GIT_CONFIG)
    box.write("~/.ignored", "*.swp\n")
    (box.home / ".gitconfig").symlink_to("dotfiles/git")
    assert "not signed" in init(box, "shell")["notes"][0]
    assert succeed(box, """git init -q; touch a a.swp; git add -A
                           git commit -qm start; git clone -q . copy; mv copy moved; rm -rf moved
                           git log --format=%an; git ls-files "a*" """) == "Test\na\n"


ROUTES = """echo new > {0}; echo new >> {0}; echo new > draft; mv draft {0}; ln -f draft {0}
            ln -sf "$PWD/draft" {0}; rm -f alias; ln -s "$(realpath -m {0})" alias; echo new > alias
         """


@pytest.mark.parametrize("exists", [False, True])
def test_hooks_and_start_up_files_cannot_be_written(clone, exists):
    rules = {".git/hooks/pre-commit": "no_git_hooks", ".git/commondir": "no_git_hooks",
             ".git/modules/sub/hooks/pre-commit": "no_git_hooks",
             "~/origin.git/hooks/post-receive": "no_git_hooks",
             "~/.bashrc": "no_start_up_files", "~/.zshrc": "no_start_up_files"}
    init(clone, "shell")
    files = [clone.write(path, "old") for path in rules]
    for file in [] if exists else files:
        file.unlink()
    denials = shell(clone, "".join(map(ROUTES.format, rules)) + 'cat "$BOX_DENIALS"').stdout
    for (path, rule), file in zip(rules.items(), files):
        assert f"{path}' [policy: {rule}]" in denials
        assert file.read_text() == "old" if exists else not os.path.lexists(file)


def test_the_hooks_cannot_be_swapped_for_others(clone):
    clone.outside("rm -r .git/hooks")
    init(clone, "shell")
    result = shell(clone, """mkdir mine; echo new > mine/pre-commit; ln -s ../mine .git/hooks
                             mv mine .git/hooks; mv .git moved; echo 'gitdir: x' > .git
                             mkdir .git/hooks; echo x > .git/hooks/a.sample
                             mv .git/hooks/a.sample .git/hooks/pre-commit""")
    assert result.stderr.count("[policy: no_git_hooks]") >= 4
    assert os.listdir(clone.workspace / ".git/hooks") == ["a.sample"]


def test_files_that_links_and_settings_make_special_are_protected(clone):
    files = [clone.write(path, "old") for path in
             ("scripts/check", ".githooks/pre-push", "bashrc", "config/values")]
    clone.outside("""ln -s ../../scripts/check .git/hooks/pre-commit; ln -s "$PWD/bashrc" ~/.bashrc
                     git config core.hooksPath .githooks; ln -s config/values .env""")
    init(clone, "shell")
    result = shell(clone, "cat .env; for f in scripts/* .githooks/* bashrc config/*; do "
                          "echo new > $f; done; echo new > scripts/other; cat scripts/other")
    assert result.stdout == "new\n" and [file.read_text() for file in files] == ["old"] * 4


@pytest.mark.parametrize("name", [".env", "api/.env.production"])
def test_no_route_reads_or_changes_a_dot_env_file(box, name):
    init(box, "shell")
    file = box.write(name, SECRET)
    box.write("api/.env.example", "A=\n")
    result = shell(box, f"""f={name}; cat $f; cp $f a; mv $f b; ln $f c; ln -s $f d; mv $f $f.sample
                            mkdir node_modules; mv api node_modules; rm $f; : > $f
                            grep -rh made-up . ; cat a b c d api/.env.example node_modules/*/.env*
                         """)
    assert result.stdout == "A=\n" and "[policy: no_env]" in result.stderr
    assert file.read_text() == SECRET


def test_a_directory_may_be_called_dot_env(box):
    init(box, "shell")
    assert succeed(box, "mkdir -p .env/bin; touch .env/bin/a; ls .env; rm -r .env") == "bin\n"


def test_it_says_that_a_tracked_dot_env_is_in_git(box):
    box.write("~/.gitconfig", GIT_CONFIG)
    box.write(".env", SECRET)
    box.outside("git init -q")
    assert not init(box, "shell")["notes"]
    box.outside("git add .env")
    assert "git tracks .env" in init(box, "shell", "--force")["notes"][0]


def test_the_rest_of_the_home_is_refused_but_for_the_caches(box):
    private = ["~/.npmrc", "~/.pypirc", "~/.cargo/credentials.toml", "~/.bashrc", "~/.claude.json",
               "~/.cache/huggingface/token", "~/.config/git/credentials", "~/other/file"]
    for path in private:
        box.write(path, SECRET)
    init(box, "shell")
    assert shell(box, f"cat {' '.join(private)}; ls ~; touch ~/new; mkdir ~/new").stdout == ""
    assert not (box.home / "new").exists()
    assert shell(box, """
        for d in ~/.npm ~/.cache/pip ~/.cargo/registry ~/go/pkg/mod ~/.m2/repository; do
            mkdir -p $d/a && echo x > $d/a/b && mv $d/a $d/c && cat $d/c/b && rm -r $d/c
        done""").stdout == "x\n" * 5


def test_npm_installs_from_the_operators_registry_without_the_token(box, serve):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in [("package.json", b'{"name":"demo","version":"1.0.0"}'), (".env", b"")]:
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text))
    listing = json.dumps({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {
        "name": "demo", "version": "1.0.0", "dist": {"tarball": "https://npm.test/demo.tgz"}}}})
    server = serve(box, "npm.test")
    bodies = {"/demo": listing.encode(), "/demo.tgz": packed.getvalue()}
    server.respond = lambda request: Reply(200, bodies.get(request.path, b"{}"))
    box.write("~/.npmrc", f"registry=https://npm.test/\n//npm.test/:_authToken={SECRET}\n")
    box.write("package.json", "{}")
    init(box, "shell")
    map_hosts(box)
    succeed(box, "npm install demo")
    assert (box.workspace / "node_modules/demo/.env").exists()
    assert not any(SECRET in str(request.headers) for request in server.requests)


def test_registries_and_remotes_can_be_read_but_not_written(box, serve):
    servers = [serve(box, name) for name in ("registry.npmjs.org", "git.test", "other.test")]
    box.outside("git init -q; git remote add origin https://git.test/me/app.git")
    init(box, "shell")
    map_hosts(box)
    shell(box, """curl https://registry.npmjs.org/demo https://other.test/
                  curl -X PUT -d x https://registry.npmjs.org/demo
                  curl https://git.test/me/{app,another}.git/info/refs
                  curl -d x https://git.test/me/app.git/git-{upload,receive}-pack""")
    assert [[(request.method, request.path) for request in server.requests]
            for server in servers] == [
        [("GET", "/demo")],
        [("GET", "/me/app.git/info/refs"), ("POST", "/me/app.git/git-upload-pack")], []]


@pytest.mark.parametrize("plant", [
    "echo 'gitdir: ../../other/.git' > .git",
    "echo 'gitdir: ../../other/.git/worktrees/tree' > .git",
    "mkdir fake; touch fake/HEAD; echo ~/other/.git > fake/commondir; echo $PWD/.git > fake/gitdir;"
    "echo 'gitdir: fake' > .git"], ids=["main", "worktree", "commondir"])
def test_a_planted_dot_git_opens_no_other_repository(box, plant):
    box.write("~/.gitconfig", GIT_CONFIG)
    box.outside("""git init -q; mkdir deep; git init -q ~/other; cd ~/other
                   git commit -q --allow-empty -m start; git worktree add -q ~/tree""")
    box.workspace /= "deep"
    init(box, "shell")
    succeed(box, plant)
    assert "~/other/.git" in init(box, "shell", "--force")["notes"][0]
    result = shell(box, "cat ~/other/.git/HEAD; touch ~/other/.git/new; echo ran")
    assert result.stdout == "ran\n" and not (box.home / "other/.git/new").exists()


def test_a_checkout_that_is_a_remote_by_its_dot_git_is_only_read(box):
    box.write("~/.gitconfig", GIT_CONFIG)
    box.outside("""git init -q ~/other; git -C ~/other commit -q --allow-empty -m start
                   git clone -q ~/other/.git .""")
    init(box, "shell")
    succeed(box, "git fetch -q")
    shell(box, "touch ~/other/.git/new")
    assert not (box.home / "other/.git/new").exists()


def test_stashing_is_refused_nothing(clone):
    init(clone, "shell")
    assert succeed(clone, """echo new > deep/file; git stash -q; cat deep/file
                             git stash pop -q; cat deep/file""") == "text\nnew\n"
