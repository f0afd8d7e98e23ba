"""Everyday development tools work with the workspace governed, and no grant."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
import zipfile

import pytest

import harness
from harness import PATIENCE, PERMIT_ALL, PROJECT, TMP, forbid


@pytest.fixture
def box(box):
    """Shows, after each test, that its work went through the policy and that none was refused."""
    box.policy = PERMIT_ALL + forbid("no_env", "fs:read", 'context.input.path like "*/.env"')
    box.command = ["bash", "-e", "-o", "pipefail", "-c"]
    box.write("~/.gitconfig", "[user]\nname = Tester\nemail = tester@box.test\n"
                              "[init]\ndefaultBranch = main\n[gc]\nautoDetach = false\n")
    yield box
    records = box.decisions()
    assert any(record["action"].startswith("fs:") for record in records)
    assert [record for record in records if record["verdict"] != "permit"] == []


def test_git_clones_commits_rebases_and_collects(box):
    box.outside("git init -q origin; cd origin; seq 9 > a; git add a; git commit -qm first")
    box.output("""
        git clone -q origin linked; git clone -q "file://$PWD/origin" clone; cd clone
        git switch -qc topic; mkdir d; echo b > d/b; git add d; git commit -qm topic
        git switch -q main; echo 10 >> a; git commit -qam second
        git switch -q topic; git rebase -q main; git gc -q --prune=now""")
    assert box.outside("""git -C linked fsck --strict; cd clone; git fsck --strict
        git log --format=%s; git status --porcelain; git count-objects""").splitlines() == [
            "topic", "second", "first", "0 objects, 0 kilobytes"]


def test_the_box_never_puts_anything_in_the_workspace(box):
    box.write("a", "")
    box.filesystem = {"deny": [box.workspace / "missing"]}
    box.outside("git init -q; git add a; git commit -qm first; touch mine")
    status = "git status --porcelain --ignored"
    before = sorted(box.workspace.rglob("*"))
    with box.start(f"{status}; echo end; read") as running:
        assert [running.stdout.readline() for _ in range(2)] == ["?? mine\n", "end\n"]
        assert box.outside(status) == "?? mine\n"
        running.kill()
    assert box.outside(status) == "?? mine\n" == box.output(status)
    assert sorted(box.workspace.rglob("*")) == before


def test_pip_installs_a_wheel_into_a_new_venv(box):
    files = {
        "greet.py": "def main():\n    print('hello from a wheel')\n",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(box.workspace / "greet-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    assert box.output("/usr/bin/python3 -m venv env; env/bin/pip install -q --no-index *.whl;"
                      "env/bin/greet") == "hello from a wheel\n" == box.outside("env/bin/greet")


def test_npm_installs_a_tarball_and_runs_the_tests(box):
    box.write("~/package/package.json", json.dumps(
        {"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"},
         "scripts": {"postinstall": "touch installed"}}))
    box.write("~/package/cli.js", "#!/usr/bin/env node\nconsole.log('hello from a tarball')\n")
    with tarfile.open(box.workspace / "greet.tgz", "w:gz") as tarball:
        tarball.add(box.home / "package", "package")
    box.write("package.json", json.dumps({"name": "app", "scripts": {"test": "greet"}}))
    box.write(".npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    assert box.output("npm install -s ./greet.tgz; npm test -s") == "hello from a tarball\n"
    assert (box.workspace / "node_modules/greet/installed").exists()


def describe(top):
    def facts(path):
        found = path.lstat()
        content = (os.readlink(path) if path.is_symlink() else
                   hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None)
        return found.st_mode, found.st_nlink, int(found.st_mtime), content

    return {path.relative_to(top): facts(path) for path in top.rglob("*")}


@pytest.mark.parametrize("script", [
    "tar -C tree --xattrs -czf t.tgz .; mkdir copy; tar -C copy --xattrs -xpf t.tgz",
    "mkdir -p copy/stale; touch copy/stale/x; rsync -aHX --delete tree/ copy",
    "cp -a tree copy",
])
def test_a_tree_is_copied_exactly(box, script):
    box.outside("""mkdir -p tree/{d/e,empty,locked}; cd tree; seq 99999 > d/e/big; echo x > locked/x
        echo run > run; chmod 750 run; ln run d/hard; ln -s ../run d/soft; ln -s /nowhere dangling
        mkfifo fifo; chmod 444 locked/x; chmod 555 locked
        find . -exec touch -hd 2001-02-03 {} +""")
    os.setxattr(box.workspace / "tree/run", "user.note", b"kept")
    box.output(script)
    assert describe(box.workspace / "copy") == describe(box.workspace / "tree")
    assert os.getxattr(box.workspace / "copy/run", "user.note") == b"kept"


def test_sqlite_in_wal_mode_takes_writers_inside_and_outside(box):
    script = """sqlite3 db 'pragma journal_mode = wal; create table t (n)'; read
        for writer in 1 2 3; do
            seq -f 'insert into t values (%g);' 100 | sqlite3 -cmd '.timeout 50000' db &
        done; wait; sqlite3 db 'select count(*) from t'"""
    with box.start(script) as running:
        assert running.stdout.readline() == "wal\n"
        database = sqlite3.connect(box.workspace / "db", timeout=PATIENCE, isolation_level=None)
        harness.wait_until(lambda: database.execute("select * from sqlite_master").fetchall())
        database.execute("insert into t values (0)")
        assert running.communicate("\n", timeout=PATIENCE) == ("301\n", "")
    assert database.execute("select sum(n) from t").fetchall() == [(3 * 5050,)]
    assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    database.close()


def test_boxwood_builds_itself_and_passes_its_policy_tests(box):
    for part in ("src", "tests", "fuzz", "bench"):
        shutil.copytree(PROJECT / part, box.workspace / part)
    shutil.copy(PROJECT / "CMakeLists.txt", box.workspace)
    targets = [f"policy_{source.stem}" for source in PROJECT.glob("tests/unit/policy/*_test.c")]
    box.save()
    script = """
        cmake -S . -B build -DBOX_SANITIZE=ON -DBOX_OPTIMIZE=OFF
        cmake --build build -j "$(nproc)" --target $0
        cd build; ctest -j "$(nproc)" --output-on-failure -R ^policy_"""
    result = subprocess.run(box.argv(script, " ".join(targets)), env=box.env, text=True,
                            stdin=subprocess.DEVNULL, capture_output=True, timeout=10 * PATIENCE)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    assert f"0 tests failed out of {len(targets)}" in result.stdout


def test_a_file_is_saved_twice_by_lock_temporary_file_and_rename(box):
    box.write("settings", "0")
    save = """
import fcntl, os, tempfile
lock = os.open("settings.lock", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as new:
    new.write(open("settings").read() + "+")
os.replace(new.name, "settings")
os.unlink("settings.lock")
"""
    box.output('python3 -c "$0"; python3 -c "$0"', save)
    assert (box.workspace / "settings").read_text() == "0++"
    assert os.listdir(box.workspace) == ["settings"]


def test_two_boxes_at_once_each_have_their_own_temporary_files(box, authority):
    script = f"tmp={TMP};" """cat > $tmp/x <<END
#include <stdio.h>
int main(void) { puts("$0"); }
END
        made=$(mktemp $tmp/$0.XXXX); cc -x c -o $made $tmp/x; cp $made program
        echo ready; read
        cc -x c -o $tmp/x.out $tmp/x; $tmp/x.out; ./program; cd $tmp; echo *.????"""
    other = harness.Box(box.root / "other", authority)
    other.command = box.command
    with box.start(script, "one") as first, other.start(script, "two") as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        for name, running in (("one", first), ("two", second)):
            words = running.communicate("\n", timeout=PATIENCE)[0].split()
            assert [word.partition(".")[0] for word in words] == [name] * 3


RUNTIMES = {
    "asyncio": ("python3 source", """
import asyncio, threading
async def main():
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    threading.Timer(0.05, loop.call_soon_threadsafe, [woken.set]).start()
    print(await woken.wait())
asyncio.run(main())""", "True"),
    "multiprocessing": ("python3 source", """
import multiprocessing
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, range(-9, 0))))""", "45\n45\n45"),
    "node": ("node source", "let n = 0; for (let i = 0; i < 1e8; i++) n = (n + i) % 1000003;"
                            "console.log(n)", str(10**8 * (10**8 - 1) // 2 % 1000003)),
    "asan": ("cc -x c -fsanitize=address source; ./a.out 2>&1 | grep -o 'SUMMARY.* leaked' || :",
             "void *malloc(unsigned long), *kept;\n"
             "int main(void) { for (int i = 0; i < 9; i++) kept = malloc(8); }",
             "SUMMARY: AddressSanitizer: 64 byte(s) leaked"),
}


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_runtime_behaves_as_outside(box, name):
    script, source, expected = RUNTIMES[name]
    box.write("source", source)
    assert box.output(script) == expected + "\n"
